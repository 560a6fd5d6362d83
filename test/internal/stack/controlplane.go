package stack

import (
	"context"
	"fmt"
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

// Flags are added to those of the control plane's programs.
type Flags struct{ APIServer, ControllerManager []string }

// StartControlPlane starts etcd, the API server, the scheduler and the controller manager.
func (s *Stack) StartControlPlane(ctx context.Context, extra Flags) error {
	addresses, err := s.reserve(ctx, 3)
	if err != nil {
		return err
	}
	etcd, peer, api := "http://"+addresses[0].String(), "http://"+addresses[1].String(), addresses[2]
	keys, err := writeKeys(s.Dir)
	if err != nil {
		return err
	}
	if err := s.connect("https://"+api.String(), keys); err != nil {
		return err
	}
	_, err = s.Start(ctx, s.Tool("etcd"), "--data-dir=etcd", "--unsafe-no-fsync", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	if err != nil {
		return err
	}
	s.serverFlags = append([]string{
		"--etcd-servers=" + etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", fmt.Sprint("--secure-port=", api.Port),
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24", "--authorization-mode=RBAC",
		"--tls-cert-file=" + keys.cert, "--tls-private-key-file=" + keys.key, "--client-ca-file=" + keys.ca,
		"--kubelet-client-certificate=" + keys.cert, "--kubelet-client-key=" + keys.key,
		"--service-account-issuer=https://" + api.String(), "--service-account-key-file=" + keys.key, "--service-account-signing-key-file=" + keys.key,
	}, extra.APIServer...)
	if err := s.RestartAPIServer(ctx); err != nil {
		return err
	}

	// At their default request rate, they would be what a test waits for.
	common := []string{"--kubeconfig=" + s.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=2000", "--kube-api-burst=4000"}
	if _, err := s.Start(ctx, s.Tool("kube-scheduler"), common...); err != nil {
		return err
	}
	controllers, err := s.Start(ctx, s.Tool("kube-controller-manager"), slices.Concat(common, extra.ControllerManager,
		[]string{"--flex-volume-plugin-dir=" + filepath.Join(s.Dir, "plugins")})...)
	if err != nil {
		return err
	}
	return controllers.await(ctx, s.admitsPods(metav1.NamespaceDefault))
}

// RestartAPIServer kills it if it runs, and returns once a new one is ready.
func (s *Stack) RestartAPIServer(ctx context.Context) error {
	admin, err := rest.HTTPClientFor(s.Config)
	if err != nil {
		return err
	}
	if s.server != nil {
		s.server.Kill()
	}
	if s.server, err = s.Start(ctx, s.Tool("kube-apiserver"), s.serverFlags...); err != nil {
		return err
	}
	return s.server.await(ctx, answers(admin, s.Config.Host+"/readyz"))
}

func (s *Stack) connect(server string, keys keyFiles) (err error) {
	const name = "nebula"
	err = clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthority: keys.ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificate: keys.cert, ClientKey: keys.key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, s.Kubeconfig)
	if err != nil {
		return err
	}
	if s.Config, err = clientcmd.BuildConfigFromFlags("", s.Kubeconfig); err != nil {
		return err
	}
	s.Config.QPS = -1
	s.Client, err = kube.NewClient(s.Config)
	return err
}

// CreateNamespace returns once Pods can be created in the new namespace.
func (s *Stack) CreateNamespace(ctx context.Context, namespace *corev1.Namespace) error {
	if err := s.Client.Create(ctx, namespace); err != nil {
		return err
	}
	return Until(ctx, "the namespace's service account", s.admitsPods(namespace.Name))
}

func (s *Stack) admitsPods(namespace string) func(context.Context) error {
	return func(ctx context.Context) error {
		return s.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "default"}, &corev1.ServiceAccount{})
	}
}
