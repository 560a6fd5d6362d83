package settings

import (
	"cmp"
	"net/url"

	"github.com/nebula-gitops/nebula/providers"
)

// Download is how a machine gets the agent.
type Download struct {
	URL    string
	SHA256 string
	// Obstacle says why it cannot. A fault in this setting costs only the agent, and not the account.
	Obstacle string
}

// AgentDownload reads providers.AgentURLSetting. Its messages leave the URL out, as that may be signed.
func (v Values) AgentDownload(program providers.AgentProgram) Download {
	address := cmp.Or(v.Text(providers.AgentURLSetting), program.DefaultURL)
	parsed, err := url.Parse(address)
	switch {
	case address == "":
		return Download{Obstacle: providers.AgentURLSetting + " is not set"}
	case err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http":
		return Download{Obstacle: providers.AgentURLSetting + " is not a URL that begins with https:// or http://"}
	default:
		return Download{URL: parsed.String(), SHA256: program.SHA256, Obstacle: program.Missing}
	}
}

// Check refuses a workload that needs a download which is not possible.
func (d Download) Check(workload providers.Workload) error {
	if workload.Agent == nil || d.Obstacle == "" {
		return nil
	}
	return &providers.Refusal{Kind: providers.Outdated, Message: d.Obstacle}
}
