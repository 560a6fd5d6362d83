package placement

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// ledgerTimeout bounds how long a slow ledger can hold up a launch.
const ledgerTimeout = 2 * time.Second

// lostRun is a run of a waiting Pod that the cluster does not know of, as after a restore of etcd.
// One that only a provider knows has no more than its place and its ids.
type lostRun struct {
	accrual.Run
	// restartCount is the number of the Pod's earlier runs that the ledger has.
	restartCount int32
}

// findLostRun returns the zero value if there is none.
//
// Every Pod is looked up before every attempt. That costs one indexed read, and needs no sign that a restore has happened.
func (c *Controller) findLostRun(ctx context.Context, pod *corev1.Pod, claims lifecycle.Claims) (lostRun, error) {
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	booked, err := c.Ledger.RunsOfPod(ctx, pod.UID)
	if err != nil && c.mayHaveFinished(pod) {
		return lostRun{}, pendingf(v1alpha1.LedgerUnavailableReason, "only the ledger can tell whether the Pod has run already: %v", err)
	}

	var newest accrual.Run
	for _, run := range c.withListed(pod, booked) {
		switch {
		case isKnown(run, pod, claims):
		case run.Outcome == "":
			return lostRun{Run: run, restartCount: runsBefore(run, booked)}, nil
		case givesResult(run, pod) && run.Start.After(newest.Start):
			newest = run
		}
	}
	return lostRun{Run: newest, restartCount: runsBefore(newest, booked)}, nil
}

// mayHaveFinished reports whether the Pod may have a result that this process has not seen it get, and that no list shows any more.
func (c *Controller) mayHaveFinished(pod *corev1.Pod) bool {
	if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return false
	}
	// A Pod's time is in whole seconds.
	return pod.CreationTimestamp.Add(time.Second).Before(c.ManagerStarted) || c.Pods.Rewound(pod)
}

func runsBefore(run accrual.Run, booked []accrual.Run) int32 {
	var count int32
	for _, other := range booked {
		if other.Start.Before(run.Start) && other.WorkloadState() == v1alpha1.WorkloadFinished {
			count++
		}
	}
	return count
}

// isKnown reports whether the cluster has a run, or has moved past it.
func isKnown(run accrual.Run, pod *corev1.Pod, claims lifecycle.Claims) bool {
	if claims.Has(run.Claim) || lifecycle.Shows(pod, run.Provider, run.InstanceID) {
		return true
	}
	if current := claims.Current(pod); current != nil && current.Status.StartedAt != nil {
		return run.Start.Before(current.Status.StartedAt.Time)
	}
	last := lifecycle.LastResult(pod)
	return last != nil && run.Start.Before(last.StartedAt.Time)
}

// givesResult reports whether a run that is over may decide that the Pod must not run again.
func givesResult(run accrual.Run, pod *corev1.Pod) bool {
	if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return false
	}
	return run.Outcome == v1alpha1.ReasonVanished || run.WorkloadState() != v1alpha1.WorkloadNotStarted
}

// withListed adds what the providers' lists know of the Pod to its booked runs. An instance that only a list has, and
// that has ended, gets the outcome Vanished: as in the ledger, that stands for an end whose result is yet to be learnt.
func (c *Controller) withListed(pod *corev1.Pod, booked []accrual.Run) []accrual.Run {
	runs := slices.Clone(booked)
	for provider, poller := range c.Pollers {
		for _, instance := range poller.OfPod(pod.UID) {
			ended := instance.State == providers.Ended
			at := slices.IndexFunc(booked, func(run accrual.Run) bool { return run.Claim == instance.Claim })
			if at >= 0 && !ended && runs[at].Outcome == v1alpha1.ReasonVanished {
				// The ledger gave up on a machine that still runs.
				runs[at].Outcome = ""
			}
			if at >= 0 {
				continue
			}

			run := accrual.Run{Claim: instance.Claim, Provider: provider, Region: instance.Region, InstanceID: instance.ID}
			run.AcceleratorID = instance.AcceleratorID
			run.Start = cmp.Or(instance.StartedAt, instance.CreatedAt)
			if ended {
				run.Outcome = v1alpha1.ReasonVanished
			}
			runs = append(runs, run)
		}
	}
	return runs
}

// unlisted returns the providers at which an earlier manager may have launched the Pod, and that have yet to answer a list.
// One that is down counts for one settle window. After that, the ledger alone has to do.
func (c *Controller) unlisted(pod *corev1.Pod) []string {
	if pod.CreationTimestamp.After(c.ManagerStarted) {
		return nil
	}
	var names []string
	for name, poller := range c.Pollers {
		if !poller.Listed() && c.Clock.Since(c.ManagerStarted) < c.Providers[name].Capabilities().Settle() {
			names = append(names, name)
		}
	}
	return names
}

// listRecheck is the time until the next look at the lists. It grows, as a list that is late is likely to stay so.
func (c *Controller) listRecheck() time.Duration {
	const least = 50 * time.Millisecond
	return min(max(c.Clock.Since(c.ManagerStarted), least), c.Recheck)
}
