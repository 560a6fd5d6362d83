package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

const idleCapacity = "cpu=32 memory=256Gi ephemeral-storage=1Ti nvidia.com/gpu=8 pods=128"

func capacityOf(node *corev1.Node) string {
	var parts []string
	for _, name := range []corev1.ResourceName{"cpu", "memory", "ephemeral-storage", v1alpha1.GPUResource, "pods"} {
		quantity := node.Status.Allocatable[name]
		parts = append(parts, fmt.Sprintf("%s=%s", name, &quantity))
	}
	return strings.Join(parts, " ")
}

func (w *world) currentNode(provider string) *corev1.Node {
	w.Helper()
	node := w.node(provider)
	w.OK(w.Refresh(node))
	return node
}

// awaitCapacity waits until the text is part of the capacity of alpha's Node.
func (w *world) awaitCapacity(text string) {
	w.Helper()
	w.Until("the capacity "+text, func() error {
		capacity := capacityOf(w.currentNode("alpha"))
		return check.Want(strings.Contains(capacity, text), capacity)
	})
}

// patchNodeStatus applies a strategic merge patch, as a kubelet or a cloud's controller does.
func (w *world) patchNodeStatus(provider, patch string) {
	w.Helper()
	w.OK(w.Client.Status().Patch(w.Ctx(), w.node(provider), client.RawPatch(types.StrategicMergePatchType, []byte(patch))))
}

func requests(name corev1.ResourceName, quantity string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		resources := &pod.Spec.Containers[0].Resources
		if resources.Limits == nil {
			resources.Limits = corev1.ResourceList{}
		}
		resources.Limits[name] = resource.MustParse(quantity)
	}
}

func (w *world) highPriority() func(*corev1.Pod) {
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}, Value: 1000}
	w.Create(class)
	w.Until("the API server's admission to know the class", func() error {
		trial := &corev1.Pod{ObjectMeta: w.Meta("trial")}
		trial.Spec = corev1.PodSpec{PriorityClassName: class.Name, Containers: []corev1.Container{{Name: "main", Image: stack.Image}}}
		return w.Client.Create(w.Ctx(), trial, client.DryRunAll)
	})
	return func(pod *corev1.Pod) { pod.Spec.PriorityClassName = class.Name }
}

// stray makes a Pod that has not opted in, and names alpha's Node.
func stray(pod *corev1.Pod) {
	pod.Labels = nil
	pod.Spec.NodeName = v1alpha1.NodeName("alpha")
}

func (w *world) stillRuns(pod *corev1.Pod) {
	w.Helper()
	w.OK(w.Refresh(pod))
	if pod.DeletionTimestamp != nil || stack.Holds(pod, corev1.DisruptionTarget) || !stack.Holds(pod, corev1.PodReady) {
		w.Fatalf("Pod %s was disturbed: %s", pod.Name, &pod.Status)
	}
}

func TestABurstOfHighPriorityGrowsTheNodeInAFewStepsAndPreemptsNothing(t *testing.T) {
	w := newWorld(t)
	w.awaitCapacity(idleCapacity)
	changes, err := w.Client.Watch(w.Ctx(), &corev1.NodeList{}, client.MatchingFields{"metadata.name": "nebula-alpha"},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: w.currentNode("alpha").ResourceVersion}})
	w.OK(err)
	defer changes.Stop()

	low := w.running("low", requests("cpu", "8"))
	urgent := w.highPriority()
	var burst []*corev1.Pod
	for i := range 40 {
		burst = append(burst, w.pod(fmt.Sprint("urgent-", i), urgent, requests("cpu", "8"), requests("memory", "32Gi")))
	}
	for _, pod := range burst {
		w.readyOn(pod, w.alpha)
	}
	w.stillRuns(low)

	const grown = "cpu=512 memory=2Ti ephemeral-storage=1Ti nvidia.com/gpu=64 pods=128"
	w.awaitCapacity(grown)
	var steps []string
	for change := range changes.ResultChan() {
		steps = append(steps, capacityOf(change.Object.(*corev1.Node)))
		if slices.Contains(steps, grown) {
			break
		}
	}
	// Three resources double ten times between them.
	if steps = slices.Compact(steps); len(steps) > 11 {
		t.Errorf("the Node grew in %d steps: %q", len(steps), steps)
	}

	for _, pod := range burst {
		w.Delete(pod)
	}
	w.awaitCapacity(idleCapacity)
	w.stillRuns(low)
}

func TestTheNodeGrowsBeforeTheLaunchOfAPodThatIsLargerThanItself(t *testing.T) {
	w := newWorld(t)
	w.awaitCapacity(idleCapacity)
	seen := make(chan string, 1)
	w.alpha.on(launch, first(1, func(c call, next func() reply) reply {
		node := w.node("alpha")
		_ = w.Client.Get(w.Ctx(), client.ObjectKeyFromObject(node), node)
		seen <- capacityOf(node)
		return w.alpha.queue(c, next)
	}))
	pod := w.pod("large", requests("cpu", "100"), requests("memory", "1Ti"), requests("ephemeral-storage", "2Ti"))
	const grown = "cpu=128 memory=2Ti ephemeral-storage=4Ti"
	w.awaitStates(w.alpha, queued)
	w.Contains(<-seen, grown)

	t.Log("a new manager keeps the room of the launch, through a shrink that another resource shows")
	w.manager.Kill()
	w.patchNodeStatus("alpha", `{"status":{"allocatable":{"pods":"1024"}}}`)
	w.restart()
	w.awaitCapacity("pods=128")
	w.Contains(capacityOf(w.currentNode("alpha")), grown)
	w.alpha.edit(0, (*machine).start)
	w.readyOn(pod, w.alpha)
}

// The Node is put back to an earlier version while the manager is down, which is what a scheduler whose cache lags would see.
func TestASchedulerThatHasNotSeenTheNodeGrowWaitsAndPreemptsNothing(t *testing.T) {
	w := newWorld(t)
	low := w.running("low", requests("cpu", "16"))
	w.awaitCapacity(idleCapacity)
	revision := w.currentNode("alpha").Labels[v1alpha1.CapacityRevisionLabel]

	w.alpha.on(launch, w.alpha.queue)
	urgent := w.pod("urgent", w.highPriority(), requests("cpu", "24"))
	w.awaitStates(w.alpha, running, queued)
	uncordon := w.cordonAlpha()
	w.alpha.edit(1, (*machine).start)
	w.Event(urgent, "were unschedulable")
	w.manager.Kill()
	w.patchNodeStatus("alpha", fmt.Sprintf(`{"metadata":{"labels":{%q:%q}},"status":{"allocatable":{"cpu":"32"}}}`,
		v1alpha1.CapacityRevisionLabel, revision))
	uncordon()
	w.Await(urgent, "to be tried again", func() bool {
		return !slices.ContainsFunc(urgent.Status.Conditions, func(condition corev1.PodCondition) bool {
			return strings.Contains(condition.Message, "unschedulable")
		})
	})
	w.stillRuns(low)

	w.restart()
	w.readyOn(urgent, w.alpha)
	w.stillRuns(low)
}

func TestAbsurdRequestsDoNotInflateTheNode(t *testing.T) {
	w := newWorld(t)
	w.awaitCapacity(idleCapacity)
	revision := w.currentNode("alpha").Labels[v1alpha1.CapacityRevisionLabel]

	unpriced := func(pod *corev1.Pod) { pod.Labels[v1alpha1.AcceleratorLabel] = "b200" }
	w.Waits(w.pod("waits", requests("cpu", "4096"), unpriced), "NoCandidate")
	for name, cpus := range map[string]string{"large": "4096", "overflows": "100E"} {
		pod := w.pod(name, stray, requests("cpu", cpus))
		w.Ended(pod, corev1.PodFailed)
		check.Equal(w.T, "the reason", pod.Status.Reason, "OutOfcpu")
	}
	w.running("ordinary")
	check.Equal(w.T, "the capacity's revision", w.currentNode("alpha").Labels[v1alpha1.CapacityRevisionLabel], revision)

	t.Log("the room of a launch that was refused is given back, though its Pod waits on")
	for _, c := range w.clouds() {
		c.on(launch, refuse(providers.NoCapacity))
	}
	w.Event(w.pod("refused", requests("cpu", "100")), "offer blocked")
	w.awaitCapacity(idleCapacity)
}

func TestStrayAndTerminatingPodsKeepTheirRoom(t *testing.T) {
	w := newWorld(t)
	w.awaitCapacity(idleCapacity)
	landed := w.pod("stray", stray, requests("memory", "200Gi"))
	w.alpha.on(terminate, func(call, func() reply) reply { return reply{} })
	slow := w.running("slow", requests("cpu", "100"))
	w.Delete(slow)

	w.patchNodeStatus("alpha", `{"status":{"allocatable":{"pods":"1024"}}}`)
	w.awaitCapacity("cpu=128 memory=512Gi ephemeral-storage=1Ti nvidia.com/gpu=8 pods=128")
	w.alpha.on(terminate, nil)
	w.Delete(landed)
	w.awaitCapacity(idleCapacity)
}
