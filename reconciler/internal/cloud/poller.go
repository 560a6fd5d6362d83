package cloud

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// Change names a claim that has news from its provider.
type Change = event.TypedGenericEvent[types.UID]

// Outages is told after each poll whether a provider's list works. A nil error ends an outage.
type Outages interface {
	SetOutage(provider string, err error)
}

// Poller keeps the latest record of each of a provider's instances. One list in each
// interval keeps them all fresh, so a running Pod costs no call of its own.
type Poller struct {
	client   *Client
	lastSeen *LastSeen
	outages  Outages
	clock    clock.Clock

	changes chan Change
	// polled is closed after the first list, whatever its outcome.
	polled chan struct{}

	mu      sync.Mutex
	records map[types.UID]Record
	// byPod has the keys of each Pod's records.
	byPod map[types.UID][]types.UID
	// listed means that a list has been complete, or that the provider has refused the credentials.
	listed bool
	// firstList is when the first usable list began. It may have lacked a region.
	firstList time.Time
	// lastGoodList is when the last one began. Only the polling goroutine writes it.
	lastGoodList time.Time
	// unconfirmed has each instance that a list has shown live, until a Get or a whole lag of lists has said otherwise.
	unconfirmed map[types.UID]listing
	// down means that the list has failed for too long for the records to be trusted.
	down bool
}

// Record is an instance, and when the provider last showed it.
type Record struct {
	Instance providers.Instance
	At       time.Time
}

// NewPoller returns a poller that does nothing until it is started.
func NewPoller(client *Client, lastSeen *LastSeen, outages Outages, clock clock.Clock) *Poller {
	return &Poller{
		client:   client,
		lastSeen: lastSeen,
		outages:  outages,
		clock:    clock,
		changes:  make(chan Change),
		polled:   make(chan struct{}),
		records:  map[types.UID]Record{},
		byPod:    map[types.UID][]types.UID{},

		unconfirmed: map[types.UID]listing{},
	}
}

// Changes has each claim that must look at its instance again. It must have one reader.
func (p *Poller) Changes() <-chan Change { return p.changes }

func (p *Poller) announce(ctx context.Context, claim types.UID) {
	select {
	case p.changes <- Change{Object: claim}:
	case <-ctx.Done():
	}
}

// Start polls until the context ends.
func (p *Poller) Start(ctx context.Context) error {
	p.poll(ctx)
	close(p.polled)
	waits.Every(ctx, p.clock, p.client.capabilities.PollInterval, p.poll)
	return nil
}

// Latest returns the newest record of an instance, if there is one that can be trusted. It waits for the first poll.
func (p *Poller) Latest(ctx context.Context, ref providers.Ref) (Record, bool) {
	select {
	case <-p.polled:
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	last, known := p.records[ref.Claim]
	if ref.ID == "" {
		// Any record is news to a claim that has no instance yet, even while the list is down.
		return last, known
	}
	return last, known && ref.ID == last.Instance.ID && !p.down
}

// OfPod returns the instances that carry a Pod's UID.
func (p *Poller) OfPod(pod types.UID) []providers.Instance {
	p.mu.Lock()
	defer p.mu.Unlock()
	var instances []providers.Instance
	for _, claim := range p.byPod[pod] {
		instances = append(instances, p.records[claim].Instance)
	}
	for _, ended := range p.client.recalledOf(pod) {
		if !slices.Contains(p.byPod[pod], ended.Claim) {
			instances = append(instances, ended)
		}
	}
	return instances
}

// Listed reports whether the provider has given a first complete list.
func (p *Poller) Listed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.listed
}

// Get asks the provider about one instance, and remembers the answer.
func (p *Poller) Get(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	askedAt := p.clock.Now()
	instance, err := p.client.Get(ctx, ref)
	if err == nil {
		p.remember(instance, askedAt)
	}
	if instance.State == providers.Ended || errors.Is(err, providers.ErrNotFound) {
		p.noteEnd(ref.Claim)
	}
	return instance, err
}

// Client is the one that the poller calls.
func (p *Poller) Client() *Client { return p.client }

// Install is the id that the provider's instances carry.
func (p *Poller) Install() string { return p.client.Install() }

// Down reports whether the list has an outage. No change of an instance is announced then.
func (p *Poller) Down() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.down
}

func (p *Poller) poll(ctx context.Context) {
	began := p.clock.Now()
	instances, err := p.client.List(ctx)
	if ctx.Err() != nil {
		return
	}

	var changed []types.UID
	switch {
	case Usable(err):
		// This comes after the list, so that an instance which ends in between is in one of the two.
		recalled := p.client.recall(ctx, err == nil, p.clock)
		p.outages.SetOutage(p.client.Name(), err)
		changed = p.takeList(instances, began, err == nil && recalled)
	case p.isOutage(err, began):
		p.outages.SetOutage(p.client.Name(), err)
		changed = p.takeOutage(ctx, err)
	}
	for _, claim := range changed {
		p.announce(ctx, claim)
	}
}

// isOutage tells a lasting failure of the list from one that may pass.
func (p *Poller) isOutage(err error, now time.Time) bool {
	patience := p.client.capabilities.Settle() + p.client.capabilities.PollInterval
	return providers.Refused(err, providers.Unauthorized) || now.Sub(p.lastGoodList) > patience
}

// takeList returns the claims that must look again.
func (p *Poller) takeList(instances []providers.Instance, began time.Time, complete bool) []types.UID {
	p.client.metrics.up.WithLabelValues(p.client.Name()).Set(1)
	var changed []types.UID
	for _, instance := range instances {
		if p.remember(instance, began) {
			changed = append(changed, instance.Claim)
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	recovered := p.down
	p.down = false
	p.noteList(instances, began)
	p.listed = p.listed || complete
	for claim, last := range p.records {
		// To be left out proves nothing. It only makes the claim ask for its instance by name.
		unlisted := last.At.Before(began)
		if unlisted {
			p.drop(claim)
		}
		if unlisted || recovered {
			changed = append(changed, claim)
		}
	}
	return changed
}

// takeOutage returns every claim when an outage begins, as each must now ask for itself.
func (p *Poller) takeOutage(ctx context.Context, cause error) []types.UID {
	p.client.metrics.up.WithLabelValues(p.client.Name()).Set(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	// Only a person can mend the credentials, so nothing waits for such a provider's list.
	p.listed = p.listed || providers.Refused(cause, providers.Unauthorized)
	if p.down {
		return nil
	}
	p.down = true
	log.FromContext(ctx).Error(cause, "Cannot list instances", "provider", p.client.Name())
	return slices.Collect(maps.Keys(p.records))
}

// remember keeps a record, and reports whether it is news.
func (p *Poller) remember(instance providers.Instance, askedAt time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.records[instance.Claim].Instance
	news := isNews(instance, last)
	if !news {
		instance = last
	}
	if instance.Pod != last.Pod {
		p.drop(instance.Claim)
		p.index(instance.Ref)
	}
	p.records[instance.Claim] = Record{Instance: instance, At: p.clock.Now()}

	billed := instance.State == providers.Running || instance.State == providers.Exited
	if billed && !instance.Unsure {
		// The time of the question counts, as the instance may have ended while the answer was on its way.
		p.lastSeen.note(instance.Claim, askedAt)
	}
	return news
}

func (p *Poller) index(ref providers.Ref) {
	if ref.Pod != "" {
		p.byPod[ref.Pod] = append(p.byPod[ref.Pod], ref.Claim)
	}
}

func (p *Poller) drop(claim types.UID) {
	pod := p.records[claim].Instance.Pod
	delete(p.records, claim)
	p.byPod[pod] = slices.DeleteFunc(p.byPod[pod], func(other types.UID) bool { return other == claim })
	if len(p.byPod[pod]) == 0 {
		delete(p.byPod, pod)
	}
}
