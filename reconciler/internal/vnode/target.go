package vnode

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
	"github.com/nebula-gitops/nebula/reconciler/internal/runtime"
)

// target is the container that a request names.
type target struct {
	pod       *corev1.Pod
	container runtime.Container
	// claim is the Pod's newest run. It is nil, as runtime is, if that is gone or its provider is not enabled.
	claim   *v1alpha1.NodeClaim
	runtime runtime.Runtime
}

func (t target) live() bool {
	return t.claim != nil && !lifecycle.Ended(t.claim) && !lifecycle.Terminal(t.pod)
}

func (k *Kubelet) find(ctx context.Context, namespace, podName, containerName string) (target, error) {
	var pod corev1.Pod
	if err := k.Live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: podName}, &pod); err != nil {
		return target{}, err
	}
	named := func(container corev1.EphemeralContainer) bool { return container.Name == containerName }
	if slices.ContainsFunc(pod.Spec.EphemeralContainers, named) {
		return target{}, errors.New(noEphemeralContainers)
	}
	if containerName != "" && !podspec.HasContainer(&pod, containerName) {
		// The name goes into a path.
		return target{}, fmt.Errorf("Pod %s has no such container", podName)
	}

	claims := k.Pods.Claims(pod.UID)
	found := target{pod: &pod, container: runtime.Container{Name: containerName}}
	claim := claims.Current(&pod)
	if claim == nil {
		return found, nil
	}
	if runtimes, enabled := k.Runtimes[claim.Spec.Provider]; enabled {
		found.claim = claim
		found.runtime = runtimes.Of(claim)
		found.container.Machine = lifecycle.InstanceRef(k.Install, claim)
	}
	return found, nil
}

func (k *Kubelet) findLive(ctx context.Context, namespace, podName, containerName string) (target, error) {
	found, err := k.find(ctx, namespace, podName, containerName)
	if err == nil && !found.live() {
		return target{}, fmt.Errorf("Pod %s has no running instance", podName)
	}
	return found, err
}
