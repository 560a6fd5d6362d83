package lifecycle_test

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// These control planes have no real node, so no relay is ever scheduled. A test writes a relay's status in a kubelet's place.

// relays gives the manager an image, and checks at the end that no relay has outlived its workload.
func relays(w *world) {
	w.image = stack.Image
	w.afterDrain = func() {
		w.Until("the relays to go, with all that they had", func() error {
			var keys corev1.SecretList
			var mirrors networkingv1.NetworkPolicyList
			w.OK(w.Client.List(w.Ctx(), &keys, w.ofRelays()...))
			w.OK(w.Client.List(w.Ctx(), &mirrors, w.ofRelays()...))
			left := []int{len(w.relays()), len(keys.Items), len(mirrors.Items)}
			return check.Want(slices.Max(left) == 0, left)
		})
	}
}

func serves(pod *corev1.Pod) {
	pod.Labels["app"] = "llm"
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{
		{Name: "http", ContainerPort: 8000},
		{Name: "quic", ContainerPort: 8443, Protocol: corev1.ProtocolUDP},
	}
}

func (w *world) ofRelays() []client.ListOption {
	return []client.ListOption{client.InNamespace(v1alpha1.Namespace), client.MatchingLabels{v1alpha1.RelayNamespaceLabel: w.Namespace}}
}

func (w *world) relays() []corev1.Pod {
	var list corev1.PodList
	w.OK(w.Client.List(w.Ctx(), &list, w.ofRelays()...))
	return list.Items
}

// newRelay waits for a relay that no kubelet has started, and that the scheduler is done with.
func (w *world) newRelay() *corev1.Pod {
	w.Helper()
	var found *corev1.Pod
	w.Until("a new relay", func() error {
		all := w.relays()
		at := slices.IndexFunc(all, func(relay corev1.Pod) bool {
			return relay.Status.Phase == corev1.PodPending && len(relay.Status.Conditions) > 0 && relay.DeletionTimestamp == nil
		})
		if at >= 0 {
			found = &all[at]
		}
		return check.Want(at >= 0, all)
	})
	return found
}

func (w *world) setStatus(relay *corev1.Pod, status string) {
	w.Helper()
	w.OK(w.Client.Status().Patch(w.Ctx(), relay, client.RawPatch(types.StrategicMergePatchType, []byte(`{"status":`+status+`}`))))
}

// startRelay waits for a new relay, and has it run at the address.
func (w *world) startRelay(ip string) *corev1.Pod {
	w.Helper()
	relay := w.newRelay()
	w.setStatus(relay, `{"phase":"Running","podIP":"`+ip+`","podIPs":[{"ip":"`+ip+`"}]}`)
	return relay
}

// linkRelay has a relay turn ready once it has its target, by when it must have its mirror.
func (w *world) linkRelay(relay *corev1.Pod) {
	w.Helper()
	w.Await(relay, "to have its target", func() bool { return strings.Contains(relay.Annotations[v1alpha1.RelayTargetAnnotation], " SHA256:") })
	w.OK(w.Refresh(mirrorOf(relay)))
	w.setStatus(relay, `{"conditions":[{"type":"Ready","status":"True"}]}`)
}

func mirrorOf(relay *corev1.Pod) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: relay.Namespace, Name: relay.Name}}
}

// serving returns a Pod that is ready at 10.9.0.1, and its relay.
func (w *world) serving(changes ...func(*corev1.Pod)) (pod, relay *corev1.Pod) {
	w.Helper()
	pod = w.agentPod("serve", untilDone, append(changes, serves)...)
	relay = w.startRelay("10.9.0.1")
	w.linkRelay(relay)
	w.awaitAddress(pod, "10.9.0.1", true)
	return pod, relay
}

func (w *world) awaitAddress(pod *corev1.Pod, ip string, ready bool) {
	w.Helper()
	w.Await(pod, "to have the address "+ip, func() bool { return pod.Status.PodIP == ip && stack.Holds(pod, corev1.PodReady) == ready })
}

// forbid keeps the manager from creating a kind of object, until the quota is deleted.
func (w *world) forbid(kind corev1.ResourceName) *corev1.ResourceQuota {
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: w.Namespace},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{kind: resource.MustParse("0")}},
	}
	w.Create(quota)
	w.Until("the quota to count", func() error { return check.Want(w.Refresh(quota) == nil && len(quota.Status.Used) > 0, quota.Status) })
	return quota
}
