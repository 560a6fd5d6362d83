package providers

import (
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// AgentLaunch makes the agent a machine's command. It holds nothing secret.
type AgentLaunch struct {
	// PublicKey is the one key that may connect, as a line of authorized_keys.
	PublicKey string
	// KeyGeneration must come back in the AgentRecord, so that a claim which adopts the machine finds its key.
	KeyGeneration string
	// StartBy is when an agent that has no Pod gives up, however often its machine has restarted.
	StartBy time.Time
	// Hostname and SharedMemoryBytes are what the Pod would like. A provider that cannot set them ignores them.
	Hostname          string
	SharedMemoryBytes int64
}

// Args returns the agent's command line, without the program.
func (a AgentLaunch) Args() []string {
	return []string{"serve", "--key", a.PublicKey, "--start-by", a.StartBy.UTC().Format(time.RFC3339)}
}

// Command returns the command of a cloud's container that has the agent at protocol.Program.
// The init keeps the agent from being process 1, and ends all that is left when the agent dies.
func (a AgentLaunch) Command() []string {
	return slices.Concat([]string{protocol.Program, "init", "--", protocol.Program}, a.Args())
}

// AgentRecord is what a provider knows of the agent on a machine. It is zero if the launch had no agent.
type AgentRecord struct {
	KeyGeneration string `json:"keyGeneration,omitempty"`
	// Address is the host and port at which the manager reaches protocol.Port.
	Address string `json:"address,omitempty"`
	// Boot is the one of the agent's latest notice.
	Boot string `json:"boot,omitempty"`
	// Run is the latest notice of a boot that had started its Pod. An instance may be Ended only once its last notice is here.
	Run *protocol.Status `json:"run,omitempty"`
}

// Read takes in a line of the machine's output, and reports whether it was a notice.
func (r *AgentRecord) Read(line []byte) bool {
	status, isNotice := protocol.ParseNotice(line)
	if !isNotice {
		return false
	}
	r.Boot = status.Boot
	if status.Started {
		r.Run = &status
	}
	return true
}

// ImageOf returns the part of an image's config that the agent needs.
func ImageOf(config v1.Config) protocol.Image {
	return protocol.Image{
		Entrypoint: config.Entrypoint,
		Cmd:        config.Cmd,
		User:       config.User,
		WorkingDir: config.WorkingDir,
		StopSignal: config.StopSignal,
		Home:       protocol.Getenv(config.Env, "HOME"),
	}
}
