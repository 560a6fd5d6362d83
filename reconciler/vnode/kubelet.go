package vnode

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	vkapi "github.com/virtual-kubelet/virtual-kubelet/node/api"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	utilexec "k8s.io/utils/exec"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/serve"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/state"
)

// streamIdleTimeout is a kubelet's default.
const streamIdleTimeout = 4 * time.Hour

// kubelet serves logs and exec for every virtual Node, on one port.
type kubelet struct {
	*state.Shared
	clientset   kubernetes.Interface
	listener    net.Listener
	certificate tls.Certificate
}

// Start admits a caller as a kubelet does: by the cluster's client CA or a token,
// and then only with the right to nodes/proxy.
func (k kubelet) Start(ctx context.Context) error {
	ca, err := dynamiccertificates.NewDynamicCAFromConfigMapController("client-ca",
		metav1.NamespaceSystem, "extension-apiserver-authentication", "client-ca-file", k.clientset)
	if err != nil {
		return err
	}
	go ca.Run(ctx, 1)
	auth, err := nodeutil.WebhookAuth(k.clientset, "", func(config *nodeutil.WebhookAuthConfig) error {
		config.AuthnConfig.ClientCertificateCAContentProvider = ca
		return nil
	})
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("/", vkapi.PodHandler(vkapi.PodHandlerConfig{RunInContainer: k.exec, StreamIdleTimeout: streamIdleTimeout}, false))
	// virtual-kubelet's own handler takes --tail=0 to mean everything.
	routes.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", k.serveLogs)
	return serve.Serve(ctx, nodeutil.WithAuth(auth, routes), tls.NewListener(k.listener, &tls.Config{
		Certificates: []tls.Certificate{k.certificate}, ClientAuth: tls.RequestClientCert, MinVersion: tls.VersionTLS12,
	}))
}

// target is a Pod, and its instance if one runs.
type target struct {
	pod      *corev1.Pod
	provider providers.Provider
	ref      providers.Ref
}

func (k kubelet) find(ctx context.Context, namespace, name string) (target, error) {
	t := target{pod: &corev1.Pod{}}
	if err := k.Live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, t.pod); err != nil {
		return t, err
	}
	claims, err := lifecycle.ClaimsOf(ctx, k.Client, t.pod.UID)
	if claim := claims.Current(t.pod); claim != nil && claim.Status.Phase != v1alpha1.Terminated {
		t.provider, t.ref = k.Providers[claim.Spec.Provider], lifecycle.InstanceRef(k.Install, claim)
	}
	return t, err
}

func (k kubelet) exec(ctx context.Context, namespace, name, _ string, args []string, streams vkapi.AttachIO) error {
	t, err := k.find(ctx, namespace, name)
	if err != nil {
		return err
	}
	executor, able := t.provider.(providers.Executor)
	switch {
	case t.provider == nil:
		return fmt.Errorf("Pod %s has no running instance", name)
	case !able:
		return fmt.Errorf("the provider %s has no exec", t.provider.Name())
	case streams.TTY():
		return fmt.Errorf("the provider %s has no terminal: use -i without -t", t.provider.Name())
	case len(args) == 0:
		return fmt.Errorf("name a command to run in Pod %s", name)
	}
	code, err := executor.Exec(ctx, t.ref, providers.Command{Args: args, Stdin: streams.Stdin(), Stdout: streams.Stdout(), Stderr: streams.Stderr()})
	if err == nil && code != 0 {
		return utilexec.CodeExitError{Code: code, Err: fmt.Errorf("exit code %d", code)}
	}
	return err
}
