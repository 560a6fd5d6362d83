package modal

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	// fullAppList is the most stopped Apps that Modal lists. It leaves out those that stopped first.
	fullAppList = 250
	// maxSearchedApps bounds the calls of one search for a sandbox in stopped Apps.
	maxSearchedApps = 5
)

// apps knows the Apps that have had one name in one environment. To stop an App ends its
// sandboxes and frees its name, so the App that now has the name says nothing of what ran earlier.
type apps struct {
	name        string
	api         pb.ModalClientClient
	environment string
	clock       clock.PassiveClock
	// watchedSince is when this session began. Every later launch went to an App that it knows.
	watchedSince time.Time

	mu sync.Mutex
	// liveID is empty if no App had the name at the last look-up.
	liveID        string
	liveCreatedAt time.Time
	// stopped has the time by which each earlier App had stopped, by its id.
	stopped map[string]time.Time
	// lookedUp means that Modal has said which App has the name, and listed that its list of Apps has been read.
	lookedUp bool
	listed   bool
	// unlistedBefore is the time by which any App that is missing from that list had stopped. It is zero if none can be.
	unlistedBefore time.Time
}

func newApps(s *session, name string) *apps {
	return &apps{name: name, api: s.api, environment: s.environment, clock: s.clock, watchedSince: s.began, stopped: map[string]time.Time{}}
}

// live returns the id of the App at the last look-up, which is empty if there was none.
func (a *apps) live() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.liveID
}

// liveOrNew returns the id of the App to launch in.
func (a *apps) liveOrNew(ctx context.Context) (string, error) {
	if id := a.live(); id != "" {
		return id, nil
	}
	return a.getOrCreate(ctx, pb.ObjectCreationType_OBJECT_CREATION_TYPE_CREATE_IF_MISSING)
}

// lookUp asks which App has the name now. The id is empty if none has.
func (a *apps) lookUp(ctx context.Context) (string, error) {
	id, err := a.getOrCreate(ctx, pb.ObjectCreationType_OBJECT_CREATION_TYPE_UNSPECIFIED)
	if errors.Is(err, providers.ErrNotFound) {
		a.setLive("", time.Time{})
		return "", nil
	}
	return id, err
}

func (a *apps) lookUpOnce(ctx context.Context) error {
	a.mu.Lock()
	lookedUp := a.lookedUp
	a.mu.Unlock()
	if lookedUp {
		return nil
	}
	_, err := a.lookUp(ctx)
	return err
}

func (a *apps) getOrCreate(ctx context.Context, creation pb.ObjectCreationType) (string, error) {
	request := pb.AppGetOrCreateRequest_builder{AppName: a.name, EnvironmentName: a.environment, ObjectCreationType: creation}
	app, err := a.api.AppGetOrCreate(ctx, request.Build())
	if err != nil {
		return "", classify(err)
	}
	a.setLive(app.GetAppId(), timeOf(app.GetHandleMetadata().GetLifecycle().GetCreatedAt()))
	return app.GetAppId(), nil
}

func (a *apps) setLive(id string, createdAt time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.liveID != "" {
		a.stopped[a.liveID] = a.clock.Now()
	}
	// This also mends a late reply that took a new App for a stopped one.
	delete(a.stopped, id)
	a.lookedUp = true
	a.liveID = id
	a.liveCreatedAt = createdAt
}

// listOnce learns of the Apps that were stopped before this session began.
func (a *apps) listOnce(ctx context.Context) error {
	a.mu.Lock()
	listed := a.listed
	a.mu.Unlock()
	if listed {
		return nil
	}

	list, err := a.api.AppList(ctx, pb.AppListRequest_builder{EnvironmentName: a.environment}.Build())
	// A token may be allowed to run sandboxes, and not to list Apps. No repetition would help then.
	denied := status.Code(err) == codes.PermissionDenied || status.Code(err) == codes.Unimplemented
	if err != nil && !denied {
		return classify(err)
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.listed = true
	a.takeList(list.GetApps())
	if denied {
		a.unlistedBefore = a.watchedSince
	}
	return nil
}

func (a *apps) takeList(items []*pb.AppListResponse_AppListItem) {
	var stops []time.Time
	for _, item := range items {
		stoppedAt := timeOf(item.GetStoppedAt())
		if !stoppedAt.IsZero() {
			stops = append(stops, stoppedAt)
		}
		if isOver(item) && nameOf(item) == a.name {
			a.stopped[item.GetAppId()] = cmp.Or(stoppedAt, a.clock.Now())
		}
	}
	// Modal also leaves out an App that stopped hours ago, but that is longer than the provider's Retention.
	if len(stops) >= fullAppList {
		a.unlistedBefore = slices.MinFunc(append(stops, a.watchedSince), time.Time.Compare)
	}
}

func nameOf(item *pb.AppListResponse_AppListItem) string {
	return cmp.Or(item.GetName(), item.GetDescription())
}

func isOver(item *pb.AppListResponse_AppListItem) bool {
	return item.GetStoppedAt() > 0 || item.GetState() == pb.AppState_APP_STATE_STOPPING
}

// recent returns the ids of the live App, if there is one, and of those that were stopped last.
func (a *apps) recent() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	ids := slices.SortedFunc(maps.Keys(a.stopped), func(x, y string) int { return a.stopped[y].Compare(a.stopped[x]) })
	ids = ids[:min(len(ids), maxSearchedApps)]
	if a.liveID == "" {
		return ids
	}
	return slices.Insert(ids, 0, a.liveID)
}

// createdAt is that of the live App. It is zero if there is none.
func (a *apps) createdAt() time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.liveCreatedAt
}

// lostBefore returns the time by which the last of the earlier Apps had stopped. It is zero if there was none.
func (a *apps) lostBefore() time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := earliest(a.unlistedBefore, a.liveCreatedAt)
	for _, stoppedAt := range a.stopped {
		if stoppedAt.After(before) {
			before = stoppedAt
		}
	}
	return before
}
