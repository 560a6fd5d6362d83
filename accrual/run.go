package accrual

import (
	"cmp"
	"errors"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// Run is what the ledger keeps of one NodeClaim, of one orphan, or of one booking of a volume.
type Run struct {
	Kind  Kind
	Claim types.UID
	// Orphan means that the instance kept running, or ran again, with no claim to answer for it.
	Orphan   bool
	Pod      v1alpha1.PodRef
	Workload string
	Labels   map[string]string
	// NamespaceLabels are the cost labels that the namespace had. Only budgets go by them.
	NamespaceLabels map[string]string
	Pool            string
	Revision        string

	Provider     string
	Region       string
	CapacityType v1alpha1.CapacityType
	// Shape is what the Pod asked for. AcceleratorID and MachineGPUs say what was bought for it, if that is known.
	Shape         catalog.Shape
	AcceleratorID string
	MachineGPUs   int
	InstanceID    string
	// SharedApp marks a run from before each install had a Modal App, and so a bill, of its own.
	SharedApp bool
	// GPUTypes has all that the Pod would have taken, with commas, if there were several. The shape has the one that was bought.
	GPUTypes string
	// Pin is zero unless the machine mounted a volume that outlives its Pod.
	Pin Pin

	// GPUTime is zero unless the agent has sampled the machine's GPUs.
	GPUTime GPUTime

	// Volume is zero for a machine.
	Volume Volume

	Billing
	// Disk and Address are parts of Rate. The rest is the machine's.
	Disk    catalog.Extra
	Address catalog.Extra
	// ListRate is set if Rate was negotiated.
	ListRate    catalog.Rate
	PriceSource string
	PriceDate   string

	// Started is false for an attempt that got no machine. Such a run has no length.
	Started bool
	// Latest is set if the end is unknown. Through is then the last time that the
	// instance was seen, and Latest the first time that it was seen to be gone.
	Latest time.Time
	// IdleFrom is set if the machine outlasted its use.
	IdleFrom time.Time
	// Outcome is empty until the run has ended.
	Outcome v1alpha1.Reason
	// ExitCode may come sooner, once the workload has ended by itself.
	ExitCode *int32
	// workloadState is set once the run has ended, if its claim has one.
	workloadState v1alpha1.WorkloadState

	// id is the number of the run's row. It is set only on a run that was read from the ledger.
	id int64
	// gpuHistory has the run's earlier sums, oldest first. Only Charges reads it.
	gpuHistory []GPUTime
}

// RunOf returns a claim's run: all of it if it has ended, and else the part up to now. The
// run of a claim that still waits for capacity has neither started nor ended.
func RunOf(claim *v1alpha1.NodeClaim, now time.Time) (Run, error) {
	spec := &claim.Spec
	status := &claim.Status
	shape, shapeErr := catalog.ShapeOf(claim.Spec)
	quoted, quotedErr := catalog.QuotedPrice(spec)
	booked, bookedErr := catalog.BookedPrice(spec, status)
	listRate, listRateErr := catalog.ParseRate(spec.ListPriceUSDPerHour)
	excess, excessErr := catalog.ParseRate(status.ExcessUSDPerHour)

	run := Run{
		Kind:            MachineKind,
		Claim:           claim.Key(),
		Pod:             spec.PodRef,
		Workload:        spec.Workload,
		Labels:          maps.Clone(spec.CostLabels),
		NamespaceLabels: maps.Clone(spec.NamespaceLabels),
		Pool:            spec.PoolRef,
		Revision:        spec.Revision,
		Provider:        spec.Provider,
		Region:          spec.Region,
		CapacityType:    spec.CapacityType,
		Shape:           shape,
		AcceleratorID:   spec.AcceleratorID,
		MachineGPUs:     catalog.GPUsOf(spec),
		InstanceID:      status.InstanceID,
		GPUTypes:        strings.Join(spec.AcceleratorTypes, ","),
		Pin:             pinOf(claim),
		GPUTime:         GPUTimeOf(status.GPUTime),
		ListRate:        listRate,
		PriceSource:     spec.PriceSource,
		PriceDate:       spec.PriceDate,
		Started:         status.StartedAt != nil || status.EndEstimated,
		IdleFrom:        idleFrom(status),
	}
	run.setTimes(claim, now)
	run.SetPrice(quoted)
	run.reprice(booked, excess)

	if status.Phase == v1alpha1.Terminated {
		run.Outcome = cmp.Or(status.Reason, v1alpha1.ReasonLost)
		run.ExitCode = status.ExitCode
		run.workloadState = status.Workload.State
	}
	if status.Reason == v1alpha1.ReasonCompleted || status.Reason == v1alpha1.ReasonError {
		// The workload has ended by itself, though its machine may not have.
		run.ExitCode = status.ExitCode
	}
	return run, errors.Join(shapeErr, quotedErr, bookedErr, listRateErr, excessErr)
}

// setTimes fills in Start, Through, Minimum and Latest.
func (r *Run) setTimes(claim *v1alpha1.NodeClaim, now time.Time) {
	status := &claim.Status
	minimum := time.Duration(claim.Spec.MinimumSeconds) * time.Second

	if status.StartedAt == nil {
		r.Start = claim.CreationTimestamp.Time
		r.Through = r.Start
		if status.EndedAt != nil && status.EndEstimated {
			// The instance was never seen. It may have cost nothing, but if it ran it cost at least the minimum.
			r.Latest = later(later(r.Start, status.EndedAt.Time), r.Start.Add(minimum))
		}
		return
	}

	r.Start = status.StartedAt.Time
	r.Minimum = minimum
	switch {
	case status.EndedAt == nil:
		r.Through = now
	case !status.EndEstimated:
		r.Through = status.EndedAt.Time
	default:
		// The end is unknown, so the run is billed only for as long as it was seen.
		r.Latest = later(r.Start, status.EndedAt.Time)
		r.Through = r.Start
		if status.LastSeenAt != nil {
			r.Through = earlier(status.LastSeenAt.Time, r.Latest)
		}
	}
	r.Through = later(r.Start, r.Through)
}

// idleFrom returns when the container finished or the machine was due to end, whichever
// came first. It returns the zero time if neither has happened.
func idleFrom(status *v1alpha1.NodeClaimStatus) time.Time {
	switch {
	case status.FinishedAt != nil && status.DueAt != nil:
		return earlier(status.FinishedAt.Time, status.DueAt.Time)
	case status.FinishedAt != nil:
		return status.FinishedAt.Time
	case status.DueAt != nil:
		return status.DueAt.Time
	default:
		return time.Time{}
	}
}

// GPUs is how many the run has paid for.
func (r Run) GPUs() int {
	return max(r.MachineGPUs, r.Shape.Accelerator.Count)
}

// Stale reports whether the run was launched at a list price that was too old to trust. No refresh renews a volume's.
func (r Run) Stale() bool {
	date, _ := time.Parse(time.DateOnly, r.PriceDate)
	return catalog.Part{Updated: date, Extra: r.IsVolume()}.Stale(r.Start)
}

func (r Run) ended() bool {
	return r.Outcome != ""
}

// final reports whether the run can no longer change. A Vanished run still can, if its claim turns up.
func (r Run) final() bool {
	return r.ended() && r.Outcome != v1alpha1.ReasonVanished
}
