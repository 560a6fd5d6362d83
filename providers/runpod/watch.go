package runpod

import (
	"context"
	"time"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	// progressTail is enough lines of backlog to include the wrapper's last status line.
	progressTail = 100
	// stallTimeout is how long a stream may be silent before it is opened again. A stream can stall without closing.
	stallTimeout = 5 * time.Minute
	// maxReadFailures is how many reads in a row, over about a minute, must fail for a log to count as unreadable.
	maxReadFailures = 7

	// The pause before a stream is opened again doubles from minBackoff to maxBackoff.
	minBackoff = time.Second
	maxBackoff = time.Minute
	// watchIdleTimeout is how long a watch goes on after anyone last asked for its progress.
	watchIdleTimeout = time.Minute
)

// watch follows one pod's log. Its open stream costs no API calls while the pod runs.
type watch struct {
	ref  providers.Ref
	stop context.CancelFunc
	// failures counts the reads in a row that failed. Only the watch's goroutine uses it.
	failures int

	// The provider's lock guards these fields.
	progress  progress
	lastAsked time.Time
}

// watchedProgress returns what a pod's watch has read so far, and starts the watch if there is none.
func (p *provider) watchedProgress(ref providers.Ref) progress {
	p.mu.Lock()
	defer p.mu.Unlock()

	w := p.watches[ref.ID]
	if w == nil {
		ctx, stop := context.WithCancel(context.Background())
		w = &watch{ref: ref, stop: stop}
		p.watches[ref.ID] = w
		go p.runWatch(ctx, w)
	}
	w.lastAsked = p.clock.Now()
	return w.progress
}

// runWatch reopens the log whenever its stream ends, until the watch is stopped or idle.
func (p *provider) runWatch(ctx context.Context, w *watch) {
	defer p.removeWatch(w)

	backoff := minBackoff
	for {
		began := p.clock.Now()
		p.followLog(ctx, w)
		if p.clock.Since(began) > maxBackoff {
			backoff = minBackoff
		}

		select {
		case <-p.clock.After(backoff):
		case <-ctx.Done():
			return
		}
		if p.isIdle(w) {
			return
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// followLog updates a watch from one stream of the log. It opens none if the outcome is already known.
func (p *provider) followLog(ctx context.Context, w *watch) {
	p.mu.Lock()
	seen := w.progress
	p.mu.Unlock()

	a, err := p.api.Get(ctx)
	if err != nil || seen.outcome != "" {
		return
	}
	err = a.readLog(ctx, w.ref, progressTail, stallTimeout, func(event logEvent) bool {
		if event.endOfBacklog {
			seen.caughtUp = true
		} else {
			seen.observe(w.ref, event)
		}
		w.failures = 0
		seen.readError = ""
		p.setProgress(w, seen)
		return seen.outcome == ""
	})
	if err == nil || providers.Refused(err, providers.Throttled) {
		return
	}

	// The failure is recorded because a stopped pod may have no log at all, and must still be deleted.
	w.failures++
	if w.failures == maxReadFailures {
		seen.readError = err.Error()
		p.setProgress(w, seen)
	}
}

func (p *provider) setProgress(w *watch, seen progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w.progress = seen
}

func (p *provider) isIdle(w *watch) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.clock.Since(w.lastAsked) >= watchIdleTimeout
}

func (p *provider) removeWatch(w *watch) {
	w.stop()

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.watches, w.ref.ID)
}

// readProgress reads a pod's backlog once, without a watch. It returns what it could read within a few seconds.
func (a *api) readProgress(ctx context.Context, ref providers.Ref) progress {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()

	var seen progress
	// A log that cannot be read must not keep the pod running.
	_ = a.readLog(ctx, ref, progressTail, stallTimeout, func(event logEvent) bool {
		if event.endOfBacklog {
			return false
		}
		seen.observe(ref, event)
		return seen.outcome == ""
	})
	return seen
}
