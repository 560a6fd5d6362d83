package modal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"golang.org/x/sync/errgroup"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
)

const (
	// One List spends this much on the agents whose boot or address it lacks. The rest come first in the next.
	agentsBudget = 2 * time.Second
	agentsAtOnce = 16
	// lastNoticeWait is how long after a sandbox's end Modal may take to mark the end of its log.
	lastNoticeWait = time.Minute
)

// errEnough ends a call for logs early.
var errEnough = errors.New("the rest of the log is not needed")

// agents has what this process has learnt of the agent in each sandbox. It keeps no call open: a List looks
// only until it has the boot and the address, and a Get reads the notices that have come since.
type agents struct {
	clock clock.PassiveClock

	mu   sync.Mutex
	byID map[string]agentState
}

// agentState is one agent's record, and how far the sandbox's stderr has been read for it.
type agentState struct {
	record      providers.AgentRecord
	lastEntryID string
	// partial is a line that has not ended, as an entry may stop anywhere.
	partial string
	// entries counts those that were read, so that a slow reading cannot undo a later one.
	entries  int
	ended    bool
	lookedAt time.Time
}

func (a *agents) stateOf(instance providers.Instance) agentState {
	a.mu.Lock()
	defer a.mu.Unlock()
	state := a.byID[instance.ID]
	state.record.KeyGeneration = cmp.Or(state.record.KeyGeneration, instance.Agent.KeyGeneration)
	return state
}

func (a *agents) store(id string, state agentState) {
	a.mu.Lock()
	defer a.mu.Unlock()
	state.lookedAt = a.clock.Now()
	if state.entries >= a.byID[id].entries {
		a.byID[id] = state
	}
}

// prune forgets the sandboxes that are no longer listed. One that has ended keeps its place in the log while Gets still read that.
func (a *agents) prune(listed map[string]bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.byID, func(id string, state agentState) bool {
		return !listed[id] && a.clock.Since(state.lookedAt) > lastNoticeWait
	})
}

// addToList gives listed instances their agents' records. It reports no failure, as the next List tries again.
func (a *agents) addToList(ctx context.Context, s *session, instances []providers.Instance) {
	due := slices.DeleteFunc(slices.Clone(instances), func(instance providers.Instance) bool {
		record := a.stateOf(instance).record
		hasAgent := record.KeyGeneration != ""
		isComplete := record.Boot != "" && record.Address != ""
		return !hasAgent || instance.State != providers.Running || isComplete
	})
	slices.SortStableFunc(due, func(x, y providers.Instance) int { return a.stateOf(x).lookedAt.Compare(a.stateOf(y).lookedAt) })

	ctx, cancel := context.WithTimeout(ctx, agentsBudget)
	defer cancel()
	var looks errgroup.Group
	looks.SetLimit(agentsAtOnce)
	for _, instance := range due {
		if ctx.Err() != nil {
			break
		}
		looks.Go(func() error {
			_, err := a.look(ctx, s, instance, func(state agentState) bool { return state.record.Boot != "" })
			return err
		})
	}
	_ = looks.Wait()

	for i := range instances {
		instances[i].Agent = a.stateOf(instances[i]).record
	}
}

// addToRecord gives an instance all of its agent's notices. It fails for one that has ended while its last notice may still come.
func (a *agents) addToRecord(ctx context.Context, s *session, instance *providers.Instance) error {
	if !mayHaveNotices(*instance) {
		return nil
	}

	state, err := a.look(ctx, s, *instance, func(agentState) bool { return false })
	instance.Agent = state.record
	hasResult := state.record.Run != nil && state.record.Run.Finished
	switch {
	case instance.State != providers.Ended || state.ended || hasResult:
		return nil
	case err == nil && a.clock.Since(instance.EndedAt) > lastNoticeWait:
		return nil
	case err == nil:
		return errors.New("the sandbox has ended, and its log does not have the agent's last notice yet")
	case isLasting(err):
		return nil
	default:
		return fmt.Errorf("the sandbox has ended, and its log cannot be read for the agent's last notice: %w", err)
	}
}

func mayHaveNotices(instance providers.Instance) bool {
	if instance.CreatedAt.IsZero() {
		// A sandbox that no list shows comes without its tags and its times.
		return instance.State == providers.Ended
	}
	return instance.Agent.KeyGeneration != "" && !instance.StartedAt.IsZero()
}

// isLasting reports whether Modal would refuse the same call again.
func isLasting(err error) bool {
	err = classify(err)
	return errors.Is(err, providers.ErrNotFound) || providers.Refused(err, providers.Unauthorized) || providers.Refused(err, providers.BadWorkload)
}

// look asks for the address if that is not known. It then reads the notices that are there, until it has enough.
func (a *agents) look(ctx context.Context, s *session, instance providers.Instance, enough func(agentState) bool) (agentState, error) {
	state := a.stateOf(instance)
	defer func() { a.store(instance.ID, state) }()

	if instance.State == providers.Running && state.record.Address == "" {
		state.record.Address = agentAddress(s.tunnelsOf(ctx, instance.ID, nil))
	}

	stream := s.newLogStream(instance.ID, pb.FileDescriptor_FILE_DESCRIPTOR_STDERR)
	stream.lastEntryID = cmp.Or(state.lastEntryID, firstEntry)
	began := a.clock.Now()
	for behind := true; behind && !state.ended && !enough(state); {
		behind = false
		err := stream.read(ctx, backlogCallSeconds, func(entries []*pb.TaskLogs) error {
			for _, entry := range entries {
				behind = timeOf(entry.GetTimestamp()).Before(began)
				state.take(entry.GetData())
			}
			state.lastEntryID = stream.lastEntryID
			state.ended = stream.ended
			if enough(state) {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			return state, err
		}
	}
	return state, nil
}

func (s *agentState) take(text string) {
	s.entries++
	lines := strings.Split(s.partial+text, "\n")
	for _, line := range lines[:len(lines)-1] {
		s.record.Read([]byte(line))
	}
	// A line that is cut here is too long to be a notice.
	rest := lines[len(lines)-1]
	s.partial = strings.Clone(rest[:min(len(rest), protocol.MaxReply)])
}

// agentAddress is empty until Modal has opened the agent's tunnel.
func agentAddress(tunnels []*pb.TunnelData) string {
	for _, tunnel := range tunnels {
		if tunnel.GetContainerPort() == protocol.Port && tunnel.HasUnencryptedHost() {
			return net.JoinHostPort(tunnel.GetUnencryptedHost(), strconv.Itoa(int(tunnel.GetUnencryptedPort())))
		}
	}
	return ""
}
