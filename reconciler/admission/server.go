package admission

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/serve"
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
