package chaos_test

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/standin/ec2"
	"github.com/nebula-gitops/nebula/test/standin/host"
	"github.com/nebula-gitops/nebula/test/standin/modal"
	"github.com/nebula-gitops/nebula/test/standin/runpod"
)

func (w *world) faultCards() []card {
	cast := func(spells ...*spell) func() {
		return func() {
			for _, s := range spells {
				s.cast(w.upTo(3 * time.Second))
			}
		}
	}
	return []card{
		{"API 5xx", cast(&w.api.failing)},
		{"API replies lost", cast(&w.api.losing)},
		{"stale caches", cast(&w.api.stale)},
		{"forge failures", cast(&w.forge.failing, &w.forge.losing)},
		{"cloud 5xx", func() { w.failClouds(false); cast(&w.clouds.toFake.failing)() }},
		{"cloud replies lost", func() { w.failClouds(true); cast(&w.clouds.toFake.losing)() }},
		{"stale lists", w.staleLists},
		{"no capacity", func() { w.clouds.crowd(pick(w, "modal", "runpod", "aws", "", "")) }},
		{"preemption", w.preempt},
		{"full disk", w.fillDisk},
		{"stripped claim", w.stripClaim},
		{"failed pull", w.failPulls},
		{"rate limit", w.limitRates},
		{"dropped links", w.dropLinks},
		{"reboot", w.reboot},
		{"dead agent", w.killAgent},
		{"relay fault", w.loseRelay},
		{"policy edit", w.togglePolicy},
		{"bill 5xx", w.failBills},
	}
}

func pick[T any](w *world, from ...T) T { return from[w.dice.IntN(len(from))] }

// failClouds spoils one call on each, before or after it has taken effect.
func (w *world) failClouds(after bool) {
	n := w.dice.IntN(3)
	w.clouds.modal.Fail([]string{"SandboxCreate", "SandboxTerminate", "SandboxList"}[n], modal.Fault{Err: status.Error(codes.Internal, "says the stand-in"), After: after})
	w.clouds.runpod.Fail([]string{"POST /pods", "DELETE /pods/{id}", "GET /pods"}[n], runpod.Fault{Status: pick(w, 0, http.StatusInternalServerError), After: after})
	w.clouds.ec2.Fail([]string{"RunInstances", "TerminateInstances", "DescribeInstances"}[n], ec2.Fault{Status: pick(w, 0, http.StatusServiceUnavailable), Code: "Unavailable", After: after})
}

// staleLists keeps within what the adapters declare: it is short, and has a gap before it.
func (w *world) staleLists() {
	if length := w.upTo(lag / 2); w.hidden.left() < -2*lag {
		w.hidden.cast(length)
		w.hidings = append(w.hidings, time.Now())
		w.clouds.hide(true)
		time.AfterFunc(length, func() { w.clouds.hide(false) })
	}
}

func (w *world) preempt() {
	if n, running := w.dice.Int(), w.clouds.running(); len(running) > 0 {
		m := running[n%len(running)]
		w.preempted[m.id] = true
		w.clouds.preempt(m)
	}
}

// dropLinks swallows all that is sent to and from the agents for a while, and then cuts their connections.
func (w *world) dropLinks() {
	w.clouds.failLinks(host.Silent)
	time.AfterFunc(w.upTo(4*time.Second), func() { w.clouds.failLinks(host.None) })
}

// agents returns the running machines that have the agent, in a random order. The cloud that has had a fault least often comes first.
func (w *world) agents(fault string) []machine {
	found := slices.DeleteFunc(w.clouds.running(), func(m machine) bool { return !m.hasAgent })
	// The dice are thrown once, however many there are, so that a seed draws the same cards again.
	order := rand.New(rand.NewPCG(w.dice.Uint64(), 0))
	order.Shuffle(len(found), func(i, j int) { found[i], found[j] = found[j], found[i] })
	slices.SortStableFunc(found, func(a, b machine) int { return w.done[fault+a.cloud] - w.done[fault+b.cloud] })
	return found
}

func (w *world) reboot() {
	if found := w.agents("reboot on "); len(found) > 0 {
		w.preempted[found[0].id] = true
		w.done["reboot on "+found[0].cloud]++
		w.clouds.reboot(found[0])
	}
}

func (w *world) killAgent() {
	for _, m := range w.agents("dead agent on ") {
		if w.clouds.killAgent(m) {
			w.preempted[m.id] = true
			w.done["dead agent on "+m.cloud]++
			return
		}
	}
}

// fillDisk lets the manager write to no file, for a while or until it is killed.
func (w *world) fillDisk() {
	process := w.manager.Process
	limit := func(bytes uint64) {
		if process.Running() {
			_ = unix.Prlimit(process.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil)
		}
	}
	limit(0)
	time.AfterFunc(w.upTo(3*time.Second), func() { limit(unix.RLIM_INFINITY) })
}

func (w *world) stripClaim() {
	n := w.dice.Int()
	if booked := w.bookedClaims(); len(booked) > 0 {
		w.strip(&booked[n%len(booked)])
	}
}

// bookedClaims returns the running claims that are in the ledger.
func (w *world) bookedClaims() []v1alpha1.NodeClaim {
	var list v1alpha1.NodeClaimList
	w.OK(w.Client.List(w.Context(), &list))
	return slices.DeleteFunc(list.Items, func(claim v1alpha1.NodeClaim) bool {
		return claim.Status.Phase != v1alpha1.Bound || claim.Status.LastAccruedAt == nil
	})
}

// strip removes a claim by force. It must be a booked one, as only the ledger
// can tell the next manager the price of a machine whose claim is gone.
func (w *world) strip(claim *v1alpha1.NodeClaim) {
	w.stripped[claim.Status.InstanceID] = true
	w.doom(claim.Spec.PodRef.UID)
	noFinalizers := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	w.OK(client.IgnoreNotFound(w.Client.Patch(w.Context(), claim, noFinalizers)))
	w.OK(client.IgnoreNotFound(w.Client.Delete(w.Context(), claim)))
}

// pullError is what a failed pull prints on EC2.
const pullError = "manifest unknown"

// failPulls fails RunPod's next pull, and EC2's for a while. It also draws how long RunPod's pulls take from now on.
func (w *world) failPulls() {
	pullTime := w.upTo(2 * time.Second)
	w.clouds.runpod.Set(func(s *runpod.Settings) {
		s.PullTime = pullTime
		s.FailPulls = 1
	})
	w.clouds.ec2.Set(func(s *ec2.Settings) { s.PullError = pullError })
	time.AfterFunc(w.upTo(3*time.Second), func() { w.clouds.ec2.Set(func(s *ec2.Settings) { s.PullError = "" }) })
}

// limitRates gives RunPod a tight limit for a while, and has the other two throttle a launch. EC2's own limits always hold.
func (w *world) limitRates() {
	tight := []runpod.Limit{{Name: "short", Calls: 5 + w.dice.IntN(10), Window: 2 * time.Second}}
	loose := []runpod.Limit{{Name: "short", Calls: 100_000, Window: 2 * time.Second}}
	w.clouds.runpod.Set(func(s *runpod.Settings) { s.Limits = tight })
	time.AfterFunc(w.upTo(5*time.Second), func() { w.clouds.runpod.Set(func(s *runpod.Settings) { s.Limits = loose }) })
	w.clouds.modal.Fail("SandboxCreate", modal.Fault{Err: status.Error(codes.ResourceExhausted, "too many creates")})
	w.clouds.ec2.Fail("PutParameter", ec2.Fault{Status: http.StatusBadRequest, Code: "ThrottlingException"})
}

// failBills spoils one call of the next read of each bill.
func (w *world) failBills() {
	w.clouds.modal.Fail("WorkspaceBillingReport", modal.Fault{Err: status.Error(codes.Internal, "says the stand-in")})
	w.clouds.runpod.Fail(pick(w, "GET /billing/pods", "GET /billing/network-volumes"), runpod.Fault{Status: http.StatusInternalServerError})
	w.clouds.ec2.Fail("s3:GetObject", ec2.Fault{Status: http.StatusForbidden, Code: "AccessDenied"})
}
