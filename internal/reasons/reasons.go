// Package reasons holds the one table of what each reason for the end of an attempt means:
// for the state machine, for failover, for the Pod's status and for the cost report.
package reasons

import (
	"slices"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Origin says what ended an attempt.
type Origin int

// The origins. The zero value marks a reason that the table lacks.
const (
	// Workload means that the container ended by itself, or that the provider took it away.
	Workload Origin = iota + 1
	// Withdrawn means that Nebula no longer wanted the machine.
	Withdrawn
	// FailedLaunch means that the provider gave no machine, or one that never started the container.
	FailedLaunch
	// LedgerOnly marks the outcome of a run that has no claim.
	LedgerOnly
)

// Waste is a kind of spend that bought nothing. Its value is its name in the cost report.
type Waste string

// The kinds of waste that follow from a reason.
const (
	FailedStart Waste = "failed starts"
	Crash       Waste = "crashed or lost"
	Preemption  Waste = "preempted"
)

// Meaning is all that follows from a reason.
type Meaning struct {
	Origin Origin
	// Rediscoverable means that a new manager would find this reason again, in the Pod or in the claim's
	// deletion. So the instance may be terminated before the reason is stored, which saves a write.
	Rediscoverable bool

	// Blocks is how much of the provider other Pods avoid after a launch failed for this reason.
	Blocks v1alpha1.BlockScope
	// NewRound means that the offer had no fair chance, so the Pod starts again from its best one.
	NewRound bool

	// NoCrash means that a short run which ended so does not make the Pod's owner back off.
	NoCrash bool
	// NoRestart means that the Pod fails under any restart policy.
	NoRestart bool
	// Disruption means that the Pod gets the condition DisruptionTarget, which a Job may choose to ignore.
	Disruption bool
	// ContainerOnly means that the Pod gets no reason of its own, as kubectl would show that in place of the container's.
	ContainerOnly bool

	// Waste is the report's name for a billed run that ended so. It is empty if the run was useful.
	Waste Waste
	// NoFailedStart means that the report leaves the attempt out if it was never billed.
	NoFailedStart bool
}

var meanings = map[v1alpha1.Reason]Meaning{
	v1alpha1.ReasonCompleted:       {Origin: Workload},
	v1alpha1.ReasonError:           {Origin: Workload, ContainerOnly: true, Waste: Crash},
	v1alpha1.ReasonStartError:      {Origin: Workload, ContainerOnly: true, Waste: FailedStart},
	v1alpha1.ReasonPreempted:       {Origin: Workload, NoCrash: true, Disruption: true, Waste: Preemption},
	v1alpha1.ReasonCrashLoop:       {Origin: Workload, Waste: Crash},
	v1alpha1.ReasonProviderTimeout: {Origin: Workload},
	v1alpha1.ReasonLost:            {Origin: Workload, Disruption: true, Waste: Crash},

	v1alpha1.ReasonPodDeleted:       {Origin: Withdrawn, Rediscoverable: true, NoCrash: true, ContainerOnly: true, NoFailedStart: true},
	v1alpha1.ReasonPodFinished:      {Origin: Withdrawn, Rediscoverable: true, Waste: FailedStart},
	v1alpha1.ReasonClaimDeleted:     {Origin: Withdrawn, Rediscoverable: true, NoCrash: true},
	v1alpha1.ReasonDeadlineExceeded: {Origin: Withdrawn, Rediscoverable: true},
	v1alpha1.ReasonMaxLifetime:      {Origin: Withdrawn, Rediscoverable: true, NoRestart: true},
	v1alpha1.ReasonBudgetExhausted:  {Origin: Withdrawn, NewRound: true, NoCrash: true, NoRestart: true, NoFailedStart: true},
	v1alpha1.ReasonIdleTimeout:      {Origin: Withdrawn, NoCrash: true, NoRestart: true},
	v1alpha1.ReasonSuperseded:       {Origin: Withdrawn, NewRound: true, NoFailedStart: true},

	v1alpha1.ReasonNoCapacity:       {Origin: FailedLaunch, Blocks: v1alpha1.BlockOffer},
	v1alpha1.ReasonNeverStarted:     {Origin: FailedLaunch, Blocks: v1alpha1.BlockOffer, Waste: FailedStart},
	v1alpha1.ReasonLaunchTimeout:    {Origin: FailedLaunch, Blocks: v1alpha1.BlockOffer, Waste: FailedStart},
	v1alpha1.ReasonQuotaExceeded:    {Origin: FailedLaunch, Blocks: v1alpha1.BlockOffer},
	v1alpha1.ReasonUnauthorized:     {Origin: FailedLaunch, Blocks: v1alpha1.BlockAccount},
	v1alpha1.ReasonNoBalance:        {Origin: FailedLaunch, Blocks: v1alpha1.BlockAccount},
	v1alpha1.ReasonThrottled:        {Origin: FailedLaunch},
	v1alpha1.ReasonBadWorkload:      {Origin: FailedLaunch, Waste: FailedStart},
	v1alpha1.ReasonAgentUnreachable: {Origin: FailedLaunch, Blocks: v1alpha1.BlockAgent, Waste: FailedStart},
	v1alpha1.ReasonUnfitImage:       {Origin: FailedLaunch, NewRound: true, Waste: FailedStart},
	v1alpha1.ReasonOverLimit:        {Origin: FailedLaunch},

	v1alpha1.ReasonOrphan:   {Origin: LedgerOnly},
	v1alpha1.ReasonVanished: {Origin: LedgerOnly},
}

// Of returns what a reason means.
func Of(reason v1alpha1.Reason) Meaning { return meanings[reason] }

// From returns the reasons that have an origin, by name.
func From(origin Origin) []v1alpha1.Reason {
	var found []v1alpha1.Reason
	for reason, meaning := range meanings {
		if meaning.Origin == origin {
			found = append(found, reason)
		}
	}
	slices.Sort(found)
	return found
}
