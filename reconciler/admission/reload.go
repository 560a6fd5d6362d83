package admission

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
)

const (
	secretName        = "nebula-admission-tls"
	webhookConfigName = "nebula"

	// The Secret is polled, so that the server needs neither a mounted copy nor the right to list Secrets.
	reloadInterval = 10 * time.Second
	retryInterval  = time.Second
)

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
