package lifecycle_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// edit changes the latest machine of a Pod.
func (w *world) edit(pod *corev1.Pod, changes ...func(*machine)) {
	latest := -1
	for i, m := range w.alpha.all() {
		if m.Pod == pod.UID {
			latest = i
		}
	}
	w.alpha.edit(latest, changes...)
}

// finish ends a Pod's run, waits until its claim is gone, and has the cloud forget it.
func (w *world) finish(pod *corev1.Pod, code int32, phase corev1.PodPhase) {
	w.edit(pod, exits(code))
	w.Ended(pod, phase)
	w.Released(pod)
	w.edit(pod, hide)
}

func (w *world) pause(paused bool) {
	w.Patch(w.pool, fmt.Sprintf(`{"metadata":{"annotations":{%q:"%t"}}}`, v1alpha1.PausedAnnotation, paused))
}

func TestARestoreOfEtcdRunsNothingTwice(t *testing.T) {
	t.Parallel()
	for name, managerStaysUp := range map[string]bool{"with a new manager": false, "under a running manager": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, atMostGPUs(8), budget(100_000, v1alpha1.Terminate))
			// These two run when the snapshot is taken, and the others wait.
			completes := w.running("completes")
			restarts := w.running("restarts", policy(corev1.RestartPolicyOnFailure))
			w.pause(true)
			w.says(w.pool, "paused")
			succeeds := w.pod("succeeds", policy(corev1.RestartPolicyOnFailure))
			fails := w.pod("fails")
			runs := w.pod("runs")
			serves := w.pod("serves", policy(corev1.RestartPolicyAlways))
			w.Waits(runs, "PoolPaused")
			snapshot, err := w.SnapshotEtcd(w.Ctx())
			w.OK(err)

			w.pause(false)
			for _, pod := range []*corev1.Pod{succeeds, fails, runs, serves} {
				w.Ready(pod)
			}
			w.finish(completes, 0, corev1.PodSucceeded)
			w.finish(succeeds, 0, corev1.PodSucceeded)
			w.finish(fails, 3, corev1.PodFailed)
			w.edit(restarts, exits(1))
			w.Await(restarts, "to restart", func() bool { return check.Restarts(restarts) == 1 })
			w.edit(serves, exits(1))
			w.Await(serves, "to restart", func() bool { return check.Restarts(serves) == 1 })
			machines := w.alpha.states()

			if !managerStaysUp {
				w.manager.Kill()
			}
			// The sweep would take these two, if it came first.
			w.edit(runs, aged)
			w.edit(restarts, aged)
			w.OK(w.RestoreEtcd(w.Ctx(), snapshot))
			if !managerStaysUp {
				w.restart()
			}

			w.Ended(completes, corev1.PodSucceeded)
			w.Ended(succeeds, corev1.PodSucceeded)
			check.Equal(w.T, "the exit code", w.Ended(fails, corev1.PodFailed).ExitCode, 3)
			w.Ready(runs)
			w.Event(runs, "Adopted")
			w.Await(restarts, "to restart", func() bool { return check.Restarts(restarts) == 1 })
			w.Ready(restarts)
			w.Ready(serves)
			check.Equal(w.T, "the restarts that the snapshot lacks", check.Restarts(serves), 1)
			w.AwaitMetric(w.manager, "nebula_nodepool_burn_rate_usd_per_hour", 2700)
			w.awaitCalls(w.alpha, list, 20)
			w.has(w.alpha, machines...)
			w.finish(runs, 0, corev1.PodSucceeded)
			// The audit orders a Pod's machines by their true ages.
			w.edit(restarts, func(m *machine) { m.CreatedAt = m.StartedAt })
		})
	}
}

func TestARunThatOnlyTheCloudKnowsOfAfterARestoreIsBookedAndNotRepeated(t *testing.T) {
	w := newWorld(t)
	w.pause(true)
	w.says(w.pool, "paused")
	kept := w.pod("kept")
	w.Waits(kept, "PoolPaused")
	snapshot, err := w.SnapshotEtcd(w.Ctx())
	w.OK(err)

	w.pause(false)
	lost := w.running("lost")
	w.Ready(kept)
	w.manager.Kill()
	check.Equal(w.T, "the runs that were booked in time", len(w.runs()), 0)
	w.edit(kept, exits(0))
	w.edit(lost, exits(0))

	w.restoreWithNewManager(snapshot)
	w.Ended(kept, corev1.PodSucceeded)
	w.Until("both runs to be booked", w.checkAllEnded)
	w.has(w.alpha, ended, ended)
}

func TestAResultThatTheCloudHasDroppedOutlastsACrashAndARestore(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train", policy(corev1.RestartPolicyOnFailure))
	snapshot, err := w.SnapshotEtcd(w.Ctx())
	w.OK(err)

	dead, died := w.barrier()
	w.alpha.on(terminate, func(_ call, next func() reply) reply {
		<-dead
		return next()
	})
	w.edit(pod, func(m *machine) {
		m.State = providers.Exited
		m.Cause = providers.CauseExit
		m.ExitCode = new(int32(0))
	})
	w.awaitTotal(w.alpha, terminate, 1)
	w.manager.Kill()
	died()
	w.awaitStates(w.alpha, ended)
	w.edit(pod, hide)

	w.restoreWithNewManager(snapshot)
	w.Ended(pod, corev1.PodSucceeded)
	w.has(w.alpha, ended)
}

func TestAnAttemptThatARestoreTakesBackUnderItsManagerIsNotLaunchedAgain(t *testing.T) {
	w := newWorld(t, failover(time.Hour, time.Minute), func(w *world) {
		w.pool.Spec.Providers = w.pool.Spec.Providers[:1]
		w.accrueEvery = time.Second
	})
	w.alpha.on(launch, refuse(providers.Throttled))
	pod := w.pod("train")
	w.says(w.Claim(pod), "not today")
	snapshot, err := w.SnapshotEtcd(w.Ctx())
	w.OK(err)

	// The Pod keeps this claim while it waits, so the manager never sees it go.
	w.alpha.on(launch, refuse(providers.NoCapacity))
	w.Until("the refusal to be booked", func() error { return check.Want(len(w.runs()) == 1, w.runs()) })
	refused := w.Claim(pod)
	launches := len(w.alpha.received(launch))
	w.OK(w.RestoreEtcd(w.Ctx(), snapshot))

	w.says(refused, "this result is from the ledger")
	check.Equal(w.T, "the launches", len(w.alpha.received(launch)), launches)
}

// setPodVerbs changes what the manager may do with Pods, and returns what it could do before.
func (w *world) setPodVerbs(verbs []string) []string {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "nebula-manager"}}
	w.OK(w.Refresh(role))
	at := slices.IndexFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "pods") })
	before := role.Rules[at].Verbs
	role.Rules[at].Verbs = verbs
	w.OK(w.Client.Update(w.Ctx(), role))
	return before
}

// After a restore each watch lists again in its own time. Here the snapshot's RBAC keeps that of Pods from doing so.
func TestTheSweepSparesAMachineWhileTheCacheOfPodsHasMissedARestore(t *testing.T) {
	w := newWorld(t)
	w.pause(true)
	w.says(w.pool, "paused")
	pod := w.pod("train")
	w.Waits(pod, "PoolPaused")
	shipped := w.setPodVerbs([]string{"get", "patch", "delete"})
	w.Cleanup(func() { w.setPodVerbs(shipped) })
	snapshot, err := w.SnapshotEtcd(w.Ctx())
	w.OK(err)
	w.setPodVerbs(shipped)

	w.pause(false)
	w.Ready(pod)
	w.edit(pod, aged)
	w.OK(w.RestoreEtcd(w.Ctx(), snapshot))
	w.Until("the manager to miss the claim, and book its run", func() error {
		runs := w.runs()
		return check.Want(len(runs) > 0, runs)
	})
	w.awaitCalls(w.alpha, list, 20)
	w.has(w.alpha, running)

	w.setPodVerbs(shipped)
	w.restart()
	w.Ready(pod)
	w.Event(pod, "Adopted")
	w.has(w.alpha, running)
}

func TestAPodThatARestoreBringsBackIsNotTakenForDeleted(t *testing.T) {
	w := newWorld(t)
	pod := w.running("serve", policy(corev1.RestartPolicyAlways))
	shipped := w.setPodVerbs([]string{"get", "patch", "delete"})
	w.Cleanup(func() { w.setPodVerbs(shipped) })
	snapshot, err := w.SnapshotEtcd(w.Ctx())
	w.OK(err)
	w.setPodVerbs(shipped)

	w.Delete(pod)
	w.Released(pod)
	// A manager that has seen the claim go asks the ledger about it again, and there the Pod was deleted.
	w.awaitCalls(w.alpha, list, 5)
	w.OK(w.RestoreEtcd(w.Ctx(), snapshot))

	w.Await(pod, "to restart", func() bool { return check.Restarts(pod) == 1 })
	w.Ready(pod)
}

func TestAWaitingPodIsNotLaunchedBeforeTheFirstList(t *testing.T) {
	w := newWorld(t, func(w *world) { w.alpha.capabilities.CallTimeout = time.Minute })
	w.pause(true)
	w.says(w.pool, "paused")
	pod := w.pod("train")
	w.Waits(pod, "PoolPaused")
	w.manager.Kill()
	w.pause(false)
	w.stray(func(m *machine) {
		m.Pod = pod.UID
		m.Workload = providers.Workload{CapacityType: v1alpha1.OnDemand, Shape: catalog.Shape{Accelerator: catalog.Accelerator{Type: "H100", Count: 1}}}
	})

	w.alpha.on(list, fail)
	w.restart()
	w.awaitCalls(w.alpha, list, 10)
	w.has(w.beta)
	w.alpha.on(list, nil)
	w.readyOn(pod, w.alpha)
	w.has(w.alpha, running)
}

func TestAPodThatMayHaveFinishedWaitsForALedgerThatCannotBeRead(t *testing.T) {
	w := newWorld(t)
	w.pause(true)
	w.says(w.pool, "paused")
	job := w.pod("job")
	service := w.pod("service", policy(corev1.RestartPolicyAlways))
	w.Waits(job, "PoolPaused")
	w.Until("the Pod to be older than the next manager", func() error {
		return check.Want(time.Since(job.CreationTimestamp.Time) > time.Second, "too soon")
	})
	w.manager.Interrupt()
	w.pause(false)
	file := filepath.Join(w.dataDir, "ledger.db")
	w.OK(os.Rename(file, file+".away"))
	w.OK(os.Mkdir(file, 0o700))
	w.restart()
	w.Ready(service)
	w.running("new")
	w.Waits(job, "only the ledger can tell")

	w.manager.Kill()
	w.OK(os.Remove(file))
	w.OK(os.Rename(file+".away", file))
	w.restart()
	w.Ready(job)
}
