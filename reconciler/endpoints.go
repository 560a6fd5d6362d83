package reconciler

import (
	"context"
	"crypto/tls"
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
	Kubelet string
	Hook    string
	Metrics string
	// NodeIP is where the API server reaches the kubelet port.
	NodeIP net.IP
	// Standalone serves the Pod webhook too, on loopback. It also serves the metrics to anyone, over plain HTTP.
	Standalone bool
}

// Endpoints are Addresses that are listened on.
type Endpoints struct {
	// Hook is for a forge's webhooks.
	Hook net.Listener
	// Metrics also answers the probes.
	Metrics net.Listener
	// CA is the PEM that the API server needs to trust a standalone manager's webhook.
	CA []byte

	// admission is nil unless the manager is standalone.
	admission   net.Listener
	kubelet     net.Listener
	nodeIP      net.IP
	certificate tls.Certificate
}

// Listen opens the ports, and makes a certificate for this process that is never stored.
func (a Addresses) Listen(ctx context.Context) (Endpoints, error) {
	chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{
		Host:         "127.0.0.1",
		AlternateIPs: []net.IP{a.NodeIP},
		MaxAge:       10 * 365 * 24 * time.Hour,
	})
	if err != nil {
		return Endpoints{}, err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return Endpoints{}, err
	}
	e := Endpoints{CA: chain, nodeIP: a.NodeIP, certificate: certificate}

	var ports net.ListenConfig
	e.Hook, err = ports.Listen(ctx, "tcp", a.Hook)
	if err != nil {
		return Endpoints{}, err
	}
	e.Metrics, err = ports.Listen(ctx, "tcp", a.Metrics)
	if err != nil {
		return Endpoints{}, err
	}
	e.kubelet, err = ports.Listen(ctx, "tcp", a.Kubelet)
	if err != nil {
		return Endpoints{}, err
	}
	if a.Standalone {
		e.admission, err = ports.Listen(ctx, "tcp", "127.0.0.1:0")
	}
	return e, err
}

// AdmissionURL is the address of a standalone manager's webhooks.
func (e Endpoints) AdmissionURL() string {
	return "https://" + e.admission.Addr().String()
}

func (e Endpoints) standalone() bool { return e.admission != nil }

// kubeletAddress is where the API server reaches the kubelet port.
func (e Endpoints) kubeletAddress() *net.TCPAddr {
	return &net.TCPAddr{IP: e.nodeIP, Port: e.kubelet.Addr().(*net.TCPAddr).Port}
}

func (e Endpoints) withTLS(listener net.Listener) net.Listener {
	return tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{e.certificate}, MinVersion: tls.VersionTLS12})
}

func (e Endpoints) admissionServer(cluster *admission.Cluster) manager.RunnableFunc {
	return serverOf(cluster.Routes(), e.withTLS(e.admission))
}

// statusServer serves the probes to anyone. In a cluster, the metrics and the profiles need a token with the right to them.
func (e Endpoints) statusServer(mgr manager.Manager, registry *prometheus.Registry) (manager.RunnableFunc, error) {
	private := http.NewServeMux()
	private.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{registry, ctrlmetrics.Registry}, promhttp.HandlerOpts{}))
	private.HandleFunc("GET /debug/pprof/", pprof.Index)
	private.HandleFunc("GET /debug/pprof/profile", pprof.Profile)

	routes := http.NewServeMux()
	serve.AnswerProbes(routes)
	if e.standalone() {
		routes.Handle("/", private)
		return serverOf(routes, e.Metrics), nil
	}

	guard, err := filters.WithAuthenticationAndAuthorization(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	guarded, err := guard(mgr.GetLogger(), private)
	if err != nil {
		return nil, err
	}
	routes.Handle("/", guarded)
	return serverOf(routes, e.withTLS(e.Metrics)), nil
}

func serverOf(routes http.Handler, listener net.Listener) manager.RunnableFunc {
	return func(ctx context.Context) error { return serve.Serve(ctx, routes, listener) }
}
