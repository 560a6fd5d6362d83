package lifecycle_test

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

func ownedBy(owner *corev1.ConfigMap) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
	}
}

func (w *world) cordonAlpha() (uncordon func()) {
	w.Patch(w.node("alpha"), `{"spec":{"unschedulable":true}}`)
	uncordon = func() { w.Patch(w.node("alpha"), `{"spec":{"unschedulable":false}}`) }
	w.Cleanup(uncordon)
	return uncordon
}

func TestThePodsOwnSelectorsChooseTheProvider(t *testing.T) {
	w := newWorld(t)
	w.readyOn(w.pod("selector", func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{v1alpha1.ProviderLabel: "beta"} }), w.beta)
	w.readyOn(w.pod("affinity", func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: v1alpha1.ProviderLabel, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"alpha"}},
			}}},
		}}}
	}), w.beta)
	w.Waits(w.pod("nowhere", func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"disk": "ssd"} }), "does not match the Pod's nodeSelector")
	w.has(w.alpha)
}

func TestACordonedOrUntoleratedNodeIsNoCandidate(t *testing.T) {
	w := newWorld(t)
	uncordon := w.cordonAlpha()
	_, err := w.Kubectl("taint", "node", "nebula-beta", "reserved:NoSchedule")
	w.OK(err)
	t.Cleanup(func() { _, _ = w.Kubectl("taint", "node", "nebula-beta", "reserved-") })
	pod := w.pod("train")
	w.Waits(pod, "alpha: Node nebula-alpha is cordoned; beta: the Pod does not tolerate the taint reserved:NoSchedule")
	uncordon()
	w.readyOn(pod, w.alpha)
}

func TestNothingIsSpentWhileAnotherGateHoldsThePod(t *testing.T) {
	w := newWorld(t)
	pod := w.pod("queued", func(p *corev1.Pod) {
		p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/admission"}}
	})
	w.running("later")
	w.has(w.alpha, running)
	w.Contains(w.CLI("explain", w.Namespace+"/queued"), "nothing is bought while the gate kueue.x-k8s.io/admission holds the Pod")
	w.Patch(pod, `{"spec":{"schedulingGates":[{"name":"nebula.inftyai.com/provider-selection"}]}}`)
	w.Ready(pod)
}

func TestAPodWhoseGateSomeoneElseLiftsFailsAndLosesItsInstance(t *testing.T) {
	w := newWorld(t)
	w.alpha.on(launch, w.alpha.queue)
	pod := w.pod("train")
	w.awaitStates(w.alpha, queued)
	w.Patch(pod, `{"spec":{"schedulingGates":null}}`)
	w.Ended(pod, corev1.PodFailed)
	check.Equal(w.T, "the reason", pod.Status.Reason, v1alpha1.PodGateLifted)
	w.Released(pod)
	w.has(w.alpha, ended)
	w.has(w.beta)
}

func TestAPodThatDoesNotBindFailsAndLosesItsInstance(t *testing.T) {
	w := newWorld(t)
	w.alpha.on(launch, w.alpha.queue)
	pod := w.pod("train")
	w.awaitStates(w.alpha, queued)
	w.cordonAlpha()
	w.alpha.edit(0, (*machine).start)
	w.Ended(pod, corev1.PodFailed)
	w.Contains(pod.Status.Reason+": "+pod.Status.Message, "BindTimeout: the Pod did not bind to Node nebula-alpha", "unschedulable")
	w.Released(pod)
	w.has(w.alpha, ended)
}

func TestADaemonSetRollsOutOverVirtualNodesAndLaunchesNothing(t *testing.T) {
	w := newWorld(t)
	labels := map[string]string{"app": "agent"}
	daemons := &appsv1.DaemonSet{ObjectMeta: w.Meta("agent"), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: stack.PodSpec("watch")},
	}}
	daemons.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyAlways
	daemons.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	w.Create(daemons)
	for _, args := range [][]string{{"status", "--timeout=1m"}, {"restart"}, {"status", "--timeout=1m"}} {
		_, err := w.Kubectl(append([]string{"rollout", args[0], "daemonset/agent"}, args[1:]...)...)
		w.OK(err)
	}
	w.Until("one Pod a Node", func() error { return errors.Join(w.Refresh(daemons), check.Want(len(w.Pods()) == 2, w.Pods())) })
	check.Equal(w.T, "the reason", w.Pods()[0].Status.Reason, v1alpha1.PodNotRun)
	w.has(w.alpha)
	w.has(w.beta)
}

func TestAStrayPodOnTheNodeSaysWhyItDoesNotRunAndCanBeDeleted(t *testing.T) {
	w := newWorld(t)
	pod := w.pod("stray", func(p *corev1.Pod) { p.Labels, p.Spec.NodeName = nil, "nebula-alpha" })
	w.Event(pod, "a virtual node runs only Pods created with the label")
	// Labels that come after admission buy nothing either.
	w.Patch(pod, `{"metadata":{"labels":{"nebula.inftyai.com/enabled":"true","nebula.inftyai.com/nodepool":"`+w.Namespace+`"}}}`)
	w.awaitCalls(w.alpha, list, 10)
	w.Delete(pod)
	w.Gone(pod)
	w.has(w.alpha)
}

func TestAPodThatIsLabelledOnARealNodeIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}
	w.Create(node)
	defer w.Delete(node)
	pod := w.pod("bystander", func(p *corev1.Pod) { p.Labels, p.Spec.NodeName = nil, w.Namespace })
	w.Patch(pod, `{"metadata":{"labels":{"nebula.inftyai.com/enabled":"true","nebula.inftyai.com/nodepool":"`+w.Namespace+`"}}}`)
	// Its events are ahead of this one's.
	w.running("train")
	w.OK(w.Client.Get(w.Context(), client.ObjectKeyFromObject(pod), pod))
	check.Equal(w.T, "the status", string(pod.Status.Phase)+pod.Status.Reason, "Pending")
	w.Delete(pod, client.GracePeriodSeconds(0))
}
