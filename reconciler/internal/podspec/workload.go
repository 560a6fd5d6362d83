package podspec

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// UnresolvedError describes a reference that the Pod has to wait for, such as one to a missing Secret.
type UnresolvedError string

func (e UnresolvedError) Error() string { return string(e) }

// Resolve builds the container that a kubelet on the named node would run. It reads
// each Secret and ConfigMap by name, so Nebula never has to list them.
func Resolve(ctx context.Context, reader client.Reader, pod *corev1.Pod, node string) (providers.Workload, Secrets, error) {
	r := &resolver{
		reader:    reader,
		pod:       pod,
		container: &pod.Spec.Containers[0],
		node:      node,
		cache:     map[objectRef]map[string]string{},
	}
	workload, err := r.workload(ctx)
	if err != nil {
		return providers.Workload{}, nil, err
	}
	return workload, r.secrets, nil
}

// resolver follows the references of one container, and collects its environment.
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

func (r *resolver) workload(ctx context.Context) (providers.Workload, error) {
	if err := r.resolveEnv(ctx); err != nil {
		return providers.Workload{}, err
	}
	login, err := r.registryLogin(ctx)
	if err != nil {
		return providers.Workload{}, err
	}
	ports, err := publicPorts(r.pod)
	if err != nil {
		return providers.Workload{}, UnresolvedError(err.Error())
	}
	probe, err := readinessProbe(r.container)
	if err != nil {
		return providers.Workload{}, UnresolvedError(err.Error())
	}
	if probe != nil {
		probe.Command = r.expandAll(probe.Command)
	}

	limits := r.container.Resources.Limits
	workload := providers.Workload{
		Image:       r.container.Image,
		Registry:    login,
		Command:     r.expandAll(r.container.Command),
		Args:        r.expandAll(r.container.Args),
		WorkingDir:  r.container.WorkingDir,
		Limits:      catalog.Shape{CPUMillis: limits.Cpu().MilliValue(), MemoryBytes: limits.Memory().Value()},
		PublicPorts: ports,
		Readiness:   probe,
	}

	// HOSTNAME is added after the expansion, because a kubelet does not expand $(HOSTNAME) either.
	if _, found := r.lookup("HOSTNAME"); !found {
		r.set("HOSTNAME", cmp.Or(r.pod.Spec.Hostname, r.pod.Name))
	}
	workload.Env = r.env
	return workload, nil
}

const (
	secretKind    = "Secret"
	configMapKind = "ConfigMap"
)

// objectRef names a Secret or a ConfigMap in the Pod's namespace.
type objectRef struct {
	kind string
	name string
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
	if ref.kind != secretKind {
		var configMap corev1.ConfigMap
		err := r.reader.Get(ctx, key, &configMap)
		return configMap.Data, err
	}

	var secret corev1.Secret
	if err := r.reader.Get(ctx, key, &secret); err != nil {
		return nil, err
	}
	data := map[string]string{}
	for name, value := range secret.Data {
		data[name] = string(value)
	}
	return data, nil
}
