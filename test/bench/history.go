package main

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const (
	longestRun   = 4 * time.Hour
	runsPerBatch = 50_000
)

// lastDays returns a time in which runs can start that have all ended by now.
func lastDays(days int) accrual.Span {
	end := time.Now().Add(-longestRun)
	return accrual.Span{From: end.AddDate(0, 0, -days), To: end}
}

// writeHistory creates a ledger whose runs start evenly over a span, and have all ended.
func writeHistory(ctx context.Context, dataDir string, runs, teams int, span accrual.Span) error {
	ledger, err := accrual.Create(ctx, dataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()

	now := time.Now()
	spacing := span.Length() / time.Duration(runs)

	var batch []v1alpha1.NodeClaim
	for n := range runs {
		batch = append(batch, pastClaim(n, teamName(n%teams), span.From.Add(spacing*time.Duration(n))))
		if len(batch) < runsPerBatch && n < runs-1 {
			continue
		}
		if _, err := ledger.Book(ctx, now, batch...); err != nil {
			return err
		}
		batch = batch[:0]
	}
	return nil
}

// pastClaim returns the claim of the nth run. Its owner, size and length vary with n.
func pastClaim(n int, team string, start time.Time) v1alpha1.NodeClaim {
	gpus := 1 << (n % 4)
	length := min(longestRun*time.Duration(1+n%97)/97, time.Since(start))

	return v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: uuid.NewUUID()},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef: v1alpha1.PodRef{
				Namespace: fmt.Sprint("namespace-", n%50),
				Name:      fmt.Sprint("pod-", n),
				UID:       types.UID(fmt.Sprint(n)),
			},
			Workload:        fmt.Sprint("Job/job-", n/10),
			PoolRef:         openPool,
			Provider:        "fake",
			CapacityType:    v1alpha1.OnDemand,
			Accelerator:     fmt.Sprint("H100:", gpus),
			PriceUSDPerHour: fmt.Sprint(4 * gpus),
			CostLabels:      map[string]string{"team": team},
		},
		Status: v1alpha1.NodeClaimStatus{
			Phase:      v1alpha1.Terminated,
			Reason:     v1alpha1.ReasonCompleted,
			InstanceID: fmt.Sprint("fake-", n),
			StartedAt:  &metav1.MicroTime{Time: start},
			EndedAt:    &metav1.MicroTime{Time: start.Add(length)},
		},
	}
}

func teamName(n int) string { return fmt.Sprint("team-", n) }
