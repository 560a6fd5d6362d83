package runtime

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/link"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// ReportOf returns the latest that an agent has said about the known containers: over the link, or else in its provider's record.
// The instance is zero if the provider has not answered.
func ReportOf(view link.View, instance providers.Instance, known []v1alpha1.ContainerStatus) machine.Report {
	var report machine.Report
	if heard := view.Status; heard != nil && heard.Started {
		known = merged(known, heard.Containers)
		report = reportOf(*heard, known, isGone(heard.Boot, instance))
	}
	if instance.Agent.Run == nil || report.Finished {
		return report
	}

	notice, err := link.Checked(*instance.Agent.Run)
	gone := isGone(notice.Boot, instance)
	// A notice has no termination messages, so it counts only where the link cannot do better.
	linkServes := view.Boot == notice.Boot && view.Error == "" && !gone
	switch {
	case err != nil:
		return report
	case linkServes && report.Boot == "":
		// The start cannot wait for the link, or a claim that is behind would give the machine up and run the Pod again.
		return machine.Report{Boot: notice.Boot, Containers: known}
	case linkServes:
		return report
	}
	// The claim may know of later restarts than a notice does. Only an end is sure to be the latest.
	ended := slices.DeleteFunc(notice.Containers, func(container protocol.ContainerStatus) bool {
		at := slices.IndexFunc(known, func(other v1alpha1.ContainerStatus) bool { return other.Name == container.Name })
		return container.State != protocol.Terminated || at >= 0 && known[at].Exit != nil
	})
	return reportOf(notice, merged(known, ended), gone)
}

// isGone reports whether the provider's record shows that a boot will say no more.
func isGone(boot string, instance providers.Instance) bool {
	replaced := instance.Agent.Run != nil && instance.Agent.Run.Boot == boot && instance.Agent.Boot != boot
	return replaced || instance.State == providers.Exited || instance.State == providers.Ended
}

func reportOf(status protocol.Status, containers []v1alpha1.ContainerStatus, gone bool) machine.Report {
	report := machine.Report{Boot: status.Boot, Containers: containers}
	if status.End == "" {
		return report
	}
	// A machine that is lost while only its sidecars are left has its result all the same.
	report.Finished = status.Finished || gone
	report.ExitCode = status.Code
	switch status.End {
	case protocol.Exited:
		report.Reason = reasonOfExit(status)
	case protocol.CrashLoop:
		report.Reason = v1alpha1.ReasonCrashLoop
	case protocol.TimedOut:
		report.Reason = v1alpha1.ReasonProviderTimeout
	case protocol.Stopped:
	}
	return report
}

func reasonOfExit(status protocol.Status) v1alpha1.Reason {
	neverStarted := func(container protocol.ContainerStatus) bool {
		return container.Exit != nil && container.Exit.StartError
	}
	switch {
	case status.Code == nil:
		return v1alpha1.ReasonError
	case *status.Code == 0:
		return v1alpha1.ReasonCompleted
	case *status.Code == protocol.StartErrorCode && slices.ContainsFunc(status.Containers, neverStarted):
		return v1alpha1.ReasonStartError
	default:
		return v1alpha1.ReasonError
	}
}

// merged takes in what was reported of the known containers. An agent can add none, lower no restart count, and take back no end.
func merged(known []v1alpha1.ContainerStatus, reported []protocol.ContainerStatus) []v1alpha1.ContainerStatus {
	containers := slices.Clone(known)
	for _, news := range reported {
		at := slices.IndexFunc(containers, func(container v1alpha1.ContainerStatus) bool { return container.Name == news.Name })
		if at < 0 || known[at].State == v1alpha1.ContainerTerminated && news.State != protocol.Terminated {
			continue
		}
		containers[at] = v1alpha1.ContainerStatus{
			Name:           news.Name,
			State:          v1alpha1.ContainerState(news.State),
			RestartCount:   max(news.RestartCount, known[at].RestartCount),
			Started:        news.Started,
			Ready:          news.Ready,
			BackoffSeconds: int32((news.Backoff + time.Second - 1) / time.Second),
			StartedAt:      stampOf(news.StartedAt),
			Exit:           exitOf(news.Exit),
			LastExit:       exitOf(news.LastExit),
		}
	}
	return containers
}

func exitOf(exit *protocol.Exit) *v1alpha1.ContainerExit {
	if exit == nil {
		return nil
	}
	reason := string(v1alpha1.ReasonError)
	switch {
	case exit.StartError:
		reason = string(v1alpha1.ReasonStartError)
	case exit.OOMKilled:
		reason = "OOMKilled"
	case exit.Code == 0:
		reason = string(v1alpha1.ReasonCompleted)
	}
	return &v1alpha1.ContainerExit{
		Code:        exit.Code,
		Reason:      reason,
		Interrupted: exit.Interrupted,
		Message:     exit.Message,
		StartedAt:   stampOf(exit.StartedAt),
		FinishedAt:  stampOf(exit.FinishedAt),
	}
}

func stampOf(at time.Time) *metav1.MicroTime {
	if at.IsZero() {
		return nil
	}
	return machine.Stamp(at)
}
