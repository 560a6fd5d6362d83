package podspec

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// UnresolvedError describes a reference that the Pod has to wait for, such as one to a missing Secret.
type UnresolvedError string

func (e UnresolvedError) Error() string { return string(e) }

// Resolve builds what a provider is to launch on the named node: the container that a kubelet would run, or else a bare
// machine for the agent. Either way it follows every reference, so that one which is missing shows before any spending.
// It reads each Secret and ConfigMap by name, so Nebula never has to list them.
func Resolve(ctx context.Context, reader client.Reader, pod *corev1.Pod, node string, withAgent bool) (providers.Workload, Secrets, error) {
	r := newResolver(reader, pod, node)
	workload, err := r.machine(ctx)
	if err != nil {
		return providers.Workload{}, nil, err
	}
	if !withAgent {
		err = r.addContainer(ctx, &workload)
		return workload, r.secrets, err
	}
	if _, err := r.pvcMounts(ctx); err != nil {
		return workload, r.secrets, err
	}
	_, err = r.agentPod(ctx)
	return workload, r.secrets, err
}

// resolver follows the references of one Pod, and collects the environment of one container at a time.
type resolver struct {
	reader    client.Reader
	pod       *corev1.Pod
	container *corev1.Container
	node      string

	// cache has the data of the Secrets and ConfigMaps that were read so far.
	cache   map[objectRef]map[string]string
	env     []providers.EnvVar
	secrets Secrets
}

func newResolver(reader client.Reader, pod *corev1.Pod, node string) *resolver {
	return &resolver{reader: reader, pod: pod, container: &pod.Spec.Containers[0], node: node, cache: map[objectRef]map[string]string{}}
}

func (r *resolver) machine(ctx context.Context) (providers.Workload, error) {
	login, err := r.registryLogin(ctx)
	if err != nil {
		return providers.Workload{}, err
	}
	ports, err := publicPorts(r.pod)
	if err != nil {
		return providers.Workload{}, UnresolvedError(err.Error())
	}
	return providers.Workload{Image: r.container.Image, Registry: login, Limits: limitsOf(r.pod), PublicPorts: ports}, nil
}

// limitsOf returns the limits of the Pod as a whole. It has none of a resource that one of its containers may use freely.
func limitsOf(pod *corev1.Pod) catalog.Shape {
	limits := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})
	own := ptr.Deref(pod.Spec.Resources, corev1.ResourceRequirements{}).Limits
	for _, container := range containersOf(&pod.Spec) {
		maps.DeleteFunc(limits, func(name corev1.ResourceName, _ resource.Quantity) bool {
			return container.Resources.Limits.Name(name, "").IsZero() && own.Name(name, "").IsZero()
		})
	}
	return catalog.Shape{CPUMillis: limits.Cpu().MilliValue(), MemoryBytes: limits.Memory().Value()}
}

// addContainer makes the Pod's one container the machine's.
func (r *resolver) addContainer(ctx context.Context, workload *providers.Workload) error {
	if err := r.resolveEnv(ctx, r.container); err != nil {
		return err
	}
	workload.Command = r.expandAll(r.container.Command)
	workload.Args = r.expandAll(r.container.Args)
	workload.WorkingDir = r.container.WorkingDir
	workload.Readiness = r.directProbe()

	// HOSTNAME is added after the expansion, because a kubelet does not expand $(HOSTNAME) either.
	if _, found := r.lookup("HOSTNAME"); !found {
		r.set("HOSTNAME", Hostname(r.pod))
	}
	workload.Env = r.env
	return nil
}

const (
	secretKind    = "Secret"
	configMapKind = "ConfigMap"
)

// objectRef names a Secret or a ConfigMap in the Pod's namespace.
type objectRef struct {
	kind string
	name string
	// withBinary asks for a ConfigMap's binaryData too, which only volumes get.
	withBinary bool
}

func secretRef(name string) objectRef {
	return objectRef{kind: secretKind, name: name}
}

func configMapRef(name string) objectRef {
	return objectRef{kind: configMapKind, name: name}
}

// dataOf returns the data of a Secret or ConfigMap, or nil for an optional one that does not exist.
func (r *resolver) dataOf(ctx context.Context, ref objectRef, optional bool) (map[string]string, error) {
	if data, ok := r.cache[ref]; ok {
		return data, nil
	}

	data, err := r.read(ctx, ref)
	switch {
	case apierrors.IsNotFound(err) && optional:
		return nil, nil
	case apierrors.IsNotFound(err):
		return nil, UnresolvedError(fmt.Sprintf("%s %q does not exist", ref.kind, ref.name))
	case err != nil:
		return nil, err
	}
	r.cache[ref] = data
	return data, nil
}

func (r *resolver) read(ctx context.Context, ref objectRef) (map[string]string, error) {
	key := client.ObjectKey{Namespace: r.pod.Namespace, Name: ref.name}
	data := map[string]string{}
	var binary map[string][]byte
	if ref.kind == secretKind {
		var secret corev1.Secret
		if err := r.reader.Get(ctx, key, &secret); err != nil {
			return nil, err
		}
		binary = secret.Data
	} else {
		var configMap corev1.ConfigMap
		if err := r.reader.Get(ctx, key, &configMap); err != nil {
			return nil, err
		}
		maps.Copy(data, configMap.Data)
		if ref.withBinary {
			binary = configMap.BinaryData
		}
	}
	for name, value := range binary {
		data[name] = string(value)
	}
	return data, nil
}
