package machine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// stopSlack is how long past its grace period an agent may take to report its containers' end.
const stopSlack = 5 * time.Second

// FlushSlack takes its place while an agent that is linked may be flushing a large checkpoint to a volume.
const FlushSlack = 2 * time.Minute

// Link is where this process's link to a claim's agent stands. It is zero until the provider's record has named a boot.
type Link struct {
	Boot    string
	Address string
	Up      bool
	UpSince time.Time
	// DownSince is when the link was lost, or first dialled. Error is empty until a dial has failed since.
	DownSince time.Time
	Error     string
	// Unfit says why the handshake rules the machine out for this Pod.
	Unfit string
	// Finished means that the agent runs nothing and never will, whether or not it was given its Pod.
	Finished bool
	// StopBy is when the grace period ends. It is zero until this process has ordered the stop.
	StopBy time.Time
}

// Report is the latest that an agent has said, over the link or in its provider's record.
// It is zero unless the agent has been given its Pod.
type Report struct {
	Boot       string
	Containers []v1alpha1.ContainerStatus
	// Finished means that the workload runs no more. Reason is then empty if it was stopped from outside.
	// Reason and ExitCode come earlier, while the sidecars are stopping.
	Finished bool
	Reason   v1alpha1.Reason
	ExitCode *int32
}

func (t *transition) hasAgent() bool { return t.facts.Spec.Agent != nil }

// Connected reports whether the claim's agent has had its first handshake, after which the Pod's gate may lift.
func Connected(status v1alpha1.NodeClaimStatus) bool { return status.Agent.BootID != "" }

// UnderAgent reports whether an agent has been told to run the claim's workload, and is not known to be done.
func UnderAgent(status v1alpha1.NodeClaimStatus) bool {
	return Connected(status) && Ran(status) && status.Workload.State != v1alpha1.WorkloadFinished && status.State != v1alpha1.StateEnded
}

// followAgent takes in what the agent says, which needs no answer from the provider.
func (t *transition) followAgent() {
	status := &t.status
	if status.InstanceID == "" || status.State == v1alpha1.StateEnded {
		return
	}
	t.takeReport()

	link := t.facts.Link
	switch {
	case link.Up || !UnderAgent(*status):
		status.Agent.UnreachableSince = nil
	case link.Error != "" && t.now.Sub(link.DownSince) >= t.facts.Recheck:
		status.Agent.UnreachableSince = cmp.Or(status.Agent.UnreachableSince, Stamp(link.DownSince))
	}
	if link.Up && link.Boot == status.Agent.BootID {
		status.Agent.Address = link.Address
	}
}

// takeReport moves the workload's track. No time of the agent's goes into the machine's, which billing reads.
func (t *transition) takeReport() {
	status := &t.status
	report := t.facts.Report
	if report.Boot == "" || status.Workload.State == v1alpha1.WorkloadFinished {
		return
	}
	if !Ran(*status) || !Connected(*status) {
		// The claim is behind, as after a restore of etcd.
		status.Agent.BootID = report.Boot
		status.Agent.Address = t.facts.Link.Address
	}
	if report.Boot != status.Agent.BootID {
		return
	}
	status.Workload.State = v1alpha1.WorkloadStarted
	status.Workload.StartedAt = cmp.Or(status.Workload.StartedAt, Stamp(t.now))
	status.Workload.Containers = slices.Clone(report.Containers)
	if report.Finished {
		t.takeResult()
	}
}

// takeLastWord is for a machine that has vanished while its sidecars were stopping.
func (t *transition) takeLastWord() {
	report := t.facts.Report
	if report.Reason != "" && report.Boot == t.status.Agent.BootID && t.status.FinishedAt == nil {
		t.takeResult()
	}
}

func (t *transition) takeResult() {
	switch report := t.facts.Report; report.Reason {
	case v1alpha1.ReasonCompleted, v1alpha1.ReasonError, v1alpha1.ReasonStartError:
		t.finish(report.Reason, "", report.ExitCode, t.now)
	case v1alpha1.ReasonCrashLoop:
		t.finishUnlessStopped(report.Reason, "a container kept failing, so its machine was released")
	case v1alpha1.ReasonProviderTimeout:
		t.finishUnlessStopped(report.Reason, "the agent stopped the Pod at its deadline, or just before the provider's longest run was over")
	default:
		reason, message := t.outcome(providers.Instance{Cause: t.agentless(t.facts.Answer.Record.Instance).Cause})
		t.finish(reason, message, report.ExitCode, t.now)
	}
}

// finishUnlessStopped prefers Nebula's own reason, which the agent may have been the first to act on.
func (t *transition) finishUnlessStopped(reason v1alpha1.Reason, message string) {
	own := cmp.Or(Stop{Reason: t.status.Reason, Message: t.status.Message}, t.facts.Stop)
	if own.Reason != "" {
		reason = own.Reason
		message = own.Message
	}
	t.finish(reason, message, t.facts.Report.ExitCode, t.now)
}

// agentless returns a machine's record without the exit of its command, as that is the agent's and not the Pod's.
func (t *transition) agentless(instance providers.Instance) providers.Instance {
	instance.ExitCode = nil
	if instance.Cause == providers.CauseExit || instance.Cause == providers.CauseStartError && Ran(t.status) {
		instance.Cause = ""
		instance.Message = "the agent ended, and left no result"
	}
	return instance
}

// lacksCause reports whether something outside has stopped the agent, and only the provider can say what.
func (t *transition) lacksCause() bool {
	return t.hasAgent() && t.status.FinishedAt != nil && t.status.Reason == v1alpha1.ReasonLost
}

// awaitsCause reports whether the machine must stay for now, as to end it would erase the cause. A provider's
// signal can be well ahead of its record, as when many machines have had a Spot notice at once.
func (t *transition) awaitsCause() bool {
	const patience = 2 * time.Minute
	answer := t.facts.Answer
	mayStillTell := answer.Kind == Failed || answer.Record.Instance.State == providers.Running
	return t.lacksCause() && mayStillTell && t.now.Sub(t.status.FinishedAt.Time) < patience
}

// takeCause is for a provider whose SIGTERM has reached the agent before its record has changed.
func (t *transition) takeCause(instance providers.Instance) {
	providersOwn := []providers.Cause{providers.CausePreempted, providers.CauseTimeout, providers.CauseEvicted}
	if t.lacksCause() && slices.Contains(providersOwn, instance.Cause) {
		t.status.Reason = ""
		t.status.Reason, t.status.Message = t.outcome(instance)
	}
}

// rebooted reports whether the provider's record shows another boot than the one that was told to start.
func (t *transition) rebooted() bool {
	boot := t.facts.Answer.Record.Instance.Agent.Boot
	pinned := t.status.Agent.BootID
	// A provider's log that is only half read may show an earlier boot, so a run ends only once its own has failed to answer.
	mayAnswer := t.facts.Link.Boot == pinned && t.facts.Link.Error == ""
	return t.facts.Answer.hasRecord() && UnderAgent(t.status) && boot != "" && boot != pinned && !mayAnswer
}

// needsNotices reports whether only a Get can tell what has become of a workload under the agent.
func (t *transition) needsNotices() bool {
	link := t.facts.Link
	return UnderAgent(t.status) && (link.Boot == "" || link.Error != "" && !t.facts.Provider.ListsNotices)
}

// askForNotices keeps a machine whose link is down from being paid for after its Pod has ended.
func (t *transition) askForNotices() (Action, time.Duration) {
	// The pause is as long as the link had been down at the last look, as the agent's own end may be what dropped it.
	const maxRechecks = 3
	askedAt := t.facts.History.AskedAt
	pause := askedAt.Sub(t.facts.Link.DownSince)
	pause = max(pause, t.facts.Provider.PollInterval)
	pause = min(pause, maxRechecks*t.facts.Recheck)

	wait := askedAt.Add(pause).Sub(t.now)
	if wait <= 0 && t.facts.Answer.Kind == Listed {
		return Get, 0
	}
	return Wait, waits.Soonest(max(wait, t.facts.Provider.PollInterval), t.facts.Pod.TimeLeft)
}

// agentIsOverdue reports whether a container has run for long, and its provider still shows no boot or no address.
func (t *transition) agentIsOverdue() bool {
	// A provider may need many calls to learn of both, and be short of them.
	const handshakes = 3
	since := t.facts.History.ContainerSeenAt
	return t.facts.Link.Boot == "" && !since.IsZero() && t.now.Sub(since) >= handshakes*t.facts.HandshakeTimeout
}

// takeReboot ends a run whose boot is gone. The new boot is never told to start.
func (t *transition) takeReboot() {
	// A list may be older than the boot that was pinned, so only a Get counts.
	if t.rebooted() && t.facts.Answer.Kind == Found {
		t.recordResult(providers.Instance{Cause: providers.CausePreempted, Message: "the machine restarted"})
	}
}

// awaitAgent leads from a billed machine to StartSent: by the handshake, and then the Pod's binding.
func (t *transition) awaitAgent() (Action, time.Duration) {
	status := &t.status
	link := t.facts.Link
	switch {
	case link.Error != "" && t.now.Sub(link.DownSince) >= t.facts.HandshakeTimeout:
		t.stop(v1alpha1.ReasonAgentUnreachable, "no handshake with the agent within "+t.facts.HandshakeTimeout.String()+": "+link.Error)
		return Wait, t.facts.Provider.PollInterval
	case t.agentIsOverdue():
		t.stop(v1alpha1.ReasonAgentUnreachable, "the machine's container runs, and the provider shows no agent or no address for it")
		return Wait, t.facts.Provider.PollInterval
	case !link.Up || status.State != v1alpha1.StateRunning:
		return t.awaitStart()
	case link.Unfit != "":
		t.stop(v1alpha1.ReasonBadWorkload, link.Unfit)
		return Wait, t.facts.Provider.PollInterval
	}

	status.Agent.BootID = link.Boot
	status.Agent.Address = link.Address
	preparation := t.facts.Preparation
	switch {
	case !t.facts.Pod.Bound:
		return t.awaitStart()
	case !preparation.Done:
		return PrepareStart, 0
	case preparation.Obstacle != "":
		t.stop(v1alpha1.ReasonSuperseded, preparation.Obstacle)
		return Wait, t.facts.Provider.PollInterval
	}
	status.Workload = v1alpha1.WorkloadStatus{
		State:      v1alpha1.WorkloadStartSent,
		StartedAt:  Stamp(t.now),
		Containers: slices.Clone(preparation.Containers),
	}
	return Wait, t.facts.Recheck
}

// awaitsReceipt reports whether the agent is linked, and still says that it has not been given the start.
func (t *transition) awaitsReceipt() bool {
	return t.hasAgent() && t.status.Workload.State == v1alpha1.WorkloadStartSent && t.facts.Link.Up
}

// graceLeft is how long a machine that must end is kept for its agent to stop the containers. Zero means no longer.
func (t *transition) graceLeft() time.Duration {
	link := t.facts.Link
	switch {
	case !UnderAgent(t.status) || link.Boot == "" || link.Finished || Grace(t.status, t.facts.Pod) == 0 || t.facts.Answer.Kind == NotFound:
		return 0
	case link.StopBy.IsZero():
		// The order goes out when this pass ends, or once the Pod has been drained.
		return t.facts.Provider.PollInterval
	case link.Error != "" && t.facts.Provider.Graceful:
		// The provider's SIGTERM reaches the agent where the link does not.
		return 0
	case link.Up && t.facts.Spec.HasVolumes():
		return max(link.StopBy.Add(FlushSlack).Sub(t.now), 0)
	default:
		return max(link.StopBy.Add(stopSlack).Sub(t.now), 0)
	}
}

// awaitGrace keeps an eye on the machine meanwhile, as it may end or restart.
func (t *transition) awaitGrace() (Action, time.Duration) {
	if kind := t.facts.Answer.Kind; kind == Unasked || kind == Listed && t.rebooted() {
		return Get, 0
	}
	return Wait, waits.Soonest(t.graceLeft(), t.facts.Provider.PollInterval)
}

// ProviderGrace is what is left of the grace period when the provider is asked for the machine's end.
func ProviderGrace(status v1alpha1.NodeClaimStatus, facts Facts, now time.Time) time.Duration {
	grace := Grace(status, facts.Pod)
	if facts.Link.StopBy.IsZero() {
		return grace
	}
	return min(grace, max(facts.Link.StopBy.Sub(now), 0))
}
