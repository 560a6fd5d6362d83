// Package images resolves an image's tag to a digest, as a cloud may cache a tag for good, and would then run an old image.
// For the agent, which displaces an image's own command, it also reads what that command is.
package images

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// keepFor is how long an answer serves the Pods that are older than it.
const keepFor = 30 * time.Second

// ErrPending means that the registry is being asked. The Pod is woken when it has answered.
var ErrPending = errors.New("the registry is being asked")

// Request is one Pod's image.
type Request struct {
	Pod   v1alpha1.PodRef
	Image string
	// Login is nil if the Pod has no pull secret for the image.
	Login *providers.RegistryLogin
	// NotBefore is a time by which the image had been pushed, if it was pushed for this Pod. No older answer will do.
	NotBefore time.Time
	// ConfigFor is an architecture, if the image's config is wanted too.
	ConfigFor string
}

// Image is what a registry has told. Either field may be missing, along with an error.
type Image struct {
	// Pinned is the image's name by its digest.
	Pinned string
	Config *v1alpha1.ImageConfig
}

// Resolver asks the registries beside the controllers, so that one which hangs holds up only its own Pods.
// It has one call out for each image and login, however many Pods wait for it.
type Resolver struct {
	clock    clock.PassiveClock
	answered chan event.TypedGenericEvent[v1alpha1.PodRef]

	mu      sync.Mutex
	lookups map[subject]*lookup
}

// subject is what is asked. It has the login, so that a Pod learns nothing by another's pull secret.
type subject struct {
	image     string
	login     providers.RegistryLogin
	configFor string
}

// lookup is what is known of a subject.
type lookup struct {
	last answer
	// waiting has the Pods that need a call which has not begun yet, and asking those of the call that is out.
	waiting sets.Set[v1alpha1.PodRef]
	asking  sets.Set[v1alpha1.PodRef]
	busy    bool
}

// answer is the outcome of one call.
type answer struct {
	askedAt    time.Time
	answeredAt time.Time
	askedFor   sets.Set[v1alpha1.PodRef]
	image      Image
	err        error
}

// NewResolver returns a resolver that has asked nothing yet.
func NewResolver(clock clock.PassiveClock) *Resolver {
	return &Resolver{clock: clock, answered: make(chan event.TypedGenericEvent[v1alpha1.PodRef]), lookups: map[subject]*lookup{}}
}

// Answered has each Pod that got ErrPending, once it should ask again. It must have one reader.
func (r *Resolver) Answered() <-chan event.TypedGenericEvent[v1alpha1.PodRef] { return r.answered }

// Resolve returns what the registry has told, and never waits. Its error is ErrPending, ErrNotFound, or why the registry was of no use.
func (r *Resolver) Resolve(ctx context.Context, request Request) (Image, error) {
	if strings.Contains(request.Image, "@") && request.ConfigFor == "" {
		return Image{Pinned: request.Image}, nil
	}
	asked := subject{image: request.Image, configFor: request.ConfigFor}
	if request.Login != nil {
		asked.login = *request.Login
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.lookupOf(asked)
	if r.serves(known.last, request) {
		return known.last.image, known.last.err
	}
	if !known.asking.Has(request.Pod) {
		known.waiting.Insert(request.Pod)
	}
	if !known.busy {
		known.busy = true
		go r.askWhileWanted(ctx, asked, known)
	}
	return Image{}, ErrPending
}

// lookupOf must be called under the lock.
func (r *Resolver) lookupOf(asked subject) *lookup {
	if r.lookups[asked] == nil {
		maps.DeleteFunc(r.lookups, func(_ subject, old *lookup) bool { return !old.busy && r.clock.Since(old.last.answeredAt) > keepFor })
		r.lookups[asked] = &lookup{waiting: sets.New[v1alpha1.PodRef]()}
	}
	return r.lookups[asked]
}

func (r *Resolver) serves(last answer, request Request) bool {
	recent := r.clock.Since(last.answeredAt) <= keepFor
	return recent && (last.askedAt.After(request.NotBefore) || last.askedFor.Has(request.Pod))
}

func (r *Resolver) askWhileWanted(ctx context.Context, asked subject, known *lookup) {
	for pods := r.takeWaiting(known); len(pods) > 0; pods = r.takeWaiting(known) {
		latest := answer{askedAt: r.clock.Now(), askedFor: pods}
		latest.image, latest.err = askRegistry(ctx, asked)
		latest.answeredAt = r.clock.Now()

		r.mu.Lock()
		known.last = latest
		r.mu.Unlock()
		r.wake(ctx, pods)
	}
}

// takeWaiting returns the Pods of the next call. If there are none, the lookup is no longer busy.
func (r *Resolver) takeWaiting(known *lookup) sets.Set[v1alpha1.PodRef] {
	r.mu.Lock()
	defer r.mu.Unlock()
	known.asking = known.waiting
	known.waiting = sets.New[v1alpha1.PodRef]()
	known.busy = len(known.asking) > 0
	return known.asking
}

func (r *Resolver) wake(ctx context.Context, pods sets.Set[v1alpha1.PodRef]) {
	for pod := range pods {
		select {
		case r.answered <- event.TypedGenericEvent[v1alpha1.PodRef]{Object: pod}:
		case <-ctx.Done():
		}
	}
}
