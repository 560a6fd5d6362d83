package aws

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/nebula-gitops/nebula/providers"
)

// stage is how far the boot script has come.
type stage string

// Launch writes the first stage, and the boot script writes the others.
const (
	stageLaunched stage = "launched"
	stageBooted   stage = "booted"
	// stageStarted is written before the container starts, so nothing has run at an earlier stage.
	stageStarted     stage = "started"
	stageExited      stage = "exited"
	stageTimedOut    stage = "timeout"
	stagePullFailed  stage = "unpulled"
	stageStartFailed stage = "unstartable"
)

// report is the boot script's latest progress, from Parameter Store. The zero value means that there is none.
type report struct {
	stage    stage
	exitCode *int32
	at       time.Time
}

// readReport parses a claim's report parameter, which holds a stage and perhaps an exit code, as in "exited 3".
func (r *region) readReport(ctx context.Context, ref providers.Ref) (report, error) {
	reply, err := r.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: new(reportParameter(ref))})
	if codeOf(err) == "ParameterNotFound" {
		return report{}, nil
	}
	if err != nil {
		return report{}, err
	}

	word, rest, _ := strings.Cut(sdk.ToString(reply.Parameter.Value), " ")
	found := report{stage: stage(word), at: sdk.ToTime(reply.Parameter.LastModifiedDate)}
	if code, err := strconv.ParseInt(rest, 10, 32); err == nil {
		found.exitCode = new(int32(code))
	}
	return found, nil
}

// final reports whether the boot script has finished with the container.
func (r report) final() bool {
	return slices.Contains([]stage{stageExited, stageTimedOut, stagePullFailed, stageStartFailed}, r.stage)
}

// applyTo records how the container ended. Call it only if no later report can come.
func (r report) applyTo(instance *providers.Instance) {
	if r.final() {
		instance.FinishedAt = r.at
	}
	switch r.stage {
	case stageExited:
		instance.Cause = providers.CauseExit
		instance.ExitCode = r.exitCode
	case stageTimedOut:
		instance.Cause = providers.CauseTimeout
		instance.Message = "the instance ended itself when its lifetime had passed"
	case stagePullFailed:
		instance.Cause = providers.CauseStartError
		instance.Message = "the image could not be pulled; the Pod's log says why"
	case stageStartFailed:
		instance.Cause = providers.CauseStartError
		instance.Message = "Docker could not start the container; the Pod's log says why"
	case stageLaunched:
		instance.Cause = providers.CauseStartError
		instance.Message = "the instance never reported: check its AMI, its instance profile and its route to Parameter Store"
	default:
		instance.Message = "the instance shut down, or was rebooted, with no result"
	}
}
