package cloud

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// Launches sends one provider's launch calls, and keeps each claim's last one. The
// calls run beside the controller, so one that hangs holds up no other claim.
type Launches struct {
	client *Client
	poller *Poller
	clock  clock.PassiveClock

	inFlight sync.WaitGroup

	mu     sync.Mutex
	calls  map[types.UID]machine.Call
	closed bool
}

// Launch is one call to send.
type Launch struct {
	// Number counts the claim's launches, from 1.
	Number   int32
	Ref      providers.Ref
	Workload providers.Workload
	// Redact takes the values of Secrets out of an error's text, which may quote the request.
	Redact func(string) string
}

// NewLaunches takes the poller that is to remember each new instance, and to announce each reply.
func NewLaunches(client *Client, poller *Poller, clock clock.PassiveClock) *Launches {
	return &Launches{client: client, poller: poller, clock: clock, calls: map[types.UID]machine.Call{}}
}

// Send starts a call and returns at once. After Close it sends nothing.
func (l *Launches) Send(ctx context.Context, launch Launch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	if launch.Number == 1 {
		l.client.metrics.launches.WithLabelValues(l.client.Name()).Inc()
	}
	call := machine.Call{Number: launch.Number, SentAt: l.clock.Now()}
	l.calls[launch.Ref.Claim] = call
	l.inFlight.Go(func() { l.await(ctx, launch, call) })
}

func (l *Launches) await(ctx context.Context, launch Launch, call machine.Call) {
	// A shutdown must not cancel the call, as that would only make its outcome unknown.
	instance, err := l.client.launch(context.WithoutCancel(ctx), launch.Ref, launch.Workload)
	if err == nil {
		l.poller.remember(instance, call.SentAt)
	}
	call.RepliedAt = l.clock.Now()
	call.Record.Instance = instance
	call.Err = redact(err, launch.Redact)
	call.Jitter = rand.Float64()

	l.mu.Lock()
	if _, wanted := l.calls[launch.Ref.Claim]; wanted {
		l.calls[launch.Ref.Claim] = call
	}
	l.mu.Unlock()
	l.poller.announce(ctx, launch.Ref.Claim)
}

// redact cleans an error's text, and keeps a refusal a refusal.
func redact(err error, clean func(string) string) error {
	if err == nil {
		return nil
	}
	if refusal, refused := errors.AsType[*providers.Refusal](err); refused {
		return &providers.Refusal{Kind: refusal.Kind, Message: clean(refusal.Message), RetryAfter: refusal.RetryAfter}
	}
	return errors.New(clean(err.Error()))
}

// Last returns the last call that this process sent for a claim. It is zero if there was none.
func (l *Launches) Last(claim types.UID) machine.Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls[claim]
}

// Forget drops the call of a claim that is gone. Until then, the record keeps a first launch from being sent twice.
func (l *Launches) Forget(claim types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.calls, claim)
}

// Close makes Send do nothing from now on.
func (l *Launches) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
}

// Wait returns once every call has. Each has its provider's deadline. Close must come first.
func (l *Launches) Wait() { l.inFlight.Wait() }
