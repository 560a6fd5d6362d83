package admission

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/serve"
)

const (
	secretName        = "nebula-admission-tls"
	webhookConfigName = "nebula"

	// The Secret is polled, so that the server needs neither a mounted copy nor the right to list Secrets.
	reloadInterval = 10 * time.Second
	retryInterval  = time.Second
)

// Server is the webhook as a process of its own. Any number may run at once.
type Server struct {
	// Cluster must not cache.
	Cluster client.Client
	// Config is for a cache of the pools, the virtual Nodes, the prices and the names of Services.
	Config *rest.Config
	Clock  clock.Clock
	// ExternalCertificate leaves the Secret and the caBundle to others, such as cert-manager.
	ExternalCertificate bool

	certificate atomic.Pointer[tls.Certificate]
}

// Serve waits for a certificate that the API server trusts, and then answers until the context ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	ready := make(chan struct{})
	go s.reloadCertificates(ctx, ready)
	select {
	case <-ctx.Done():
		return nil
	case <-ready:
	}

	cached, err := s.startCache(ctx)
	if err != nil {
		return err
	}
	go leaseKeeper{nodes: cached, cluster: s.Cluster, clock: s.Clock}.run(ctx)
	routes := NewCluster(cached, s.Cluster).Routes()
	serve.AnswerProbes(routes)

	config := &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return s.certificate.Load(), nil
		},
	}
	return serve.Serve(ctx, routes, tls.NewListener(listener, config))
}

// startCache does not wait for the cache to fill. Pods must be admitted even if it never does.
func (s *Server) startCache(ctx context.Context) (client.Reader, error) {
	options := market.CacheOptions()
	options.Scheme = s.Cluster.Scheme()
	options.ByObject[&corev1.Service{}] = cache.ByObject{Transform: onlyName}
	cached, err := cache.New(s.Config, options)
	if err != nil {
		return nil, err
	}
	kinds := []client.Object{&v1alpha1.NodePool{}, &v1alpha1.Budget{}, &corev1.Node{}, &corev1.Namespace{}, &corev1.ConfigMap{}, &corev1.Service{}}
	for _, kind := range kinds {
		// A kind that fails now is tried again at each read.
		_, _ = cached.GetInformer(ctx, kind)
	}
	go func() { _ = cached.Start(ctx) }()
	return cached, nil
}

// onlyName keeps a large cluster's Services small, as admission asks only whether one exists.
func onlyName(object any) (any, error) {
	service, isService := object.(*corev1.Service)
	if !isService {
		return object, nil
	}
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name, ResourceVersion: service.ResourceVersion}}, nil
}

// reloadCertificates keeps the served certificate up to date until the context ends, and
// closes ready once there is one. While a reload fails, the previous certificate stays in use.
func (s *Server) reloadCertificates(ctx context.Context, ready chan<- struct{}) {
	loggedError := ""
	for {
		certificate, err := s.loadCertificate(ctx)
		wait := retryInterval
		switch {
		case err == nil:
			wait = reloadInterval
			loggedError = ""
			previous := s.certificate.Swap(certificate)
			if previous == nil {
				close(ready)
			}
		case err.Error() != loggedError && ctx.Err() == nil:
			loggedError = err.Error()
			log.FromContext(ctx).Info("Waiting for the webhook's certificate", "cause", loggedError)
		}

		select {
		case <-ctx.Done():
			return
		case <-s.Clock.After(wait):
		}
	}
}

// loadCertificate returns the certificate to serve. Unless that is external, it first
// rotates it if it is due, and has the API server trust it.
func (s *Server) loadCertificate(ctx context.Context) (*tls.Certificate, error) {
	secret := &corev1.Secret{}
	if err := s.Cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: secretName}, secret); err != nil {
		return nil, err
	}

	if !s.ExternalCertificate {
		if err := s.rotateIfDue(ctx, secret); err != nil {
			return nil, err
		}
		if err := s.injectCABundle(ctx, caBundle(secret)); err != nil {
			return nil, err
		}
	}

	certificate, err := servingSlot.load(secret)
	if err != nil {
		return nil, fmt.Errorf("Secret %s: %w", secretName, err)
	}
	return &certificate, nil
}

// rotateIfDue rotates the certificates and stores the Secret. If two replicas do so at once,
// one gets a conflict, and reads the other's certificates when it tries again.
func (s *Server) rotateIfDue(ctx context.Context, secret *corev1.Secret) error {
	now := s.Clock.Now()
	if !rotationDue(secret, now) {
		return nil
	}
	if err := rotate(secret, now); err != nil {
		return err
	}
	return s.Cluster.Update(ctx, secret)
}

// injectCABundle sets the caBundle of each webhook that points at the Service.
func (s *Server) injectCABundle(ctx context.Context, bundle []byte) error {
	key := client.ObjectKey{Name: webhookConfigName}
	var mutating admissionv1.MutatingWebhookConfiguration
	if err := s.Cluster.Get(ctx, key, &mutating); err != nil {
		return err
	}
	var clients []*admissionv1.WebhookClientConfig
	for i := range mutating.Webhooks {
		clients = append(clients, &mutating.Webhooks[i].ClientConfig)
	}
	if err := s.trust(ctx, &mutating, clients, bundle); err != nil {
		return err
	}

	// The other webhook only warns, so Pods do not wait for it.
	var validating admissionv1.ValidatingWebhookConfiguration
	err := s.Cluster.Get(ctx, key, &validating)
	clients = nil
	for i := range validating.Webhooks {
		clients = append(clients, &validating.Webhooks[i].ClientConfig)
	}
	if err := errors.Join(err, s.trust(ctx, &validating, clients, bundle)); kube.IgnoreStale(err) != nil {
		log.FromContext(ctx).Error(err, "Workloads get no warnings, as their webhook was not given the certificate")
	}
	return nil
}

// trust takes the clients within a configuration, and stores that if one of them has changed.
func (s *Server) trust(ctx context.Context, config client.Object, clients []*admissionv1.WebhookClientConfig, bundle []byte) error {
	changed := false
	for _, clientConfig := range clients {
		// A webhook with a URL belongs to a standalone manager, which has its own certificate.
		if clientConfig.Service == nil || bytes.Equal(clientConfig.CABundle, bundle) {
			continue
		}
		clientConfig.CABundle = bundle
		changed = true
	}
	if !changed {
		return nil
	}
	return s.Cluster.Update(ctx, config)
}
