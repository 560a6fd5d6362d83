package vnode

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	vkapi "github.com/virtual-kubelet/virtual-kubelet/node/api"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/agent/batch"
	"github.com/nebula-gitops/nebula/internal/serve"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/runtime"
)

// Kubelet serves logs, exec, attach, ports and usage for every virtual Node, on one port.
type Kubelet struct {
	Listener    net.Listener
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// Clientset checks who calls.
	Clientset kubernetes.Interface
	Pods      *pods.Cache
	// Live reads from the API server.
	Live client.Reader
	// Install is the id that the cluster's instances carry.
	Install string
	// Runtimes goes by the provider's name.
	Runtimes map[string]runtime.Runtimes
	Tails    *runtime.Tails
	Clock    clock.PassiveClock
}

// Start serves until the context ends.
func (k *Kubelet) Start(ctx context.Context) error {
	auth, err := k.auth(ctx)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	streams := vkapi.PodHandlerConfig{RunInContainer: k.exec, AttachToContainer: k.attach, StreamIdleTimeout: streamIdleTimeout}
	routes.Handle("/", vkapi.PodHandler(streams, false))
	routes.HandleFunc("/portForward/{namespace}/{pod}", k.servePortForward)
	routes.HandleFunc("GET /metrics/resource", k.serveUsage)
	// virtual-kubelet's own handler of logs takes --tail=0 to mean everything.
	routes.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", k.serveLogs)
	// `nebula doctor` asks for /healthz through the API server.
	serve.AnswerProbes(routes)

	listener := tls.NewListener(batch.Listener{Listener: k.Listener}, &tls.Config{
		GetCertificate: k.Certificate,
		ClientAuth:     tls.RequestClientCert,
		MinVersion:     tls.VersionTLS12,
	})
	return serve.Serve(ctx, nodeutil.WithAuth(auth, routes), listener)
}

// auth admits a caller as a kubelet does: by the cluster's client CA or by a token, and then only with the right to nodes/proxy.
func (k *Kubelet) auth(ctx context.Context) (nodeutil.Auth, error) {
	ca, err := dynamiccertificates.NewDynamicCAFromConfigMapController("client-ca",
		metav1.NamespaceSystem, "extension-apiserver-authentication", "client-ca-file", k.Clientset)
	if err != nil {
		return nil, err
	}
	go ca.Run(ctx, 1)
	return nodeutil.WebhookAuth(k.Clientset, "", func(config *nodeutil.WebhookAuthConfig) error {
		config.AuthnConfig.ClientCertificateCAContentProvider = ca
		return nil
	})
}
