package accrual

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/reasons"
)

// RunOfClaim returns the run that is booked under a claim's key, or the zero Run.
func (l *Ledger) RunOfClaim(ctx context.Context, key types.UID) (Run, error) {
	runs, err := l.runsWhere(ctx, "claim_uid = ? AND kind = 'machine' AND orphan = ''", key)
	if len(runs) == 0 {
		return Run{}, err
	}
	return runs[0], err
}

// RunsOfPod returns the attempts that are booked for a Pod, oldest first.
func (l *Ledger) RunsOfPod(ctx context.Context, pod types.UID) ([]Run, error) {
	return l.runsWhere(ctx, "pod_uid = ? AND kind = 'machine' AND orphan = '' ORDER BY started_at, id", pod)
}

func (l *Ledger) runsWhere(ctx context.Context, where string, arguments ...any) ([]Run, error) {
	var runs []Run
	collect := func(run Run) { runs = append(runs, run) }
	err := l.Read(ctx, func(v View) error {
		statement, err := v.prepare(selectRuns("runs", where))
		if err != nil {
			return err
		}
		defer statement.Close()

		rows, err := statement.QueryContext(ctx, arguments...)
		if err != nil {
			return err
		}
		return scanAll(rows, runScanner(collect))
	})
	return runs, err
}

// Result returns how the run ended. It is empty if the run is open, or if its claim vanished before it had ended.
func (r Run) Result() v1alpha1.Reason {
	if !r.final() {
		return ""
	}
	return r.Outcome
}

// WorkloadState says how far the Pod's container is known to have got in the run. Where the run
// does not record that, its outcome decides.
func (r Run) WorkloadState() v1alpha1.WorkloadState {
	failedLaunch := reasons.Of(r.Outcome).Origin == reasons.FailedLaunch
	switch {
	case r.final() && r.workloadState != "":
		return r.workloadState
	case !r.Started || !r.final() || failedLaunch:
		return v1alpha1.WorkloadNotStarted
	case r.Outcome == v1alpha1.ReasonLost:
		return v1alpha1.WorkloadStartSent
	default:
		return v1alpha1.WorkloadFinished
	}
}
