package main

import (
	"os"
	"path/filepath"
	"runtime"

	"github.com/nebula-gitops/nebula/providers"
)

// amd64AgentName is the agent that clouds run. A release publishes it under this name, and has it beside a nebula for any other architecture.
const amd64AgentName = agentName + "-amd64"

// cloudAgent reads the agent for amd64 that is beside this program.
func cloudAgent() providers.AgentProgram {
	name := amd64AgentName
	if runtime.GOARCH == "amd64" {
		name = agentName
	}
	// If the system cannot tell, the working directory has to do.
	executable, _ := os.Executable()
	return providers.ReadAgentProgram(filepath.Join(filepath.Dir(executable), name))
}

// releasedAgentURL is empty unless this is a tagged build.
func releasedAgentURL() string {
	if release() == "" {
		return ""
	}
	return "https://github.com/nebula-gitops/nebula/releases/download/" + release() + "/" + amd64AgentName
}
