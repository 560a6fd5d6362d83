package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// The runs in this file are made up, to give the demo's reports something to show.
// Each run says so in its namespace, and in the source of its price.
const (
	sampleNamespace = "sample"
	sampleSource    = "made-up sample history"
)

const (
	hour = time.Hour
	day  = 24 * hour
	week = 7 * day

	// notebookStart is the time from the second Monday to the start of the notebook's run.
	notebookStart = 3*day + 9*hour
)

// sampleWorkload is what all the made-up runs of one workload have in common.
type sampleWorkload struct {
	name         string
	team         string
	pool         string
	accelerator  string
	capacityType v1alpha1.CapacityType
	// rate is in dollars an hour. It is empty if the workload is unpriced.
	rate string
	// idlePercent of the GPUs' time was idle. It is 0 if the workload was not sampled. Some of the GPUs may be untouched all the time.
	idlePercent int64
	untouched   int32
}

var (
	nightlyTraining = sampleWorkload{
		name:         "CronJob/nightly-train",
		team:         "vision",
		pool:         "training",
		accelerator:  "H100:8",
		capacityType: v1alpha1.OnDemand,
		rate:         "31.2",
		idlePercent:  9,
	}
	largeModel = sampleWorkload{
		name:         "Job/large-model",
		team:         "language",
		pool:         "training",
		accelerator:  "H100:8",
		capacityType: v1alpha1.OnDemand,
		rate:         "31.2",
		idlePercent:  4,
	}
	parameterSweep = sampleWorkload{
		name:         "Job/sweep",
		team:         "speech",
		pool:         "training",
		accelerator:  "A100-80GB:4",
		capacityType: v1alpha1.Spot,
		rate:         "5",
	}
	transcription = sampleWorkload{
		name:         "Deployment/transcribe",
		team:         "speech",
		pool:         "serving",
		accelerator:  "A100-80GB:2",
		capacityType: v1alpha1.OnDemand,
		rate:         "5",
		idlePercent:  68,
		untouched:    1,
	}
	// notebook belongs to no team.
	notebook = sampleWorkload{
		name:         "Pod/notebook",
		pool:         "serving",
		accelerator:  "L4:1",
		capacityType: v1alpha1.OnDemand,
		rate:         "0.8",
		idlePercent:  91,
	}
	unpricedTrial = sampleWorkload{
		name:         "Job/try-b200",
		team:         "language",
		pool:         "training",
		accelerator:  "B200:1",
		capacityType: v1alpha1.OnDemand,
	}
)

// id serves as the UID of a run's claim, the name and the UID of its Pod, and the id of its instance.
func (w sampleWorkload) id(start time.Time) string {
	return fmt.Sprintf("sample-%s-%d", w.team, start.Unix())
}

// run returns the claim of one run that has ended.
func (w sampleWorkload) run(start time.Time, length time.Duration, outcome v1alpha1.Reason) v1alpha1.NodeClaim {
	id := w.id(start)
	return v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(id), CreationTimestamp: metav1.NewTime(start)},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef:          v1alpha1.PodRef{Namespace: sampleNamespace, Name: id, UID: types.UID(id)},
			Workload:        w.name,
			PoolRef:         w.pool,
			Provider:        "local",
			CapacityType:    w.capacityType,
			Accelerator:     w.accelerator,
			PriceUSDPerHour: w.rate,
			PriceSource:     sampleSource,
			CostLabels:      map[string]string{"team": w.team},
		},
		Status: v1alpha1.NodeClaimStatus{
			Phase:      v1alpha1.Terminated,
			Reason:     outcome,
			InstanceID: id,
			StartedAt:  &metav1.MicroTime{Time: start},
			EndedAt:    &metav1.MicroTime{Time: start.Add(length)},
			GPUTime:    w.gpuTime(start, length),
		},
	}
}

// gpuTime is what an agent would have seen of a run.
func (w sampleWorkload) gpuTime(start time.Time, length time.Duration) *v1alpha1.GPUTime {
	if w.idlePercent == 0 || length == 0 {
		return nil
	}
	all := length.Milliseconds() * int64(catalog.GPUsOf(&v1alpha1.NodeClaimSpec{Accelerator: w.accelerator}))
	idle := all * w.idlePercent / 100
	return &v1alpha1.GPUTime{SampledAt: metav1.NewMicroTime(start.Add(length)), IdleMillis: idle, BusyMillis: all - idle, Untouched: w.untouched}
}

// sampleHistory returns two weeks of runs. The second week has the waste and the doubts that a report can show.
func sampleHistory(firstMonday time.Time) []v1alpha1.NodeClaim {
	secondMonday := firstMonday.Add(week)

	refused := largeModel.run(secondMonday.Add(2*day+9*hour), 0, v1alpha1.ReasonNoCapacity)
	refused.Status.StartedAt = nil
	refused.Status.InstanceID = ""
	secondTry := largeModel.run(secondMonday.Add(2*day+11*hour), 23*hour, v1alpha1.ReasonCompleted)
	secondTry.Spec.PodRef = refused.Spec.PodRef

	slowTeardown := largeModel.run(secondMonday.Add(3*day+12*hour), 22*hour, v1alpha1.ReasonCompleted)
	slowTeardown.Status.FinishedAt = &metav1.MicroTime{Time: slowTeardown.Status.EndedAt.Add(-25 * time.Minute)}

	unknownEnd := parameterSweep.run(secondMonday.Add(21*hour), 14*hour, v1alpha1.ReasonLost)
	unknownEnd.Status.EndEstimated = true
	unknownEnd.Status.LastSeenAt = &metav1.MicroTime{Time: unknownEnd.Status.EndedAt.Add(-2 * hour)}

	stalePrice := notebook.run(secondMonday.Add(notebookStart), 8*hour, v1alpha1.ReasonClaimDeleted)
	stalePrice.Spec.PriceDate = firstMonday.AddDate(0, -5, 0).Format(time.DateOnly)

	claims := []v1alpha1.NodeClaim{
		transcription.run(firstMonday, 2*week, v1alpha1.ReasonPodDeleted),
		parameterSweep.run(firstMonday.Add(2*day+9*hour), 60*hour, v1alpha1.ReasonCompleted),
		largeModel.run(secondMonday.Add(day+10*hour), 9*hour, v1alpha1.ReasonError),
		refused,
		largeModel.run(secondMonday.Add(2*day+10*hour), 12*time.Minute, v1alpha1.ReasonStartError),
		secondTry,
		slowTeardown,
		unpricedTrial.run(secondMonday.Add(4*day+15*hour), hour, v1alpha1.ReasonCompleted),
		parameterSweep.run(secondMonday.Add(9*hour), 11*hour, v1alpha1.ReasonPreempted),
		unknownEnd,
		stalePrice,
	}
	for night := range 14 {
		start := firstMonday.Add(time.Duration(night)*day + hour)
		length := time.Duration(6+night%3) * hour
		claims = append(claims, nightlyTraining.run(start, length, v1alpha1.ReasonCompleted))
	}
	return claims
}

// sampleOrphan is the notebook's instance, which kept running after its claim was deleted.
func sampleOrphan(secondMonday time.Time) accrual.Run {
	start := secondMonday.Add(notebookStart)
	id := notebook.id(start)
	return accrual.Run{
		Claim:      types.UID(id),
		Provider:   "local",
		InstanceID: id,
		Outcome:    v1alpha1.ReasonOrphan,
		Billing:    accrual.Billing{Start: start, Through: start.Add(14 * hour)},
	}
}

// sampleLateRun is a run of the first week that the ledger learns of only after the week is closed.
func sampleLateRun(firstMonday time.Time) []v1alpha1.NodeClaim {
	return []v1alpha1.NodeClaim{
		parameterSweep.run(firstMonday.Add(6*day+20*hour), 3*hour, v1alpha1.ReasonCompleted),
	}
}

func lastWeek() accrual.Period {
	return accrual.PeriodAt(v1alpha1.Weekly, time.Now().UTC()).Previous()
}

// bookSamples books made-up claims and the sample orphan. Booking the orphan a second time changes nothing.
func (s *story) bookSamples(ctx context.Context, claims []v1alpha1.NodeClaim) (err error) {
	ledger, err := accrual.Create(ctx, s.DataDir())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ledger.Close()) }()

	if _, err := ledger.Book(ctx, time.Now(), claims...); err != nil {
		return err
	}
	return ledger.BookOrphan(ctx, sampleOrphan(lastWeek().From))
}
