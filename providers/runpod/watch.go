package runpod

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/nebula-gitops/nebula/providers"
)

// watchIdleTimeout is how long a watch goes on after its pod was last seen.
const watchIdleTimeout = 3 * time.Minute

// watch holds what is known of one pod. A follower keeps it up to date from the pod's log.
type watch struct {
	ref  providers.Ref
	stop context.CancelFunc
	// looked is closed once the first reading of the log has ended, whatever its outcome.
	looked     chan struct{}
	markLooked func()
	// stopped is closed once the pod has been seen stopped.
	stopped chan struct{}
	recent  *recentOutput

	mu       sync.Mutex
	pod      pod
	lastSeen time.Time
	// stopSeenAt is when stopped was closed.
	stopSeenAt time.Time
	progress   progress
	// startShown means that a caller has had a record that is not Starting.
	startShown bool
	// address is the agent's, by the latest record that had one.
	address string
	search  addressSearch
}

// watchOf returns a pod's watch, which it starts if there is none, and gives it the pod's latest record.
func (p *provider) watchOf(ref providers.Ref, pod pod) *watch {
	p.mu.Lock()
	defer p.mu.Unlock()

	earlier := p.watches[pod.ID]
	if earlier != nil && earlier.update(pod, p.clock.Now()) {
		return earlier
	}

	ctx, stop := context.WithCancel(context.Background())
	w := &watch{ref: ref, stop: stop, looked: make(chan struct{}), stopped: make(chan struct{}), recent: &recentOutput{ref: ref}}
	w.markLooked = sync.OnceFunc(func() { close(w.looked) })
	w.update(pod, p.clock.Now())
	if earlier != nil {
		earlier.stop()
		w.progress.keepStart(earlier.seen())
	}
	p.watches[pod.ID] = w
	go func() {
		defer p.removeWatch(w)
		newFollower(p, w).run(ctx)
	}()
	return w
}

// watched returns a pod's watch, or nil.
func (p *provider) watched(id string) *watch {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.watches[id]
}

func (p *provider) removeWatch(w *watch) {
	w.stop()
	w.markLooked()

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watches[w.ref.ID] == w {
		delete(p.watches, w.ref.ID)
	}
}

// update takes in a pod's record. It returns false if the pod has been started again after a stop, and needs a new watch.
func (w *watch) update(pod pod, now time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pod.stopped() && !pod.stopped() && w.progress.outcome == "" {
		return false
	}
	if pod.stopped() && w.stopSeenAt.IsZero() {
		w.stopSeenAt = now
		close(w.stopped)
	}
	w.pod = pod
	w.address = cmp.Or(pod.agentAddress(), w.address)
	w.lastSeen = now
	return true
}

// keepAlive stands in for a record that RunPod's rate limit has held back.
func (w *watch) keepAlive(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastSeen = now
}

// record returns RunPod's latest record of the pod, and when it was first seen stopped.
func (w *watch) record() (latest pod, stopSeenAt time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pod, w.stopSeenAt
}

func (w *watch) seen() progress {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.progress
}

// publish stores what the follower has read. A start that was learnt in another way stays.
func (w *watch) publish(seen progress) {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen.keepStart(w.progress)
	w.progress = seen
}

// show completes a pod's record for a caller.
func (w *watch) show(instance *providers.Instance, pod pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progress.applyTo(instance, pod)
	instance.Agent.Address = w.address
	w.startShown = w.startShown || !instance.Starting
}

// mayHaveRunUnshown reports whether callers still take the pod for Starting, though its command may have run.
func (w *watch) mayHaveRunUnshown() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.progress
	return !w.startShown && !seen.outcome.failsOver() && (seen.mayHaveRun() || !seen.system.present)
}

func (w *watch) observeRuntime(pod pod, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.address = cmp.Or(pod.agentAddress(), w.address)
	w.progress.observeRuntime(pod, now)
}

func (w *watch) isIdle(now time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return now.Sub(w.lastSeen) >= watchIdleTimeout
}

// awaitLook waits for the first reading of the log, for at most a limit.
func (w *watch) awaitLook(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience(ctx, limit))
	defer cancel()
	select {
	case <-w.looked:
	case <-ctx.Done():
	}
}
