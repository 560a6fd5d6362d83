package runpod

import "github.com/nebula-gitops/nebula/providers"

// outcome is how a pod's command ended, or why it was never run.
type outcome string

// The wrapper prints each of these. It also prints "unstartable", which needs no case of its own.
const (
	outcomeExit      outcome = "exit"
	outcomeTimeout   outcome = "timeout"
	outcomeRestarted outcome = "restarted"
	outcomeMisplaced outcome = "misplaced"
	outcomeUnguarded outcome = "unguarded"
)

// The bootstrap prints these too, if it cannot get the agent.
const (
	outcomeUnprivileged outcome = "unprivileged"
	outcomeToolless     outcome = "toolless"
	outcomeUnfetched    outcome = "unfetched"
	outcomeCorrupt      outcome = "corrupt"
)

// The bootstrap prints these only in a pod with a network volume.
const (
	outcomeUnmounted outcome = "unmounted"
	outcomeLate      outcome = "late"
)

// These follow from the system log.
const (
	outcomeNoShell      outcome = "shellless"
	outcomeOldDriver    outcome = "old driver"
	outcomeStoppedEarly outcome = "stopped early"
)

// failsOver reports whether the command surely never ran, and might on another machine.
func (o outcome) failsOver() bool {
	return o == outcomeMisplaced || o == outcomeOldDriver || o == outcomeStoppedEarly
}

// explain returns the outcome's cause, and its message for the Pod.
func (p progress) explain() (providers.Cause, string) {
	switch p.outcome {
	case outcomeExit:
		return providers.CauseExit, ""
	case outcomeTimeout:
		return providers.CauseTimeout, "the pod ended its command when its lifetime had passed"
	case outcomeRestarted:
		return providers.CausePreempted, "RunPod restarted the container in mid-run, and the command was not run again"
	case outcomeMisplaced:
		return providers.CausePreempted, "RunPod put the pod outside the region that was asked for, so the command was not run"
	case outcomeUnmounted:
		return providers.CausePreempted, "RunPod did not mount the network volume, so the agent was not started"
	case outcomeLate:
		return providers.CausePreempted, "RunPod restarted the container, or started it too late, and the Pod was not run in it"
	case outcomeUnguarded:
		return providers.CauseStartError, "the image's user cannot write to /nebula, so the command could not be kept from running twice"
	case outcomeNoShell:
		return providers.CauseStartError, "the image has no /bin/sh that runs on amd64, which Nebula needs on RunPod"
	case outcomeUnprivileged:
		return providers.CauseUnfitImage, "RunPod did not start the container as root, which the agent needs: use an image whose USER is root"
	case outcomeToolless:
		return providers.CauseUnfitImage,
			"the image has no downloader (curl, wget, python3 or apt), or no sha256sum or timeout, with which the agent is fetched on RunPod"
	case outcomeUnfetched:
		return providers.CauseAgentNotFetched, providers.NotDownloaded
	case outcomeCorrupt:
		return providers.CauseAgentNotFetched, providers.WrongChecksum
	case outcomeOldDriver:
		return providers.CauseStartError,
			"the host's driver is too old for the image, which needs " + p.system.neededCUDA + ": set the pool's minCudaVersion"
	case outcomeStoppedEarly:
		return providers.CauseStartError, "the pod was stopped before its container started: " + p.system.summary()
	default:
		return providers.CauseStartError, "the image has no such command, or workingDir cannot be entered"
	}
}
