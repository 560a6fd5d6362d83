package reconciler

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"

	"github.com/nebula-gitops/nebula/internal/serve"
	"github.com/nebula-gitops/nebula/reconciler/admission"
)

// Addresses say where a manager listens.
type Addresses struct {
	Kubelet, Hook, Metrics string
	// NodeIP is where the API server reaches the kubelet port.
	NodeIP net.IP
	// Standalone serves the Pod webhook too, on loopback, and the metrics to anyone, over plain HTTP.
	Standalone bool
}

// Endpoints are Addresses that are listened on.
type Endpoints struct {
	// Hook is for a forge's webhooks. Metrics also answers the probes.
	Hook, Metrics net.Listener
	// CA is the PEM that the API server needs to trust a standalone manager's webhook.
	CA []byte

	// admission is nil unless the manager is standalone.
	admission, kubelet net.Listener
	nodeIP             net.IP
	certificate        tls.Certificate
}

// Listen makes a certificate for this process, which is never stored.
func (a Addresses) Listen(ctx context.Context) (Endpoints, error) {
	var faults []error
	listen := func(address string) net.Listener {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		faults = append(faults, err)
		return listener
	}
	e := Endpoints{Hook: listen(a.Hook), Metrics: listen(a.Metrics), kubelet: listen(a.Kubelet), nodeIP: a.NodeIP}
	if a.Standalone {
		e.admission = listen("127.0.0.1:0")
	}
	chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{
		Host: "127.0.0.1", AlternateIPs: []net.IP{a.NodeIP}, MaxAge: 10 * 365 * 24 * time.Hour,
	})
	if err == nil {
		e.CA = chain
		e.certificate, err = tls.X509KeyPair(chain, key)
	}
	return e, errors.Join(append(faults, err)...)
}

// AdmissionURL is the address of a standalone manager's webhook.
func (e Endpoints) AdmissionURL() string {
	return fmt.Sprintf("https://%s%s", e.admission.Addr(), admission.Path)
}

func (e Endpoints) serve(mgr manager.Manager, registry *prometheus.Registry) error {
	// The manager starts each server only once its caches are filled.
	server := func(routes http.Handler, listener net.Listener) error {
		return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return serve.Serve(ctx, routes, listener) }))
	}
	secure := func(listener net.Listener) net.Listener {
		return tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{e.certificate}, MinVersion: tls.VersionTLS12})
	}
	status, private := http.NewServeMux(), http.NewServeMux()
	serve.AnswerProbes(status)
	private.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{registry, ctrlmetrics.Registry}, promhttp.HandlerOpts{}))
	private.HandleFunc("GET /debug/pprof/", pprof.Index)
	private.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	if e.admission != nil {
		gate := http.NewServeMux()
		gate.Handle(admission.Path, admission.Handler(mgr.GetScheme()))
		status.Handle("/", private)
		return errors.Join(server(gate, secure(e.admission)), server(status, e.Metrics))
	}
	guard, err := filters.WithAuthenticationAndAuthorization(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	guarded, err := guard(mgr.GetLogger(), private)
	if err != nil {
		return err
	}
	status.Handle("/", guarded)
	return server(status, secure(e.Metrics))
}
