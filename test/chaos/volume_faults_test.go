package chaos_test

import (
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/standin/ec2"
	"github.com/nebula-gitops/nebula/test/standin/modal"
	"github.com/nebula-gitops/nebula/test/standin/runpod"
)

// ambush is a fault that needs a target. Once it is drawn, it waits for one.
type ambush struct {
	name string
	// strike reports whether it has found one.
	strike func() bool
}

func (w *world) ambushes() []ambush {
	return []ambush{
		{"force-deleted Pod with a rival", func() bool { return w.forceDelete(w.holder(w.hasRival)) }},
		{"force-deleted Pod with a volume", func() bool { return w.forceDelete(w.holder(anyClaim)) }},
		{"stripped claim with a volume", w.stripHolder},
		{"restart on runpod with a volume", w.restartOnRunPod},
		{"PVC deleted under a running Pod", func() bool { return w.deletePVCUnder(corev1.PodRunning) }},
		{"PVC deleted under a waiting Pod", func() bool { return w.deletePVCUnder(corev1.PodPending) }},
	}
}

func (w *world) volumeFaultCards() []card {
	cards := []card{
		{"volume 5xx", func() { w.failVolumeCalls(false) }},
		{"volume replies lost", func() { w.failVolumeCalls(true) }},
		{"sold-out zone", w.sellOutZone},
	}
	for _, a := range w.ambushes() {
		cards = append(cards, card{"ambush", func() { w.waiting[a.name] = true }})
	}
	return cards
}

// springAmbush plays at most one, so that no fault hides the effect of another. It throws no dice, as its timing differs from run to run.
func (w *world) springAmbush() {
	for _, a := range w.ambushes() {
		if w.waiting[a.name] && a.strike() {
			w.waiting[a.name] = false
			w.done[a.name]++
			return
		}
	}
}

// failVolumeCalls spoils the next create or the next delete on each cloud, and the next attach, before or after it has taken effect.
func (w *world) failVolumeCalls(after bool) {
	onModal := modal.Fault{Err: status.Error(codes.Internal, "says the stand-in"), After: after}
	onRunPod := runpod.Fault{Status: pick(w, 0, http.StatusInternalServerError), After: after}
	onEC2 := ec2.Fault{Status: pick(w, 0, http.StatusServiceUnavailable), Code: "Unavailable", After: after}
	w.clouds.ec2.Fail("AttachVolume", onEC2)
	if w.dice.IntN(2) == 0 {
		w.clouds.modal.Fail("VolumeDelete", onModal)
		w.clouds.runpod.Fail("DELETE /network-volumes/{id}", onRunPod)
		w.clouds.ec2.Fail("DeleteVolume", onEC2)
		return
	}
	w.clouds.modal.Fail(modal.VolumeCreate, onModal)
	w.clouds.runpod.Fail("POST /network-volumes", onRunPod)
	// The adapter tries three times, so only three faults hide the outcome from it.
	w.clouds.ec2.Fail("CreateVolume", slices.Repeat([]ec2.Fault{onEC2}, pick(w, 1, 3))...)
}

// sellOutZone takes the machines from the first zone of two clouds for a while, and asks for a new volume. A zone still takes volumes.
func (w *world) sellOutZone() {
	const zone = "us-east-1a"
	w.clouds.ec2.Set(func(s *ec2.Settings) { s.SoldOut = append(slices.Clone(s.SoldOut), zone) })
	w.clouds.runpod.Set(func(s *runpod.Settings) {
		s.SoldOutCenters = []string{"US-KS-2"}
		s.StockLags = true
	})
	time.AfterFunc(w.upTo(8*time.Second), func() {
		w.clouds.ec2.Set(func(s *ec2.Settings) {
			s.SoldOut = slices.DeleteFunc(slices.Clone(s.SoldOut), func(other string) bool { return other == zone })
		})
		w.clouds.runpod.Set(func(s *runpod.Settings) {
			s.SoldOutCenters = nil
			s.StockLags = false
		})
	})
	w.addEphemeral(pick(w, "runpod", "aws"))
}

// deletePVCUnder takes the oldest shared PVC that has a Pod in the phase.
func (w *world) deletePVCUnder(phase corev1.PodPhase) bool {
	for _, g := range w.liveGroups() {
		if g.kind == shared && g.released.IsZero() && w.hasPod(g, phase) {
			w.release(g)
			return true
		}
	}
	return false
}

// holder returns a claim that suits, and whose machine runs with a volume. It is nil if there is none.
func (w *world) holder(suits func(v1alpha1.NodeClaim) bool) *v1alpha1.NodeClaim {
	for _, claim := range w.bookedClaims() {
		if claim.Spec.HasVolumes() && w.doomed[string(claim.Spec.PodRef.UID)].IsZero() && suits(claim) {
			return &claim
		}
	}
	return nil
}

func anyClaim(v1alpha1.NodeClaim) bool { return true }

// hasRival reports whether another Pod will want the claim's volume, and only Nebula keeps it away. EC2 would refuse it by itself.
func (w *world) hasRival(claim v1alpha1.NodeClaim) bool {
	g := w.groupOf[claim.Spec.Workload]
	if g == nil || !g.released.IsZero() || claim.Spec.Provider == "aws" {
		return false
	}
	return g.kind == stateful || g.kind == shared && w.hasPod(g, corev1.PodPending)
}

// forceDelete also has the cloud fail to end the Pod's machine at first. So the machine
// still has the volume when the next Pod wants it, or when its PVC has gone.
func (w *world) forceDelete(claim *v1alpha1.NodeClaim) bool {
	if claim == nil {
		return false
	}
	w.clouds.failTerminations(claim.Spec.Provider)
	w.doom(claim.Spec.PodRef.UID)
	pod := &corev1.Pod{ObjectMeta: w.Meta(claim.Spec.PodRef.Name)}
	pod.UID = claim.Spec.PodRef.UID
	w.remove(pod, client.GracePeriodSeconds(0))
	return true
}

// failTerminations lasts for some seconds, as the manager tries again each second.
func (c clouds) failTerminations(cloud string) {
	const tries = 5
	switch cloud {
	case "modal":
		// Modal's SDK repeats a call by itself.
		const callsPerTry = 4
		fault := modal.Fault{Err: status.Error(codes.Internal, "says the stand-in")}
		c.modal.Fail("SandboxTerminate", slices.Repeat([]modal.Fault{fault}, tries*callsPerTry)...)
	case "runpod":
		c.runpod.Fail("DELETE /pods/{id}", slices.Repeat([]runpod.Fault{{Status: http.StatusInternalServerError}}, tries)...)
	case "aws":
		c.ec2.Fail("TerminateInstances", slices.Repeat([]ec2.Fault{{Status: http.StatusServiceUnavailable, Code: "Unavailable"}}, tries)...)
	}
}

func (w *world) stripHolder() bool {
	claim := w.holder(anyClaim)
	if claim == nil {
		return false
	}
	w.strip(claim)
	return true
}

// restartOnRunPod has RunPod start a container again. With a network volume the pod has no disk of its own to remember the first start.
func (w *world) restartOnRunPod() bool {
	for _, pod := range w.clouds.runpod.Pods() {
		_, until := pod.Billed()
		if len(pod.Request.Mounts.Network) > 0 && pod.Starts > 0 && until.IsZero() {
			w.preempted[pod.ID] = true
			w.clouds.runpod.Disturb(pod.ID, "RUNNING")
			return true
		}
	}
	return false
}
