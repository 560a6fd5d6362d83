package machine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// record copies what was reported into the status. Neither track moves back, as a list can be older than a Get.
func (t *transition) record(record Record) {
	instance := record.Instance
	wasStarting := t.status.StartedAt != nil && !Ran(t.status)
	t.recordMachine(instance)
	t.recordDoubt(instance)
	if t.hasAgent() {
		t.takeReport()
		t.takeReboot()
		t.takeCause(instance)
		instance = t.agentless(instance)
	} else {
		t.recordWorkload(record)
		t.recordWorkloadStart(instance, wasStarting)
	}

	machineOver := instance.State == providers.Exited || instance.State == providers.Ended
	if machineOver || record.Workload.State == v1alpha1.WorkloadFinished {
		t.recordResult(instance)
	}
	if instance.State == providers.Ended {
		t.recordExcess(record.Excess)
		t.recordEnd(instance)
	}
}

func (t *transition) recordMachine(instance providers.Instance) {
	status := &t.status
	status.InstanceID = instance.ID
	// The credentials may have changed between the storing of the account and the launch.
	status.Account = cmp.Or(instance.Account, status.Account)
	status.Endpoint = cmp.Or(instance.Endpoint, status.Endpoint)
	status.Launch.RetryAt = nil
	status.Launch.Refusal = ""
	status.Launch.Message = ""

	if status.StartedAt == nil {
		t.recordBilling(instance)
	}
	if status.State != v1alpha1.StateStopping {
		status.State = t.foundState()
	}
}

// recordBilling sets the price and the start. It is called only until billing has begun.
func (t *transition) recordBilling(instance providers.Instance) {
	status := &t.status
	t.recordPrice(instance)
	switch {
	case !instance.StartedAt.IsZero():
		status.StartedAt = Stamp(instance.StartedAt)
	case instance.Ran:
		// The provider has kept no times. The earliest possible start makes the bounds of the cost hold.
		status.StartedAt = Stamp(t.facts.CreatedAt)
		if began := cmp.Or(instance.ContainerStartedAt, instance.FinishedAt); t.facts.Spec.AdoptedFrom != "" && !began.IsZero() {
			// This claim is younger than its run.
			status.StartedAt = Stamp(began)
		}
	case instance.State == providers.Running:
		status.StartedAt = Stamp(t.now)
	default:
		return
	}
	status.CostLabels = t.facts.Spec.CostLabels
}

// recordDoubt notes that the machine was found turned off, or may have been billed unseen.
// The note stays, as the later deletion of such a machine is not the end of its bill.
func (t *transition) recordDoubt(instance providers.Instance) {
	// The claim saw the start that the provider is unsure of.
	answered := instance.StartedAt.IsZero() && t.status.StartedAt != nil
	if instance.Unsure && !answered {
		t.status.EndEstimated = true
	}
}

var workloadOrder = []v1alpha1.WorkloadState{
	v1alpha1.WorkloadNotStarted,
	v1alpha1.WorkloadStartSent,
	v1alpha1.WorkloadStarted,
	v1alpha1.WorkloadFinished,
}

func isAhead(state, other v1alpha1.WorkloadState) bool {
	return slices.Index(workloadOrder, state) > slices.Index(workloadOrder, other)
}

func (t *transition) recordWorkload(record Record) {
	status := &t.status
	if status.ReadyAt == nil && !record.Instance.ReadyAt.IsZero() {
		status.ReadyAt = Stamp(record.Instance.ReadyAt)
	}

	reported := record.Workload
	if isAhead(status.Workload.State, reported.State) {
		return
	}
	status.Workload.State = reported.State
	if len(reported.Containers) > 0 {
		status.Workload.Containers = slices.Clone(reported.Containers)
	}
}

// recordWorkloadStart notes a start that came later than the machine's.
func (t *transition) recordWorkloadStart(instance providers.Instance, wasStarting bool) {
	workload := &t.status.Workload
	switch {
	case workload.StartedAt != nil || !Ran(t.status):
	case !instance.ContainerStartedAt.IsZero():
		// The container's time may come from another clock than the machine's.
		workload.StartedAt = Stamp(latest(instance.ContainerStartedAt, timeOf(t.status.StartedAt)))
	case wasStarting && instance.State == providers.Running:
		workload.StartedAt = Stamp(t.now)
	}
}

// finishWorkload notes that a workload runs no more. One that never started stays NotStarted.
func (t *transition) finishWorkload() {
	if !Ran(t.status) {
		return
	}
	workload := &t.status.Workload
	workload.State = v1alpha1.WorkloadFinished
	for i := range workload.Containers {
		// Under the agent, a container may never have had its turn.
		if container := &workload.Containers[i]; !t.hasAgent() || container.State == v1alpha1.ContainerRunning {
			endContainer(container)
		}
	}
}

func endContainer(container *v1alpha1.ContainerStatus) {
	container.State = v1alpha1.ContainerTerminated
	container.Started = false
	container.Ready = false
}

func (t *transition) recordResult(instance providers.Instance) {
	if t.status.FinishedAt != nil {
		// To end a machine whose container has exited must not replace the container's result.
		return
	}
	reason, message := t.outcome(instance)
	t.finish(reason, message, instance.ExitCode, cmp.Or(instance.FinishedAt, instance.EndedAt, t.now))
}

// finish stores a result, after which the machine must end.
func (t *transition) finish(reason v1alpha1.Reason, message string, exitCode *int32, at time.Time) {
	status := &t.status
	t.finishWorkload()
	status.State = v1alpha1.StateStopping
	status.Reason = reason
	status.Message = message
	status.ExitCode = exitCode
	status.FinishedAt = Stamp(at)
	status.Agent.UnreachableSince = nil
}

// outcome prefers what the container did by itself to Nebula's own reason for ending it.
func (t *transition) outcome(instance providers.Instance) (v1alpha1.Reason, string) {
	ran := Ran(t.status)
	succeeded := instance.ExitCode != nil && *instance.ExitCode == 0
	switch {
	case ran && instance.Cause == providers.CauseExit && succeeded:
		return v1alpha1.ReasonCompleted, instance.Message
	case ran && instance.Cause == providers.CauseExit:
		return v1alpha1.ReasonError, instance.Message
	case ran && instance.Cause == providers.CauseEvicted:
		// As a preemption it would be tried again at once, and for ever.
		return v1alpha1.ReasonError, instance.Message
	case ran && instance.Cause == providers.CauseStartError:
		return v1alpha1.ReasonStartError, instance.Message
	case ran && instance.Cause == providers.CausePreempted:
		return v1alpha1.ReasonPreempted, cmp.Or(instance.Message, "the provider took the instance back")
	case t.status.Reason != "":
		return t.status.Reason, t.status.Message
	case ran && instance.Cause == providers.CauseTimeout:
		return v1alpha1.ReasonProviderTimeout, instance.Message
	case ran:
		return v1alpha1.ReasonLost, cmp.Or(instance.Message, "the instance was ended outside Nebula")
	case instance.Cause == providers.CauseStartError:
		return v1alpha1.ReasonBadWorkload, instance.Message
	case instance.Cause == providers.CauseAgentNotFetched:
		return v1alpha1.ReasonAgentUnreachable, instance.Message
	case instance.Cause == providers.CauseUnfitImage:
		return v1alpha1.ReasonUnfitImage, instance.Message
	case t.status.StartedAt != nil:
		return v1alpha1.ReasonNeverStarted, cmp.Or(instance.Message, "the instance ended before its container had started")
	default:
		return v1alpha1.ReasonNeverStarted, cmp.Or(instance.Message, "the instance ended in the provider's queue")
	}
}

func (t *transition) recordEnd(instance providers.Instance) {
	status := &t.status
	if instance.EndedAt.IsZero() && status.StartedAt != nil {
		status.EndEstimated = true
	}
	if status.EndEstimated && instance.FinishedAt.After(t.lastSeen()) {
		// The machine was surely billed for as long as its container ran.
		status.LastSeenAt = Stamp(instance.FinishedAt)
	}
	t.end(status.Reason, status.Message, cmp.Or(instance.EndedAt, t.now))
}
