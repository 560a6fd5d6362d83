package providers

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
)

// AgentURLSetting names the place from which a machine downloads the agent.
const AgentURLSetting = "NEBULA_AGENT_URL"

// These messages come with CauseAgentNotFetched.
const (
	NotDownloaded = "the machine could not download the agent from " + AgentURLSetting
	WrongChecksum = "the file at " + AgentURLSetting + " has another SHA-256 than the manager's own nebula-agent"
)

// AgentProgram is the nebula-agent for linux/amd64 that came with the manager. No cloud's machine runs any other.
// A command that launches nothing needs only the DefaultURL.
type AgentProgram struct {
	Path string
	// SHA256 is in hex.
	SHA256 string
	// DefaultURL is the release's own file. Only a tagged build has one.
	DefaultURL string
	// Missing says why the manager has no such program.
	Missing string
}

// ReadAgentProgram takes the checksum of a file. One that cannot be read is Missing.
func ReadAgentProgram(path string) AgentProgram {
	content, err := os.ReadFile(path)
	if err != nil {
		return AgentProgram{Missing: "the manager cannot read its agent: " + err.Error()}
	}
	return AgentProgram{Path: path, SHA256: fmt.Sprintf("%x", sha256.Sum256(content))}
}

// AgentChecker is a Provider with the feature Agent that has the agent only if it is set up for that.
type AgentChecker interface {
	// WhyNoAgent is empty if the next launch can have the agent. It makes no call, so
	// until the provider has read its Secret it goes by the environment, and is not sure.
	WhyNoAgent() (why string, sure bool)
}

// WhyNoAgent says what keeps a provider that could run the agent from doing so.
func WhyNoAgent(provider Provider) (why string, sure bool) {
	checker, checks := provider.(AgentChecker)
	if !checks {
		return "", true
	}
	return checker.WhyNoAgent()
}

// HasAgent reports whether a provider can run the agent, if it is set up for that.
func HasAgent(provider Provider) bool {
	return slices.Contains(provider.Capabilities().Features, Agent)
}
