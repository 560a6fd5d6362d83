package lifecycle_test

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

func TestAPodWhoseRelayCannotRunWaitsAtNoCost(t *testing.T) {
	// An idempotent provider is the one to which a new manager would send a launch that it is unsure of.
	w := newWorld(t, agents(), relays, func(w *world) { w.alpha.capabilities.Idempotent = true })
	quota := w.forbid(corev1.ResourcePods)

	pod := w.agentPod("serve", untilDone, serves)
	w.Event(pod, "RelayPending: nothing is bought until the Pod's relay runs in nebula-system: pods ")
	w.says(w.Claim(pod), "exceeded quota")
	w.Delete(quota)
	w.Event(pod, "it cannot be scheduled: 0/2 nodes are available")
	w.says(w.Claim(pod), "it cannot be scheduled")
	w.Contains(w.CLI("explain", "serve", "-n", w.Namespace), "Waiting: nothing is bought until the Pod's relay runs")
	w.AwaitMetric(w.manager, `nebula_waiting_pods{reason="RelayPending"}`, 1)

	w.restart()
	w.awaitCalls(w.alpha, list, 10)
	check.Equal(w.T, "the launches and the relays", []int{len(w.alpha.received(launch)), len(w.relays())}, []int{0, 1})

	relay := w.startRelay("10.9.0.1")
	w.Await(pod, "to run", func() bool { return stack.Holds(pod, corev1.ContainersReady) })
	check.Equal(w.T, "the address, and Ready", []any{pod.Status.PodIP, stack.Holds(pod, corev1.PodReady)}, []any{"10.9.0.1", false})
	w.linkRelay(relay)
	w.Ready(pod)
	w.has(w.alpha, running)
	w.done(0)
}

func TestAManagerKilledInALaunchAfterTheRelayBuysOneMachine(t *testing.T) {
	w := newWorld(t, agents(), relays)
	dead, died := w.barrier()
	w.alpha.on(launch, first(1, func(_ call, next func() reply) reply {
		<-dead
		return next()
	}))
	pod := w.agentPod("serve", untilDone, serves)
	relay := w.startRelay("10.9.0.1")
	w.awaitTotal(w.alpha, launch, 1)
	w.manager.Kill()
	check.Equal(w.T, "the stored state", w.Claim(pod).Status.State, v1alpha1.StateLaunching)
	died()
	w.host(0)

	w.restart()
	w.linkRelay(relay)
	w.awaitAddress(pod, "10.9.0.1", true)
	check.Equal(w.T, "the launches and the relays", []int{len(w.alpha.received(launch)), len(w.relays())}, []int{1, 1})
	w.done(0)
}

func TestARelayWithNoMirrorIsNotToldOfItsMachine(t *testing.T) {
	w := newWorld(t, agents(), relays)
	pod, old := w.serving()
	quota := w.forbid("count/networkpolicies.networking.k8s.io")
	w.Delete(old)
	relay := w.startRelay("10.9.0.2")
	w.Event(pod, "RelayFailed: the Pod's relay was not set up: mirror the Pod's NetworkPolicies")
	w.awaitAddress(pod, "10.9.0.2", false)
	w.awaitCalls(w.alpha, list, 10)
	w.OK(w.Refresh(relay))
	check.Equal(w.T, "the target", relay.Annotations[v1alpha1.RelayTargetAnnotation], "")

	w.Delete(quota)
	w.linkRelay(relay)
	w.awaitAddress(pod, "10.9.0.2", true)
	w.done(0)
}

func TestAPodGivesUpItsAddressBeforeItsRelayGoes(t *testing.T) {
	w := newWorld(t, agents(), relays)
	pod, relay := w.serving()
	cluster, err := kube.NewClient(w.Config)
	w.OK(err)
	// One watch has both Pods' changes in their true order.
	changes, err := cluster.Watch(w.Ctx(), &corev1.PodList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: pod.ResourceVersion}})
	w.OK(err)
	defer changes.Stop()
	// The relay goes with the workload, even while the machine is slow to end.
	w.alpha.on(terminate, ignore)
	w.done(0)
	w.Gone(relay)

	for change := range changes.ResultChan() {
		changed := change.Object.(*corev1.Pod)
		if changed.UID == pod.UID {
			pod = changed
		}
		if changed.UID == relay.UID && (change.Type == watch.Deleted || changed.DeletionTimestamp != nil) {
			break
		}
	}
	check.Equal(w.T, "the address, and Ready", []any{pod.Status.PodIP, stack.Holds(pod, corev1.PodReady)}, []any{"", false})
}

func TestARelayThatIsLostIsReplaced(t *testing.T) {
	w := newWorld(t, agents(), relays)
	pod, relay := w.serving()

	w.setStatus(relay, `{"phase":"Failed","reason":"Evicted"}`)
	w.awaitAddress(pod, "", false)
	w.Gone(relay)
	relay = w.startRelay("10.9.0.2")
	w.awaitAddress(pod, "10.9.0.2", false)
	w.linkRelay(relay)
	w.awaitAddress(pod, "10.9.0.2", true)

	w.manager.Kill()
	w.Delete(relay)
	w.restart()
	w.awaitAddress(pod, "", false)
	w.linkRelay(w.startRelay("10.9.0.3"))
	w.awaitAddress(pod, "10.9.0.3", true)
	w.awaitRuns("serve")
	w.has(w.alpha, running)
	w.done(0)
}

func TestEachMachineOfAPodHasARelayOfItsOwn(t *testing.T) {
	w := newWorld(t, agents(), relays)
	pod, first := w.serving(policy(corev1.RestartPolicyAlways))
	w.alpha.edit(0, w.reboots)
	w.Gone(first)
	second := w.startRelay("10.9.0.2")
	w.linkRelay(second)
	w.awaitAddress(pod, "10.9.0.2", true)
	w.Contains(second.Annotations[v1alpha1.RelayTargetAnnotation], w.host(1).Record().Boot)
	w.Delete(pod, client.GracePeriodSeconds(1))
}

func TestNoRelayOutlivesItsWorkload(t *testing.T) {
	t.Parallel()
	// Each of these happens while no manager runs.
	for name, end := range map[string]func(w *world, pod *corev1.Pod){
		"the workload ends":           func(w *world, _ *corev1.Pod) { w.done(0) },
		"the Pod is deleted by force": func(w *world, pod *corev1.Pod) { w.Delete(pod, client.GracePeriodSeconds(0)) },
		"the claim is deleted": func(w *world, pod *corev1.Pod) {
			w.Delete(w.Claim(pod), client.PropagationPolicy(metav1.DeletePropagationForeground))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, agents(), relays)
			pod, relay := w.serving()
			w.manager.Kill()
			end(w, pod)
			w.restart()
			w.Gone(relay)
			w.awaitStates(w.alpha, ended)
			w.Released(pod)
			w.afterDrain()
		})
	}

	t.Run("the Pod is deleted before anything is bought", func(t *testing.T) {
		w := newWorld(t, agents(), relays)
		pod := w.agentPod("serve", untilDone, serves)
		relay := w.newRelay()
		w.manager.Kill()
		w.Delete(pod)
		w.restart()
		w.Gone(relay)
		w.Released(pod)
		w.has(w.alpha)
	})

	t.Run("the claim is removed by force, and orphans its relay", func(t *testing.T) {
		w := newWorld(t, agents(), relays)
		pod, relay := w.serving()
		w.Patch(relay, `{"metadata":{"ownerReferences":null}}`)
		w.alpha.on(terminate, ignore)
		w.strip(pod)
		w.awaitAddress(pod, "", false)
		w.Gone(relay)
	})
}

func TestAPodsPoliciesAreMirroredWheneverTheyChange(t *testing.T) {
	w := newWorld(t, agents(), relays)
	deny := &networkingv1.NetworkPolicy{ObjectMeta: w.Meta("deny")}
	w.Create(deny)
	pod, relay := w.serving()
	mirrored := func(want string) {
		w.Helper()
		w.Until("the rules "+want, func() error {
			mirror := mirrorOf(relay)
			if err := w.Refresh(mirror); err != nil {
				return err
			}
			rules, _ := json.Marshal(mirror.Spec.Ingress)
			return check.Want(string(rules) == want, string(rules))
		})
	}
	const closed = "null"
	mirrored(closed)

	w.Create(&networkingv1.NetworkPolicy{ObjectMeta: w.Meta("allow"), Spec: networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{"app": "llm"}},
		Ingress:     []networkingv1.NetworkPolicyIngressRule{{Ports: []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromString("http"))}}}},
	}})
	mirrored(`[{"ports":[{"protocol":"TCP","port":8000}]}]`)
	w.Patch(pod, `{"metadata":{"labels":{"app":"other"}}}`)
	mirrored(closed)

	w.Patch(mirrorOf(relay), `{"spec":{"ingress":[{}]}}`)
	mirrored(closed)
	w.Delete(mirrorOf(relay))
	mirrored(closed)

	w.manager.Kill()
	w.Delete(deny)
	w.restart()
	mirrored(`[{}]`)
	w.done(0)
}

func (w *world) service(name string, ports ...corev1.ServicePort) *corev1.Service {
	service := &corev1.Service{ObjectMeta: w.Meta(name), Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "llm"}, Ports: ports}}
	if len(ports) == 0 {
		service.Spec.ClusterIP = corev1.ClusterIPNone
	}
	w.Create(service)
	return service
}

func (w *world) cannotReach(service *corev1.Service, pod *corev1.Pod, cause string) {
	w.Helper()
	event := "ServiceCannotReachPod: Service " + service.Name + " cannot reach Pod " + pod.Name + ": " + cause
	w.Event(service, event)
	w.Event(pod, event)
}

func TestAServiceThatCannotWorkSaysWhy(t *testing.T) {
	t.Parallel()
	byName := corev1.ServicePort{Name: "named", Port: 80, TargetPort: intstr.FromString("http")}
	t.Run("its ports", func(t *testing.T) {
		w := newWorld(t, agents(), relays)
		works := w.service("works", byName, corev1.ServicePort{Name: "numbered", Port: 8000})
		udp := w.service("udp", corev1.ServicePort{Port: 8443, Protocol: corev1.ProtocolUDP})
		pod, _ := w.serving()
		w.cannotReach(udp, pod, "port 8443 is UDP, and a relay carries only TCP")
		w.cannotReach(w.service("number", corev1.ServicePort{Port: 9000}), pod, "no container declares the targetPort 9000")
		w.cannotReach(w.service("name", corev1.ServicePort{Port: 80, TargetPort: intstr.FromString("grpc")}), pod, "no container declares the targetPort grpc")
		for event := range strings.Lines(w.Events(works) + w.Events(pod)) {
			// If the test was slow to link the relay, no Service could reach the Pod until then.
			if strings.Contains(event, "Service works") {
				w.Contains(event, "the Pod's relay ")
			}
		}

		w.Patch(works, `{"spec":{"internalTrafficPolicy":"Local"}}`)
		w.cannotReach(works, pod, "internalTrafficPolicy is Local")
		w.done(0)
	})
	t.Run("no link", func(t *testing.T) {
		w := newWorld(t, agents(), relays)
		pod := w.agentPod("serve", untilDone, serves)
		w.startRelay("10.9.0.1")
		w.cannotReach(w.service("llm", byName), pod, "the Pod's relay has no link to its machine")
		w.done(0)
	})
	t.Run("no agent", func(t *testing.T) {
		w := newWorld(t, relays)
		w.cannotReach(w.service("llm", byName), w.running("serve", serves), "the Pod runs at alpha with no agent")
		labelled := func(pod *corev1.Pod) { pod.Labels["app"] = "llm" }
		w.cannotReach(w.service("headless"), w.running("portless", labelled), "no container declares a TCP port")
	})
	t.Run("no image", func(t *testing.T) {
		w := newWorld(t, agents())
		pod := w.agentPod("serve", untilDone, serves)
		w.awaitAddress(pod, "", true)
		w.cannotReach(w.service("llm", byName), pod, "the Pod was placed by a manager with no --image")
		check.Equal(w.T, "the relays", len(w.relays()), 0)
		w.done(0)
	})
}
