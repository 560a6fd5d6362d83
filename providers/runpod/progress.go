package runpod

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	// runtimeProof is the uptime by which a working log would have shown what the wrapper did.
	runtimeProof = time.Minute
	// stopLag is how soon after an error a stop must be seen to be taken for its effect.
	// It is longer than startingSilence, after which the log is read again.
	stopLag = 90 * time.Second
)

// statusLine matches what the wrapper prints after its marker: a word, then perhaps an exit code and a Unix time.
var statusLine = regexp.MustCompile(
	`^ (started|restarted|misplaced|unguarded|unstartable|unprivileged|toolless|unfetched|corrupt|unmounted|late|timeout|exit)` +
		`(?:=([0-9]{1,3}))?(?: ([0-9]*))?\s*$`)

// wrapperFailed matches what a container prints if it cannot run /bin/sh at all, as with an image for another architecture.
var wrapperFailed = regexp.MustCompile(`^exec /bin/sh: |exec user process caused|^/bin/sh: error while loading shared libraries`)

// markerOf returns the text that begins each of the wrapper's status lines.
func markerOf(ref providers.Ref) string { return "nebula:" + string(ref.Claim) }

// progress is what is known of a pod's command so far. Whether the command has run goes by this evidence:
//
//	a line from the wrapper or the command                   it has started
//	a minute of uptime, or any if the log is unreadable      it has started
//	less uptime, or an attempt to start that shows no error  it may have run, so its Pod must not fail over
//	a whole system log with no such attempt                  it has not run
//	no log at all                                            it may have run
type progress struct {
	// started means that the command runs or has run, or that the wrapper has found that it cannot.
	started bool
	// startedAt is zero if the time is not known.
	startedAt time.Time
	// containerSeen means that RunPod has reported a runtime, so the command may have run.
	containerSeen bool
	system        systemLog

	// agent has the notices so far, the latest of which was printed at noticedAt.
	agent     providers.AgentRecord
	noticedAt time.Time

	// outcome is empty until the log has shown one.
	outcome    outcome
	exitCode   *int32
	finishedAt time.Time

	// final means that the pod has stopped, and that its log has told all that it will.
	final bool
	// read means that a reading of the log has worked.
	read bool
	// readError is set once reading the log has failed for some time.
	readError string
}

// settled reports whether there is no more to learn from the log.
func (p progress) settled() bool { return p.outcome != "" || p.final }

// observe takes in a line of the log. It returns the part that the command wrote, and whether there is one.
func (p *progress) observe(ref providers.Ref, event logEvent) (string, bool) {
	if event.Source == sourceSystem {
		p.system.observe(event)
		return "", false
	}

	// A stream that is opened again repeats the past, which must not bring an earlier boot back.
	if !event.Time.Before(p.noticedAt) && p.agent.Read([]byte(event.Line)) {
		p.noticedAt = event.Time
	}

	// If the command's last line had no newline, the marker follows on the same line.
	output, status, _ := strings.Cut(event.Line, markerOf(ref))
	match := statusLine.FindStringSubmatch(status)
	if !p.started && wrapperFailed.MatchString(event.Line) {
		p.system.noShell = true
		return event.Line, true
	}
	if match == nil {
		p.started = true
		return event.Line, true
	}

	word := outcome(match[1])
	p.started = p.started || word != outcomeMisplaced
	switch {
	case word == "started":
		p.startedAt = event.Time
	case p.outcome == "":
		p.outcome = word
		if code, err := strconv.ParseInt(match[2], 10, 32); err == nil {
			p.exitCode = new(int32(code))
		}
		if seconds, err := strconv.ParseInt(match[3], 10, 64); err == nil {
			p.finishedAt = time.Unix(seconds, 0)
		}
	}
	return output, output != ""
}

// observeRuntime takes in RunPod's own report on the container. That cannot show whether the
// wrapper has refused to run the command, so it counts as a start only where the log has failed to tell.
func (p *progress) observeRuntime(pod pod, now time.Time) {
	uptime := pod.uptime()
	if uptime <= 0 || p.started || p.settled() {
		return
	}
	p.containerSeen = true
	if pod.Status == statusRunning && (uptime >= runtimeProof || p.readError != "") {
		p.started = true
		p.startedAt = now.Add(-uptime)
	}
}

// keepStart adds what another record of the same pod knows of its start.
func (p *progress) keepStart(other progress) {
	p.started = p.started || other.started
	p.startedAt = cmp.Or(p.startedAt, other.startedAt)
	p.containerSeen = p.containerSeen || other.containerSeen
	if other.noticedAt.After(p.noticedAt) {
		p.agent = other.agent
		p.noticedAt = other.noticedAt
	}
}

// mayHaveRun reports whether there is any sign of a container.
func (p progress) mayHaveRun() bool { return p.started || p.containerSeen || p.system.mayHaveStarted() }

// concludeUnstartable finds the errors that the host would repeat for as long as the pod is paid for.
// The past lines must have been read, as a later one could show a start.
func (p *progress) concludeUnstartable() {
	switch {
	case p.started || p.settled():
	case p.system.noShell:
		p.outcome = outcomeNoShell
	case p.system.neededCUDA != "" && !p.mayHaveRun():
		p.outcome = outcomeOldDriver
	}
}

// concludeStopped follows the last reading of a stopped pod's log. If that log is gone,
// an error just before the stop is the only proof that the container never started.
func (p *progress) concludeStopped(seenAt time.Time) {
	p.concludeUnstartable()
	justFailed := seenAt.Sub(p.system.failedAt) < stopLag
	if p.outcome == "" && !p.mayHaveRun() && (p.system.whole || justFailed) {
		p.outcome = outcomeStoppedEarly
	}
	p.final = true
}

// applyTo records whether the command has started and how it ended.
func (p progress) applyTo(instance *providers.Instance, pod pod) {
	instance.Starting = !p.started
	hasAgent := pod.keyGeneration() != ""
	if hasAgent {
		instance.Agent.Boot = p.agent.Boot
		instance.Agent.Run = p.agent.Run
	}
	if !p.startedAt.IsZero() {
		instance.ContainerStartedAt = notBefore(p.startedAt, instance.StartedAt)
	}

	switch {
	case p.outcome != "":
		instance.State = providers.Exited
		instance.Starting = !p.started && p.outcome.failsOver()
		instance.ExitCode = p.exitCode
		instance.Cause, instance.Message = p.explain()
		if hasAgent && p.outcome == outcomeNoShell {
			instance.Cause = providers.CauseUnfitImage
		}
	case p.final:
		instance.State = providers.Exited
		instance.Starting = false
		instance.Message = "the pod was stopped at RunPod, with the status " + pod.Status
	case p.readError != "":
		instance.Message = "its log cannot be read, so its end will not be seen: " + p.readError
	case !p.started && p.system.lastError != "":
		instance.Message = "the container has not started: " + p.system.lastError
	}
	if !p.finishedAt.IsZero() {
		instance.FinishedAt = notBefore(p.finishedAt, cmp.Or(instance.ContainerStartedAt, instance.StartedAt))
	}
}

// notBefore keeps two times in order that come from different clocks, or are in whole seconds.
func notBefore(at, earliest time.Time) time.Time {
	if at.Before(earliest) {
		return earliest
	}
	return at
}
