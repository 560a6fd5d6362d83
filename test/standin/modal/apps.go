package modal

import (
	"context"
	"slices"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxListedStoppedApps is how many of the latest stopped Apps a list shows.
const maxListedStoppedApps = 250

// Remains is what Modal still shows of the sandboxes of a stopped App. Its documentation does not say.
type Remains int

// The possibilities.
const (
	// Listed means that they are listed like any others that have finished.
	Listed Remains = iota
	// Unlisted means that the App's list is empty, and that their results can still be had by id.
	Unlisted
	// Forgotten means that neither the App nor its sandboxes are found by id.
	Forgotten
)

type app struct {
	id          string
	name        string
	environment string
	created     time.Time
	// stopped is zero while the App is deployed.
	stopped time.Time
}

func (s *Server) remainsOf(a *app) Remains {
	if a.stopped.IsZero() {
		return Listed
	}
	return s.settings.StoppedApps
}

func (s *Server) findApp(id string) (*app, error) {
	for _, a := range s.apps {
		if a.id == id && s.remainsOf(a) != Forgotten {
			return a, nil
		}
	}
	return nil, status.Error(codes.NotFound, "App not found")
}

// liveApp returns an App in which something can be created.
func (s *Server) liveApp(id string) (*app, error) {
	a, err := s.findApp(id)
	if err == nil && !a.stopped.IsZero() {
		return nil, status.Error(codes.FailedPrecondition, "App is stopped")
	}
	return a, err
}

// AppGetOrCreate finds only a deployed App. The name of a stopped one goes to a new App, with a new id.
func (s *Server) AppGetOrCreate(_ context.Context, r *pb.AppGetOrCreateRequest) (*pb.AppGetOrCreateResponse, error) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	environment := environmentOf(r.GetEnvironmentName())
	for _, a := range s.apps {
		if a.name == r.GetAppName() && a.environment == environment && a.stopped.IsZero() {
			return a.handle(), nil
		}
	}
	if r.GetObjectCreationType() != pb.ObjectCreationType_OBJECT_CREATION_TYPE_CREATE_IF_MISSING {
		return nil, status.Error(codes.NotFound, "App not found")
	}
	created := &app{id: newID("ap"), name: r.GetAppName(), environment: environment, created: time.Now()}
	s.apps = append(s.apps, created)
	return created.handle(), nil
}

func (a *app) handle() *pb.AppGetOrCreateResponse {
	lifecycle := pb.AppLifecycle_builder{AppState: pb.AppState_APP_STATE_DEPLOYED, CreatedAt: seconds(a.created)}
	metadata := pb.AppHandleMetadata_builder{AppId: a.id, EnvironmentName: a.environment, Lifecycle: lifecycle.Build()}
	return pb.AppGetOrCreateResponse_builder{AppId: a.id, HandleMetadata: metadata.Build()}.Build()
}

// AppList returns an environment's deployed Apps, and those that were stopped last.
func (s *Server) AppList(_ context.Context, r *pb.AppListRequest) (*pb.AppListResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var deployed, stopped []*pb.AppListResponse_AppListItem
	for _, a := range slices.Backward(s.apps) {
		if a.environment != environmentOf(r.GetEnvironmentName()) {
			continue
		}
		item := pb.AppListResponse_AppListItem_builder{AppId: a.id, Description: a.name, CreatedAt: seconds(a.created)}
		if a.stopped.IsZero() {
			item.State = pb.AppState_APP_STATE_DEPLOYED
			item.Name = a.name
			deployed = append(deployed, item.Build())
			continue
		}
		item.State = pb.AppState_APP_STATE_STOPPED
		item.StoppedAt = seconds(a.stopped)
		stopped = append(stopped, item.Build())
	}
	stopped = stopped[:min(len(stopped), maxListedStoppedApps)]
	return pb.AppListResponse_builder{Apps: slices.Concat(deployed, stopped)}.Build(), nil
}

// StopApp does what `modal app stop` would, to every App.
func (s *Server) StopApp() { s.StopAppNamed("") }

// StopAppNamed is StopApp for one App, or for all if the name is empty.
func (s *Server) StopAppNamed(name string) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	isMeant := func(a *app) bool { return name == "" || a.name == name }
	for _, sandbox := range s.sandboxes {
		if isMeant(sandbox.app) {
			s.finish(sandbox, pb.GenericResult_GENERIC_STATUS_TERMINATED, 0)
		}
	}
	for _, a := range s.apps {
		if isMeant(a) && a.stopped.IsZero() {
			a.stopped = time.Now()
		}
	}
}

// RenameApps gives every App a name, as if an earlier release had made it.
func (s *Server) RenameApps(name string) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	for _, a := range s.apps {
		a.name = name
	}
}

// AppName returns that of the App which the sandbox is in.
func (sb Sandbox) AppName() string { return sb.app.name }

// RunOtherApps adds Apps that stop at once, as each `modal run` in the default environment does.
func (s *Server) RunOtherApps(count int) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	for range count {
		now := time.Now()
		s.apps = append(s.apps, &app{id: newID("ap"), name: "other", environment: environmentOf(""), created: now, stopped: now})
	}
}
