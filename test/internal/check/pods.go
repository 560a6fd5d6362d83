package check

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// NewPool returns the test's pool, which it does not create.
func (t *T) NewPool(providers ...string) *v1alpha1.NodePool {
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: t.Namespace}}
	for _, name := range providers {
		pool.Spec.Providers = append(pool.Spec.Providers, v1alpha1.PoolProvider{Name: name})
	}
	return pool
}

// NewPod returns a Pod for the test's pool, which runs a script on one H100.
func (t *T) NewPod(name, script string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: t.Meta(name), Spec: stack.PodSpec(script)}
	pod.Labels = stack.Labels(t.Namespace, "h100")
	// This variable shows in a provider's record which Pod a run belonged to.
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{
		Name:      "POD",
		ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.uid"}},
	}}
	return pod
}

// Template returns the Pod of NewPod as a template for a Job or another controller.
func (t *T) Template(script string, policy corev1.RestartPolicy) corev1.PodTemplateSpec {
	pod := t.NewPod("", script)
	pod.Spec.RestartPolicy = policy
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
}

// Pods lists the namespace's Pods.
func (t *T) Pods() []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	t.OK(t.Client.List(t.Ctx(), &list, client.InNamespace(t.Namespace)))
	return list.Items
}

// Await reads the Pod again and again, until holds returns true.
func (t *T) Await(pod *corev1.Pod, what string, holds func() bool) {
	t.Helper()
	t.Until("Pod "+pod.Name+" "+what, func() error {
		if err := t.Refresh(pod); err != nil {
			return err
		}
		if holds() {
			return nil
		}
		return lazyError(func() string {
			return fmt.Sprintf("status: %s\nevents: %s\nclaims: %+v", &pod.Status, t.Events(pod), t.Claims(pod))
		})
	})
}

// Ready waits until the Pod is Ready.
func (t *T) Ready(pod *corev1.Pod) {
	t.Helper()
	t.Await(pod, "to be Ready", func() bool { return stack.Holds(pod, corev1.PodReady) })
}

// Waits waits for an Event with the text, and checks that the Pod is still gated and has no claim.
func (t *T) Waits(pod *corev1.Pod, text string) {
	t.Helper()
	t.Event(pod, text)
	t.OK(t.Refresh(pod))
	if claims := t.Claims(pod); len(claims) > 0 || len(pod.Spec.SchedulingGates) == 0 {
		t.Fatalf("the Pod has the gates %v and the claims %+v", pod.Spec.SchedulingGates, claims)
	}
}

// Ended waits for the Pod's result, checks its phase, and returns how its container ended.
func (t *T) Ended(pod *corev1.Pod, phase corev1.PodPhase) corev1.ContainerStateTerminated {
	t.Helper()
	t.Await(pod, "to end", func() bool { return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed })
	if pod.Status.Phase != phase {
		t.Fatalf("want %s, got %s", phase, &pod.Status)
	}
	if len(pod.Status.ContainerStatuses) == 0 {
		return corev1.ContainerStateTerminated{}
	}
	return *pod.Status.ContainerStatuses[0].State.Terminated
}

// Restarts returns the Pod's restart count.
func Restarts(pod *corev1.Pod) int32 {
	var count int32
	for _, container := range pod.Status.ContainerStatuses {
		count += container.RestartCount
	}
	return count
}

// Claims lists the Pod's claims.
func (t *T) Claims(pod *corev1.Pod) []v1alpha1.NodeClaim {
	t.Helper()
	var list v1alpha1.NodeClaimList
	t.OK(t.Client.List(t.Ctx(), &list, client.MatchingFields{"spec.podRef.uid": string(pod.UID)}))
	return list.Items
}

// Claim waits until the Pod has exactly one claim, and returns it.
func (t *T) Claim(pod *corev1.Pod) *v1alpha1.NodeClaim {
	t.Helper()
	var claims []v1alpha1.NodeClaim
	t.Until("the Pod's one claim", func() error {
		claims = t.Claims(pod)
		return Want(len(claims) == 1, claims)
	})
	return &claims[0]
}

// Released waits until the Pod has no claim.
func (t *T) Released(pod *corev1.Pod) {
	t.Helper()
	t.Until("the Pod's claims to go", func() error {
		claims := t.Claims(pod)
		return Want(len(claims) == 0, claims)
	})
}
