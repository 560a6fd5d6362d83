package stack

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Replica is one of Nebula's Pods, run as a process for tests that have no kubelet. It has
// its Deployment's arguments, environment and service account, and listens on reserved ports.
type Replica struct {
	*Process
	// Ports has the address of each of the container's ports, by the port's name.
	Ports map[string]*net.TCPAddr

	container corev1.Container
}

// portFlag matches a flag that names a port and no address, as in --bind-address=:9443.
var portFlag = regexp.MustCompile(`=:\d`)

// StartReplica starts one Pod of a Deployment, and does not wait for it. The folder stands in for its volumes.
func (s *Stack) StartReplica(ctx context.Context, name, volume string) (*Replica, error) {
	var deployment appsv1.Deployment
	if err := s.Client.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: name}, &deployment); err != nil {
		return nil, err
	}
	pod := deployment.Spec.Template.Spec
	replica := &Replica{Ports: map[string]*net.TCPAddr{}, container: pod.Containers[0]}

	addresses, err := s.reserve(ctx, len(replica.container.Ports))
	if err != nil {
		return nil, err
	}
	for i, port := range replica.container.Ports {
		replica.Ports[port.Name] = addresses[i]
	}

	env := s.containerEnv(replica.container, volume)
	args, err := replica.expandArgs(env, s.Env)
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	env["KUBECONFIG"], err = s.writeKubeconfig(ctx, pod.ServiceAccountName)
	if err != nil {
		return nil, err
	}
	maps.Copy(env, s.Env)

	replica.Process, err = s.startWithEnv(ctx, env, s.Nebula(), args)
	return replica, err
}

// containerEnv returns the container's variables. The Pod's IP becomes the stack's address,
// and the path of a mount becomes the volume's folder.
func (s *Stack) containerEnv(container corev1.Container, volume string) map[string]string {
	env := map[string]string{}
	for _, variable := range container.Env {
		isPodIP := variable.ValueFrom != nil && variable.ValueFrom.FieldRef.FieldPath == "status.podIP"
		isMount := slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
			return mount.MountPath == variable.Value
		})
		switch {
		case isPodIP:
			env[variable.Name] = s.address().String()
		case isMount:
			env[variable.Name] = volume
		default:
			env[variable.Name] = variable.Value
		}
	}
	return env
}

// expandArgs returns the container's arguments, with each $(VARIABLE) expanded as a kubelet
// does, and each port replaced by its reserved address.
func (r *Replica) expandArgs(env, overrides map[string]string) ([]string, error) {
	var pairs []string
	for _, port := range r.container.Ports {
		pairs = append(pairs, fmt.Sprint("=:", port.ContainerPort), "="+r.Ports[port.Name].String())
	}
	for name, value := range env {
		pairs = append(pairs, "$("+name+")", cmp.Or(overrides[name], value))
	}
	replacer := strings.NewReplacer(pairs...)

	var args []string
	for _, arg := range r.container.Args {
		expanded := replacer.Replace(arg)
		if portFlag.MatchString(expanded) {
			return nil, fmt.Errorf("listens on a port that its container does not declare: %s", arg)
		}
		args = append(args, expanded)
	}
	return args, nil
}

// AwaitProbes waits until all three of the container's probes pass.
func (r *Replica) AwaitProbes(ctx context.Context) error {
	probes := []*corev1.Probe{r.container.StartupProbe, r.container.ReadinessProbe, r.container.LivenessProbe}
	for _, probe := range probes {
		get := probe.HTTPGet
		url := fmt.Sprintf("%s://%s%s", strings.ToLower(string(get.Scheme)), r.Ports[get.Port.StrVal], get.Path)
		if err := r.Await(ctx, answers(Insecure(), url)); err != nil {
			return err
		}
	}
	return nil
}

// Token returns a token for a service account in Nebula's namespace.
func (s *Stack) Token(ctx context.Context, account string) (string, error) {
	serviceAccount := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: account}}
	request := &authenticationv1.TokenRequest{}
	err := s.Client.SubResource("token").Create(ctx, serviceAccount, request)
	return request.Status.Token, err
}

// writeKubeconfig writes a kubeconfig that acts as a service account, and returns its path.
func (s *Stack) writeKubeconfig(ctx context.Context, account string) (string, error) {
	token, err := s.Token(ctx, account)
	if err != nil {
		return "", err
	}
	config, err := clientcmd.LoadFromFile(s.Kubeconfig)
	if err != nil {
		return "", err
	}
	config.AuthInfos[config.CurrentContext] = &clientcmdapi.AuthInfo{Token: token}

	path := filepath.Join(s.Dir, account+".kubeconfig")
	return path, clientcmd.WriteToFile(*config, path)
}
