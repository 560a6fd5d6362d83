package modal

import (
	"context"
	"slices"
	"strings"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"

	"github.com/nebula-gitops/nebula/providers"
)

// sharedAppName is the App that once had the sandboxes of every install. Stored claims may still run in it.
const sharedAppName = "nebula"

// ownAppName is the App that an install launches in. Modal bills by App, so each has its own.
func ownAppName(install string) string { return sharedAppName + "-" + install }

// installApps are those in which an install's sandboxes can be.
type installApps struct {
	own    *apps
	shared *apps
}

func (s *session) appsOf(install string) installApps {
	return installApps{own: s.appsNamed(ownAppName(install)), shared: s.appsNamed(sharedAppName)}
}

func (s *session) appsNamed(name string) *apps {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.apps[name] == nil {
		s.apps[name] = newApps(s, name)
	}
	return s.apps[name]
}

// lookUp returns the ids of the Apps that are live now.
func (i installApps) lookUp(ctx context.Context) ([]string, error) {
	var ids []string
	for _, named := range []*apps{i.own, i.shared} {
		id, err := named.lookUp(ctx)
		if err != nil {
			return nil, err
		}
		if id != "" {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// listOnce learns of the Apps from before this session began.
func (i installApps) listOnce(ctx context.Context) error {
	if err := i.own.listOnce(ctx); err != nil {
		return err
	}
	if err := i.shared.listOnce(ctx); err != nil {
		return err
	}
	return i.shared.lookUpOnce(ctx)
}

// refresh catches up with any stop.
func (i installApps) refresh(ctx context.Context) error {
	if err := i.listOnce(ctx); err != nil {
		return err
	}
	_, err := i.lookUp(ctx)
	return err
}

// recent returns the ids of the live Apps, and of those that were stopped last.
func (i installApps) recent() []string {
	return slices.Concat(i.own.recent(), i.shared.recent())
}

// notFound returns the error for a sandbox that no list shows. Modal does not
// promise to list the sandboxes of a stopped App, so one that is older than a stop may have run.
func (i installApps) notFound() error {
	// No launch has gone to the shared App since the install has had its own.
	lostInShared := earliest(i.shared.lostBefore(), i.own.createdAt())
	before := slices.MaxFunc([]time.Time{i.own.lostBefore(), lostInShared}, time.Time.Compare)
	if before.IsZero() {
		return providers.ErrNotFound
	}
	return providers.RecordsLost{Before: before}
}

// earliest returns a time, or a bound on it if that is known and comes first.
func earliest(moment, bound time.Time) time.Time {
	if !bound.IsZero() && bound.Before(moment) {
		return bound
	}
	return moment
}

// liveAppsOfAll returns the ids of every install's Apps.
func (s *session) liveAppsOfAll(ctx context.Context) ([]string, error) {
	list, err := s.api.AppList(ctx, pb.AppListRequest_builder{EnvironmentName: s.environment}.Build())
	if err != nil {
		return nil, classify(err)
	}
	var ids []string
	for _, item := range list.GetApps() {
		name := nameOf(item)
		if !isOver(item) && (name == sharedAppName || strings.HasPrefix(name, ownAppName(""))) {
			ids = append(ids, item.GetAppId())
		}
	}
	return ids, nil
}
