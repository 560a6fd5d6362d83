package lifecycle_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

func limits(l v1alpha1.Limits) func(*world) { return func(w *world) { w.pool.Spec.Limits = l } }

func atMostGPUs(n int32) func(*world) { return func(w *world) { w.pool.Spec.Limits.GPUs = &n } }

func gpus(n int64) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Limits = corev1.ResourceList{v1alpha1.GPUResource: *resource.NewQuantity(n, resource.DecimalSI)}
	}
}

// launched names the Pods that alpha was asked to run, in order.
func (w *world) launched() (names []string) {
	for _, c := range w.alpha.received(launch) {
		names = append(names, variable(c.Workload, "HOSTNAME"))
	}
	return names
}

func TestFiftyPodsWithRoomForThreeLaunchExactlyThree(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]v1alpha1.UsageLimits{"gpus": {GPUs: new(int32(3))}, "usdPerHour": {USDPerHour: new(intstr.FromString("14.99"))}} {
		t.Run(name, func(t *testing.T) {
			const waiting = `nebula_waiting_pods{reason="LimitReached"}`
			w := newWorld(t, limits(v1alpha1.Limits{UsageLimits: limit}))
			// One runs, one is in the queue, and one will be slow to end.
			w.alpha.on(launch, first(1, w.alpha.queue))
			var pods []*corev1.Pod
			for i := range 50 {
				pods = append(pods, w.pod(fmt.Sprint("p", i), func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "test"}} }))
			}
			w.manager.Kill()
			for _, pod := range pods {
				w.Patch(pod, `{"spec":{"schedulingGates":[{"name":"`+v1alpha1.SchedulingGate+`"}]}}`)
			}
			for range 2 {
				w.restart()
				w.AwaitMetric(w.manager, waiting, 47)
				w.awaitStates(w.alpha, queued, running, running)
			}
			held := pods[slices.IndexFunc(pods, func(p *corev1.Pod) bool { return len(w.Claims(p)) == 0 })]
			w.Event(held, "no room under the pool's limits."+name)
			w.Contains(w.CLI("explain", w.Namespace+"/"+held.Name), "Waiting: NodePool", "no room under")

			w.alpha.on(terminate, func(call, func() reply) reply { return reply{} })
			w.Delete(w.claimOf(1))
			w.awaitCalls(w.alpha, terminate, 5)
			w.has(w.alpha, queued, running, running)
			w.alpha.on(terminate, nil)
			w.awaitStates(w.alpha, queued, ended, running, running)
			w.AwaitMetric(w.manager, waiting, 46)
			w.has(w.beta)
		})
	}
}

// claimOf returns the claim of alpha's i-th machine.
func (w *world) claimOf(i int) *v1alpha1.NodeClaim {
	var claims v1alpha1.NodeClaimList
	w.OK(w.Client.List(w.Ctx(), &claims))
	return &claims.Items[slices.IndexFunc(claims.Items, func(c v1alpha1.NodeClaim) bool { return c.UID == w.alpha.all()[i].Claim })]
}

func TestWaitingPodsStartByPriorityThenAge(t *testing.T) {
	w := newWorld(t, atMostGPUs(2))
	w.Create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}, Value: 100})
	w.running("first")
	w.Waits(w.pod("never", gpus(3)), "more by itself than the pool's limits.gpus of 2")
	w.Waits(w.pod("old-and-large", gpus(2)), "LimitReached")
	w.Waits(w.pod("a-small-one"), "limits.gpus of 2; Pods start by priority, then age; another Pod is ahead of this one")
	w.Until("the priority class", func() error {
		urgent := w.NewPod("urgent", "train")
		urgent.Spec.PriorityClassName = w.Namespace
		gpus(2)(urgent)
		return w.Client.Create(w.Ctx(), urgent)
	})
	w.AwaitMetric(w.manager, `nebula_waiting_pods{reason="LimitReached"}`, 3)
	w.AwaitMetric(w.manager, "nebula_waiting_pods", 4)
	for i := range 3 {
		w.alpha.edit(i, exits(0))
		w.Until("the next launch", func() error { return check.Want(len(w.alpha.all()) == i+2, w.launched()) })
	}
	check.Equal(w.T, "the order", w.launched(), []string{"first", "urgent", "old-and-large", "a-small-one"})

	t.Log("a Pod that takes none of the room does not wait for it")
	w.Patch(w.prices, `{"data":{"beta.csv":"accelerator_type,gpu_count,capacity_type,price_per_hour\n,0,OnDemand,1"}}`)
	w.Waits(w.pod("blocked", gpus(2)), "LimitReached")
	w.running("no-gpu", func(p *corev1.Pod) { delete(p.Labels, v1alpha1.AcceleratorLabel) })
}

func TestMaxLifetimeCountsFromTheFirstStartAndFailsAnyPod(t *testing.T) {
	w := newWorld(t, limits(v1alpha1.Limits{MaxLifetime: &metav1.Duration{Duration: time.Hour}}))
	own := func(text string) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Annotations = map[string]string{v1alpha1.MaxLifetimeAnnotation: text} }
	}
	backdate := func(age time.Duration) {
		w.alpha.on(launch, first(1, func(c call, _ func() reply) reply {
			return reply{Instance: w.alpha.add(c, running, func(m *machine) { m.StartedAt = m.StartedAt.Add(-age) })}
		}))
	}
	failed := func(pod *corev1.Pod, message string) {
		w.Helper()
		w.Ended(pod, corev1.PodFailed)
		w.Contains(pod.Status.Reason+": "+pod.Status.Message, "MaxLifetimeExceeded: ", message)
	}

	t.Log("a Pod cannot lengthen it, and a restart does not begin it again")
	// The Pod must start, crash and start again in the time that it has left.
	const left = 15 * time.Second
	backdate(time.Hour - left)
	restarted := w.running("restarted", own("24h"), policy(corev1.RestartPolicyAlways), func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(1e6)) })
	w.alpha.edit(0, exits(1))
	failed(restarted, "1h0m0s")
	w.has(w.alpha, ended, ended)
	// The provider's own deadline leaves room for the queue and the grace period.
	slack := 10 * time.Minute
	if machines := w.alpha.all(); machines[0].Workload.Lifetime != time.Hour+slack || machines[1].Workload.Lifetime > slack+left {
		t.Errorf("the provider was given %s and %s", machines[0].Workload.Lifetime, machines[1].Workload.Lifetime)
	}

	check.Equal(w.T, "the grace", w.alpha.received(terminate)[0].Grace, 5*time.Minute)

	t.Log("a Pod can shorten it")
	failed(w.pod("short", own("1s"), policy(corev1.RestartPolicyOnFailure)), "1s")
	bad := w.NewPod("bad", "train")
	own("2d")(bad)
	w.Refused(w.Client.Create(w.Ctx(), bad), "write a duration")
}
