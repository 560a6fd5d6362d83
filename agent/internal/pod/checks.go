package pod

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/nebula-gitops/nebula/agent/internal/probe"
	"github.com/nebula-gitops/nebula/agent/internal/process"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// probeKind names a probe in Events.
type probeKind string

const (
	startup   probeKind = "Startup"
	liveness  probeKind = "Liveness"
	readiness probeKind = "Readiness"
)

// check takes a run through its postStart hook and its probes, until live ends. If the run must end, check sends its grace period.
func (r *run) check(live context.Context, failed chan<- time.Duration) {
	if hook := r.spec.PostStart; hook != nil {
		if err := r.hook(live, *hook); err != nil {
			if live.Err() == nil {
				r.pod.board.warn(protocol.FailedPostStartHook, "PostStartHook of container %s failed: %v", r.name, err)
				failed <- r.grace
			}
			return
		}
	}
	r.edit(func(status *protocol.ContainerStatus) {
		status.State = protocol.Running
		status.StartedAt = r.startedAt
		r.setStarted(status, r.spec.Startup == nil)
	})
	if r.role == protocol.Main {
		r.markUp()
	}

	// A container that is told to stop is no longer judged, but its readiness still counts.
	judging, stopJudging := context.WithCancel(live)
	defer stopJudging()
	defer context.AfterFunc(r.pod.stopping, stopJudging)()
	if r.spec.Startup != nil {
		if !r.judge(judging, startup, r.spec.Startup, failed) {
			return
		}
		r.edit(func(status *protocol.ContainerStatus) { r.setStarted(status, true) })
	}
	if r.role == protocol.Sidecar {
		r.markUp()
	}

	var probes sync.WaitGroup
	defer probes.Wait()
	if r.spec.Readiness != nil {
		probes.Go(func() { r.watchReadiness(live) })
	}
	if r.spec.Liveness != nil {
		r.judge(judging, liveness, r.spec.Liveness, failed)
	}
}

func (r *run) setStarted(status *protocol.ContainerStatus, started bool) {
	status.Started = started
	status.Ready = started && r.spec.Readiness == nil && r.role != protocol.Init
}

// judge ends the run if a probe fails. It returns true once a startup probe has passed.
func (r *run) judge(ctx context.Context, kind probeKind, spec *protocol.Probe, failed chan<- time.Duration) bool {
	for passed := range r.verdicts(ctx, kind, spec) {
		if passed && kind == liveness {
			continue
		}
		if passed {
			return true
		}
		r.pod.board.warn(protocol.Killing, "%s probe of container %s failed too often, so it is stopped", kind, r.name)
		failed <- *cmp.Or(spec.Grace, &r.grace)
		break
	}
	return false
}

func (r *run) watchReadiness(ctx context.Context) {
	for passed := range r.verdicts(ctx, readiness, r.spec.Readiness) {
		if r.status().Ready != passed {
			r.edit(func(status *protocol.ContainerStatus) { status.Ready = passed })
		}
	}
}

// verdicts repeats a probe until the context ends. It yields each result that has come often enough in a row to count.
func (r *run) verdicts(ctx context.Context, kind probeKind, spec *protocol.Probe) iter.Seq[bool] {
	return func(yield func(bool) bool) {
		var successes, failures int32
		for due := r.firstProbe(kind, spec); sleep(ctx, time.Until(due)) == nil; {
			due = time.Now().Add(spec.Period)
			attempt, cancel := context.WithTimeout(ctx, spec.Timeout)
			err := r.act(attempt, spec.Action)
			cancel()
			if ctx.Err() != nil {
				return
			}

			if err == nil {
				successes++
				failures = 0
			} else {
				failures++
				successes = 0
				r.pod.board.warn(protocol.Unhealthy, "%s probe of container %s failed: %v", kind, r.name, err)
			}
			counts := successes >= spec.Successes || failures >= spec.Failures
			if counts && !yield(err == nil) {
				return
			}
		}
	}
}

// firstProbe is when a probe first runs. A kubelet probes on a beat of its own, so its first try comes up to a period late.
// The probes that can end a container take that whole period, so that none is killed sooner than it could be there.
func (r *run) firstProbe(kind probeKind, spec *protocol.Probe) time.Time {
	if kind == readiness {
		return r.startedAt.Add(spec.Delay)
	}
	return r.startedAt.Add(spec.Delay + spec.Period)
}

// hook is act for a lifecycle hook, for which any answer to an HTTP request will do.
func (r *run) hook(ctx context.Context, action protocol.Action) error {
	err := r.act(ctx, action)
	if _, answered := errors.AsType[probe.StatusError](err); answered {
		return nil
	}
	return err
}

func (r *run) act(ctx context.Context, action protocol.Action) error {
	switch {
	case action.Exec != nil:
		return r.runCheck(ctx, action.Exec)
	case action.HTTP != nil:
		return probe.HTTP(ctx, *action.HTTP)
	case action.TCP != "":
		return probe.TCP(ctx, action.TCP)
	case action.GRPC != nil:
		return probe.GRPC(ctx, *action.GRPC)
	default:
		return sleep(ctx, action.Sleep)
	}
}

// runCheck passes if a command exits with 0 in time. What it leaves running stays, as a hook may start a daemon.
func (r *run) runCheck(ctx context.Context, args []string) error {
	stdout := make(head, 0, maxEventBytes)
	stderr := make(head, 0, maxEventBytes)
	command, err := r.startBeside(args, false, process.Stdio{Stdout: &stdout, Stderr: &stderr})
	if err != nil {
		return err
	}
	select {
	case <-command.Exited():
	case <-ctx.Done():
		command.Kill()
		return errors.New("the command timed out")
	}
	if code := command.Wait(); code != 0 {
		return fmt.Errorf("exit code %d: %s", code, bytes.TrimSpace(append(stdout, stderr...)))
	}
	return nil
}

// head keeps as much of an output as it has the capacity for.
type head []byte

func (h *head) Write(text []byte) (int, error) {
	*h = append(*h, text[:min(len(text), cap(*h)-len(*h))]...)
	return len(text), nil
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err()
}
