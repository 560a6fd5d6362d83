package modal

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	sdk "github.com/modal-labs/modal-client/go"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// instanceOf translates Modal's record of a sandbox.
func (s *session) instanceOf(ctx context.Context, info *pb.SandboxInfo) providers.Instance {
	tags := map[string]string{}
	for _, t := range info.GetTags() {
		tags[t.GetTagName()] = t.GetTagValue()
	}
	task := info.GetTaskInfo()
	instance := providers.Instance{
		Ref: providers.Ref{
			Install: tags[installTag],
			Claim:   types.UID(tags[claimTag]),
			Pod:     types.UID(tags[podTag]),
			ID:      info.GetId(),
			Account: s.account,
		},
		CreatedAt: timeOf(info.GetCreatedAt()),
		StartedAt: timeOf(task.GetStartedAt()),
		ReadyAt:   timeOf(info.GetReadyAt()),
		EndedAt:   timeOf(task.GetFinishedAt()),

		AcceleratorID: info.GetResourceInfo().GetGpuType(),
		Agent:         providers.AgentRecord{KeyGeneration: tags[agentTag]},
	}

	// With no such tag, or a mangled one, the sandbox has no quote.
	instance.Quote, _ = catalog.ParseRate(tags[quoteTag])

	// A task can have an id long before it has a machine, so only its start time shows that it runs.
	switch {
	case !instance.EndedAt.IsZero():
		instance.State = providers.Ended
	case !instance.StartedAt.IsZero():
		instance.State = providers.Running
	default:
		instance.State = providers.Queued
	}

	lifetime := time.Duration(info.GetTimeoutSecs()) * time.Second
	instance = withResult(instance, task.GetResult(), lifetime)
	if instance.State == providers.Running && tags[publicTag] != "" {
		instance.Endpoint = s.endpoint(ctx, info)
	}
	return instance
}

// withResult marks the instance as ended if Modal has a result for it. It goes by the result's status,
// because a failure's exit code can read as 0. It leaves out Modal's own text, which may quote the command.
func withResult(instance providers.Instance, result *pb.GenericResult, lifetime time.Duration) providers.Instance {
	if failure := mountFailure(result); failure != "" {
		instance.State = providers.Ended
		instance.Cause = providers.CauseStartError
		instance.Message = failure
		return instance
	}

	switch result.GetStatus() {
	case pb.GenericResult_GENERIC_STATUS_UNSPECIFIED:
		return instance
	case pb.GenericResult_GENERIC_STATUS_SUCCESS:
		instance.Cause = providers.CauseExit
		instance.ExitCode = new(result.GetExitcode())
	case pb.GenericResult_GENERIC_STATUS_FAILURE:
		instance.Cause = providers.CauseExit
		if result.GetExitcode() != 0 {
			instance.ExitCode = new(result.GetExitcode())
		} else {
			instance.Message = "Modal reports a failure, and no exit code"
		}
	case pb.GenericResult_GENERIC_STATUS_INIT_FAILURE:
		instance.Cause = providers.CauseStartError
		instance.Message = "Modal could not start the container; its dashboard has the cause, under " + instance.ID
	case pb.GenericResult_GENERIC_STATUS_TIMEOUT:
		instance.Cause = providers.CauseTimeout
		if lifetime > 0 && lifetime < maxLifetime {
			instance.Message = "Modal ended the sandbox at the deadline that Nebula had set"
		} else {
			instance.Message = "Modal ended the sandbox at its limit of 24 hours"
		}
	case pb.GenericResult_GENERIC_STATUS_TERMINATED:
		instance.Cause = providers.CauseTerminated
	case pb.GenericResult_GENERIC_STATUS_INTERNAL_FAILURE:
		instance.Cause = providers.CausePreempted
		instance.Message = "Modal preempted the sandbox, or lost its machine"
	case pb.GenericResult_GENERIC_STATUS_MEMORY_MANAGER_EVICTION:
		instance.Cause = providers.CauseEvicted
		instance.Message = "Modal evicted the sandbox to free memory: raise the Pod's memory request"
	default:
		instance.Message = "Modal ended the sandbox with " + result.GetStatus().String()
	}
	instance.State = providers.Ended
	return instance
}

// endpoint returns the URLs of a sandbox's tunnels. Once Modal has given them, they are cached.
func (s *session) endpoint(ctx context.Context, info *pb.SandboxInfo) string {
	s.mu.Lock()
	cached := s.endpoints[info.GetId()]
	s.mu.Unlock()
	if cached != "" {
		return cached
	}

	tunnels := s.tunnelsOf(ctx, info.GetId(), info.GetTunnels())
	slices.SortFunc(tunnels, func(a, b *pb.TunnelData) int {
		return cmp.Compare(a.GetContainerPort(), b.GetContainerPort())
	})
	var urls []string
	for _, data := range tunnels {
		if data.HasUnencryptedHost() && data.GetContainerPort() == protocol.Port {
			continue
		}
		tunnel := sdk.Tunnel{Host: data.GetHost(), Port: int(data.GetPort())}
		urls = append(urls, tunnel.URL())
	}
	endpoint := strings.Join(urls, ",")

	s.mu.Lock()
	defer s.mu.Unlock()
	s.endpoints[info.GetId()] = endpoint
	return endpoint
}

// tunnelsOf asks for a sandbox's tunnels unless they were listed. A failure only delays them, and must not fail the list.
func (s *session) tunnelsOf(ctx context.Context, id string, listed []*pb.TunnelData) []*pb.TunnelData {
	if len(listed) > 0 {
		return listed
	}
	reply, _ := s.api.SandboxGetTunnels(ctx, pb.SandboxGetTunnelsRequest_builder{SandboxId: id, Timeout: 0.1}.Build())
	return reply.GetTunnels()
}

// pruneEndpoints drops the cached endpoints of sandboxes that are no longer listed.
func (s *session) pruneEndpoints(listed map[string]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.endpoints, func(id, _ string) bool { return !listed[id] })
}

// timeOf converts Modal's Unix seconds, in which zero means not yet.
func timeOf(seconds float64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(math.Round(seconds * 1e6)))
}
