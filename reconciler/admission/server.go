package admission

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/internal/serve"
)

// Server is the webhook as a process of its own. Any number may run at once.
type Server struct {
	// Cluster must not cache.
	Cluster client.Client
	Clock   clock.Clock
	// ExternalCertificate leaves the Secret and the caBundle to others, such as cert-manager.
	ExternalCertificate bool

	current atomic.Pointer[tls.Certificate]
}

// Serve answers once it has a certificate that the API server trusts, until the context ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	ready := make(chan struct{})
	go s.keepCertificate(ctx, ready)
	select {
	case <-ctx.Done():
		return nil
	case <-ready:
	}
	routes := http.NewServeMux()
	routes.Handle(Path, Handler(s.Cluster.Scheme()))
	serve.AnswerProbes(routes)
	return serve.Serve(ctx, routes, tls.NewListener(listener, &tls.Config{
		MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.current.Load(), nil },
	}))
}

// keepCertificate goes on serving the last one while it cannot get another.
func (s *Server) keepCertificate(ctx context.Context, ready chan<- struct{}) {
	for complaint := ""; ; {
		wait := 10 * time.Second
		if certificate, err := s.certificate(ctx); err == nil {
			if complaint = ""; s.current.Swap(certificate) == nil {
				close(ready)
			}
		} else if wait = time.Second; err.Error() != complaint && ctx.Err() == nil {
			complaint = err.Error()
			log.FromContext(ctx).Info("Waiting for the webhook's certificate", "cause", complaint)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.Clock.After(wait):
		}
	}
}
