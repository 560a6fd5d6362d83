package modal

import (
	"context"
	"slices"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/protobuf/proto"
)

// SandboxList returns one page, newest first.
func (s *Server) SandboxList(_ context.Context, r *pb.SandboxListRequest) (*pb.SandboxListResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var page pb.SandboxListResponse_builder
	owner, err := s.findApp(r.GetAppId())
	if err != nil {
		return nil, err
	}
	// Modal's SDKs name the environment beside the App, so the server may well need it.
	elsewhere := owner.environment != environmentOf(r.GetEnvironmentName())
	if s.settings.Lagging || elsewhere || s.remainsOf(owner) == Unlisted {
		return page.Build(), nil
	}
	for _, sandbox := range slices.Backward(s.sandboxes) {
		if s.settings.Stale {
			sandbox = sandbox.asCreated()
		}
		if len(page.Sandboxes) == s.settings.PageSize {
			break
		}
		if sandbox.matches(r) {
			page.Sandboxes = append(page.Sandboxes, s.describe(sandbox))
		}
	}
	return page.Build(), nil
}

func (sb *Sandbox) asCreated() *Sandbox {
	return &Sandbox{ID: sb.ID, Definition: sb.Definition, Created: sb.Created, app: sb.app, tags: sb.tags}
}

// matches reports whether the sandbox passes every filter of a list request.
func (sb *Sandbox) matches(r *pb.SandboxListRequest) bool {
	if sb.app.id != r.GetAppId() {
		return false
	}
	if sb.Result != nil && !r.GetIncludeFinished() {
		return false
	}
	if before := r.GetBeforeTimestamp(); before > 0 && seconds(sb.Created) >= before {
		return false
	}
	for _, wanted := range r.GetTags() {
		if !slices.ContainsFunc(sb.tags, func(tag *pb.SandboxTag) bool { return proto.Equal(tag, wanted) }) {
			return false
		}
	}
	return true
}

// describe returns a sandbox's entry in a list.
func (s *Server) describe(sandbox *Sandbox) *pb.SandboxInfo {
	info := pb.SandboxInfo_builder{
		Id:           sandbox.ID,
		AppId:        sandbox.app.id,
		Name:         sandbox.Definition.GetName(),
		Tags:         sandbox.tags,
		CreatedAt:    seconds(sandbox.Created),
		TimeoutSecs:  sandbox.Definition.GetTimeoutSecs(),
		ResourceInfo: pb.ResourceInfo_builder{GpuType: sandbox.Definition.GetResources().GetGpuConfig().GetGpuType()}.Build(),
	}
	if !s.settings.NoTask || !sandbox.Started.IsZero() {
		info.TaskInfo = pb.TaskInfo_builder{
			Id:         taskPrefix + sandbox.ID,
			StartedAt:  seconds(sandbox.Started),
			FinishedAt: seconds(sandbox.Finished),
			Result:     sandbox.Result,
		}.Build()
	}
	if !sandbox.ready.IsZero() {
		info.ReadyAt = new(seconds(sandbox.ready))
	}
	return info.Build()
}
