package runpod

import (
	"context"
	"time"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	// progressTail is enough past lines to include the wrapper's last status line.
	progressTail = 100
	// proofPause replaces backlogPause where a reading that ended too soon could run a command twice, or lose its result.
	proofPause = 3 * time.Second
)

// reading is one look at the past lines of a pod's log.
type reading struct {
	api      *api
	ref      providers.Ref
	pod      pod
	priority priority
	// pause is the silence that ends the past lines.
	pause time.Duration
	// recent gets the lines too. It may be nil.
	recent *recentOutput
}

// catchUp adds the past lines to what was seen. Unless it fails, it returns the stream, which the caller must close.
func (r reading) catchUp(ctx context.Context, seen *progress) (*logStream, error) {
	// An agent's first notices may be far from the tail, and RunPod's uptime may have shown the start without them.
	lacksBoot := r.pod.keyGeneration() != "" && seen.agent.Boot == ""
	if !seen.started || lacksBoot {
		stream, err := r.readFromBeginning(ctx, seen)
		if stream != nil || err != nil {
			return stream, err
		}
	}

	stream, err := r.api.openLog(ctx, r.priority, r.pod.ID, lastLines(progressTail))
	if err != nil {
		return nil, err
	}
	err = r.readPast(stream, func(event logEvent) bool {
		seen.observe(r.ref, event)
		return seen.outcome == ""
	})
	if err != nil {
		stream.close()
		return nil, err
	}
	return stream, nil
}

// readFromBeginning looks for a start, which a long pull could push out of any tail.
// It returns no stream if the command has printed so much that the tail is the quicker way to its result.
func (r reading) readFromBeginning(ctx context.Context, seen *progress) (*logStream, error) {
	seen.system.whole = false
	stream, err := r.api.openLog(ctx, r.priority, r.pod.ID, allLines(r.pod))
	if err != nil {
		return nil, err
	}

	earlier := seen.system
	seen.system = systemLog{}
	printed := 0
	err = r.readPast(stream, func(event logEvent) bool {
		if _, isOutput := seen.observe(r.ref, event); isOutput {
			printed++
		}
		return seen.outcome == "" && printed < progressTail
	})
	seen.system.whole = err == nil && seen.system.present && seen.system.attempts >= earlier.attempts
	if !seen.system.whole && !seen.system.mayHaveStarted() {
		seen.system = earlier
	}
	if seen.system.whole && seen.system.lastError != "" {
		seen.system.failedAt = r.api.clock.Now()
	}

	if err != nil || printed == progressTail && seen.outcome == "" {
		stream.close()
		return nil, err
	}
	return stream, nil
}

func (r reading) readPast(stream *logStream, visit func(logEvent) bool) error {
	r.recent.noteReopening()
	keepAndVisit := func(event logEvent) bool {
		r.recent.add(event)
		return visit(event)
	}
	if r.pod.stopped() {
		// All of its lines are past, whatever the host's clock says.
		return stream.drain(proofPause, keepAndVisit)
	}
	return stream.readBacklog(r.pause, keepAndVisit)
}
