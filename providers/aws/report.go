package aws

import (
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
)

// stage is how far the boot script has come.
type stage string

// A machine has no report while it boots and pulls. The boot script then writes these stages.
const (
	// stageStarted is stored before the container starts, and only if there is no report yet.
	stageStarted stage = "started"
	// stageRunning is followed by the container's start in Unix seconds. The script goes on if it cannot write it.
	stageRunning stage = "running"
	// stageWarned is stageRunning once EC2 has given its notice of a Spot interruption.
	stageWarned stage = "warned"
	// stageExited is followed by the exit code, and by the container's start.
	stageExited stage = "exited"
	// stageInterrupted is stageExited for a container that was told to stop after that notice.
	stageInterrupted stage = "interrupted"
	// The agent could not be downloaded, or has the wrong checksum.
	stageUnfetched stage = "unfetched"
	stageCorrupt   stage = "corrupt"
	stageTimedOut  stage = "timeout"
	// stagePullFailed is followed by Docker's error.
	stagePullFailed  stage = "unpulled"
	stageStartFailed stage = "unstartable"
	// stageMountFailed is followed by the volume's id and what is wrong with it.
	stageMountFailed stage = "unmounted"
)

// stageAbandoned is the manager's report for a machine that ended with none. It keeps the script from storing stageStarted.
const stageAbandoned stage = "abandoned"

// Only machines that an older release launched have these stages, before stageStarted. Their script overwrites any report.
const (
	stageLaunched stage = "launched"
	stageBooted   stage = "booted"
)

const (
	// startTime is how long after stageStarted the container is taken to run, though no report has said so.
	startTime = time.Minute
	// maxDetail bounds the text that a report can put on a Pod.
	maxDetail = 500
)

const interruptedMessage = "EC2 interrupted the Spot instance"

// report is a machine's latest progress, from Parameter Store. Without a stage, there is none or it was not read.
type report struct {
	stage              stage
	exitCode           *int32
	containerStartedAt time.Time
	// detail says why a pull or a mount failed.
	detail string
	// agent has the agent's latest notice.
	agent providers.AgentRecord

	writtenAt time.Time
	readAt    time.Time
}

// parseReport takes a stage and what follows it, as in "exited 3 1767225600". A second line has an agent's notice.
// A last one has its key's generation, which shows that there was an agent once the machine's tags are gone.
func parseReport(text string) report {
	text, generation, _ := strings.Cut(text, "\nkey ")
	progress, notice, _ := strings.Cut(text, "\n")
	word, rest, _ := strings.Cut(progress, " ")
	found := report{stage: stage(word)}
	found.agent.Read(unpackNotice(notice))
	found.agent.KeyGeneration = generation
	switch found.stage {
	case stageRunning, stageWarned:
		found.containerStartedAt = parseUnixTime(rest)
	case stageExited, stageInterrupted:
		code, startedAt, _ := strings.Cut(rest, " ")
		found.exitCode = parseExitCode(code)
		found.containerStartedAt = parseUnixTime(startedAt)
	case stagePullFailed, stageMountFailed:
		found.detail = strings.ToValidUTF8(rest[:min(len(rest), maxDetail)], "")
	default:
	}
	return found
}

// unpackNotice undoes the script's gzip and base64, which keep a notice small and free of the braces that Parameter Store refuses.
func unpackNotice(text string) []byte {
	packed, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil {
		return nil
	}
	notice, _ := io.ReadAll(io.LimitReader(packed, protocol.MaxReply))
	return notice
}

func parseExitCode(text string) *int32 {
	code, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return nil
	}
	return new(int32(code))
}

func parseUnixTime(text string) time.Time {
	seconds, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(int64(seconds), 0).UTC()
}

func (r report) is(stages ...stage) bool { return slices.Contains(stages, r.stage) }

// final reports whether the boot script has finished with the container.
func (r report) final() bool {
	return r.is(stageExited, stageInterrupted, stageTimedOut, stagePullFailed, stageUnfetched, stageCorrupt, stageStartFailed, stageMountFailed)
}

// known reports whether there is a report, with a stage that Nebula writes.
func (r report) known() bool {
	return r.final() || r.is(stageStarted, stageRunning, stageWarned, stageAbandoned, stageLaunched, stageBooted)
}

// containerRuns reports whether the container was running when the report was read, if its machine was.
func (r report) containerRuns() bool {
	return r.is(stageRunning, stageWarned) || r.is(stageStarted) && r.readAt.Sub(r.writtenAt) > startTime
}

// applyTo records how the container ended. Call it only if no later report can say otherwise.
func (r report) applyTo(instance *providers.Instance) {
	if r.final() {
		instance.FinishedAt = r.writtenAt
	}
	switch r.stage {
	case stageExited:
		instance.Cause = providers.CauseExit
		instance.ExitCode = r.exitCode
	case stageWarned, stageInterrupted:
		instance.Cause = providers.CausePreempted
		instance.ExitCode = r.exitCode
		instance.Message = interruptedMessage
	case stageUnfetched:
		instance.Starting = true
		instance.Cause = providers.CauseAgentNotFetched
		instance.Message = providers.NotDownloaded
	case stageCorrupt:
		instance.Starting = true
		instance.Cause = providers.CauseAgentNotFetched
		instance.Message = providers.WrongChecksum
	case stageTimedOut:
		instance.Cause = providers.CauseTimeout
		instance.Message = "the instance ended itself when its lifetime had passed"
	case stagePullFailed:
		instance.Starting = true
		instance.Cause = providers.CauseStartError
		instance.Message = "the image could not be pulled: " + cmp.Or(r.detail, "the instance's console says why")
	case stageMountFailed:
		instance.Starting = true
		instance.Cause = providers.CauseStartError
		instance.Message = "a volume could not be mounted: " + cmp.Or(r.detail, "the instance's console says why")
	case stageStartFailed:
		// Docker's error may quote the command. It may also have come after the command began, so this is the Pod's result.
		instance.Cause = providers.CauseStartError
		instance.Message = "Docker could not start the container; the Pod's log says why"
	case stageAbandoned, stageLaunched:
		instance.Cause = providers.CauseStartError
		instance.Message = "the instance never reported: check its AMI, its instance profile and its route to Parameter Store"
	default:
		instance.Message = "the instance shut down, or was rebooted, with no result"
	}
}
