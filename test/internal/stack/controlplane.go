package stack

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/internal/kube"
)

const (
	serviceRange = "10.0.0.0/24"
	// apiServiceAddress is the first address of serviceRange, at which Pods reach the API server.
	apiServiceAddress = "10.0.0.1"
)

// Flags are added to those of the control plane's programs, and override them.
type Flags struct {
	APIServer         []string
	ControllerManager []string
}

// StartControlPlane starts etcd, the API server, the scheduler and the controller manager.
// It returns once Pods can be created.
func (s *Stack) StartControlPlane(ctx context.Context, extra Flags) error {
	if err := s.Keys().write(s.address(), net.ParseIP(apiServiceAddress)); err != nil {
		return err
	}
	etcdURL, err := s.startEtcd(ctx)
	if err != nil {
		return err
	}
	if err := s.startAPIServer(ctx, etcdURL, extra.APIServer); err != nil {
		return err
	}
	return s.startControllers(ctx, extra.ControllerManager)
}

// startEtcd returns the URL for clients.
func (s *Stack) startEtcd(ctx context.Context) (string, error) {
	addresses, err := s.reserve(ctx, 2)
	if err != nil {
		return "", err
	}
	clientURL := "http://" + addresses[0].String()
	peerURL := "http://" + addresses[1].String()

	_, err = s.Start(ctx, s.Tool("etcd"),
		"--data-dir=etcd",
		"--unsafe-no-fsync",
		"--listen-client-urls="+clientURL,
		"--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
	)
	return clientURL, err
}

func (s *Stack) startAPIServer(ctx context.Context, etcdURL string, extraFlags []string) error {
	addresses, err := s.reserve(ctx, 1)
	if err != nil {
		return err
	}
	address := addresses[0]
	url := "https://" + address.String()
	if err := s.connect(url); err != nil {
		return err
	}

	keys := s.Keys()
	flags := []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + address.IP.String(),
		"--advertise-address=" + address.IP.String(),
		fmt.Sprint("--secure-port=", address.Port),
		// A Service's endpoint may not be a loopback address.
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=" + serviceRange,
		"--authorization-mode=RBAC",
		"--tls-cert-file=" + keys.Cert,
		"--tls-private-key-file=" + keys.Key,
		"--client-ca-file=" + keys.CA,
		"--kubelet-client-certificate=" + keys.Cert,
		"--kubelet-client-key=" + keys.Key,
		"--service-account-issuer=" + url,
		"--service-account-key-file=" + keys.Key,
		"--service-account-signing-key-file=" + keys.Key,
	}
	s.apiServerFlags = slices.Concat(flags, extraFlags)
	return s.RestartAPIServer(ctx)
}

// RestartAPIServer kills the API server if it runs, and returns once a new one is ready.
func (s *Stack) RestartAPIServer(ctx context.Context) error {
	admin, err := rest.HTTPClientFor(s.Config)
	if err != nil {
		return err
	}
	if s.apiServer != nil {
		s.apiServer.Kill()
	}

	s.apiServer, err = s.Start(ctx, s.Tool("kube-apiserver"), s.apiServerFlags...)
	if err != nil {
		return err
	}
	return s.apiServer.Await(ctx, answers(admin, s.Config.Host+"/readyz"))
}

// startControllers starts the scheduler and the controller manager. The extra flags are for the latter.
func (s *Stack) startControllers(ctx context.Context, extraFlags []string) error {
	common := []string{
		"--kubeconfig=" + s.Kubeconfig,
		"--leader-elect=false",
		"--secure-port=0",
		// At their default request rate, these two programs would be what a test waits for.
		"--kube-api-qps=2000",
		"--kube-api-burst=4000",
	}
	if _, err := s.Start(ctx, s.Tool("kube-scheduler"), common...); err != nil {
		return err
	}

	pluginDir := []string{"--flex-volume-plugin-dir=" + filepath.Join(s.Dir, "plugins")}
	controllers, err := s.Start(ctx, s.Tool("kube-controller-manager"), slices.Concat(common, pluginDir, extraFlags)...)
	if err != nil {
		return err
	}
	return controllers.Await(ctx, s.admitsPods(metav1.NamespaceDefault))
}

// connect writes the administrator's kubeconfig, and sets Config and Client from it.
func (s *Stack) connect(server string) error {
	const name = "nebula"

	keys := s.Keys()
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthority: keys.CA}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificate: keys.Cert, ClientKey: keys.Key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
	if err := clientcmd.WriteToFile(kubeconfig, s.Kubeconfig); err != nil {
		return err
	}

	config, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	// A client would go on reloading the files, and log an error each time once the stack has removed them.
	if err := rest.LoadTLSFiles(config); err != nil {
		return err
	}
	config.CertFile = ""
	config.KeyFile = ""
	s.Config = config
	s.Client, err = kube.NewClient(config)
	return err
}

// CreateNamespace returns once Pods can be created in the new namespace.
func (s *Stack) CreateNamespace(ctx context.Context, namespace *corev1.Namespace) error {
	if err := s.Client.Create(ctx, namespace); err != nil {
		return err
	}
	return Until(ctx, "the namespace's service account", s.admitsPods(namespace.Name))
}

// admitsPods returns a check for the namespace's default service account, without which a Pod is refused.
func (s *Stack) admitsPods(namespace string) func(context.Context) error {
	return func(ctx context.Context) error {
		key := client.ObjectKey{Namespace: namespace, Name: "default"}
		return s.Client.Get(ctx, key, &corev1.ServiceAccount{})
	}
}
