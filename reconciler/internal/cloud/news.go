package cloud

import (
	"slices"

	"github.com/nebula-gitops/nebula/providers"
)

var stateOrder = []providers.State{providers.Queued, providers.Running, providers.Exited, providers.Ended}

// isNews never lets a state move back, as a slow list can be older than a Get.
func isNews(instance, last providers.Instance) bool {
	if instance.ID != last.ID {
		return true
	}
	if instance.State != last.State {
		return slices.Index(stateOrder, instance.State) > slices.Index(stateOrder, last.State)
	}
	if instance.Starting != last.Starting {
		return last.Starting
	}
	becameReady := instance.ReadyAt.After(last.ReadyAt)
	gotEndpoint := instance.Endpoint != "" && last.Endpoint == ""
	becameUnsure := instance.Unsure && !last.Unsure
	newWarning := instance.State == providers.Running && instance.Message != last.Message
	gotNotice := instance.Cause != "" && last.Cause == ""
	return gotNotice || becameReady || gotEndpoint || becameUnsure || newWarning || isAgentNews(instance.Agent, last.Agent)
}

// isAgentNews cannot tell which of two boots is the later one. The claim asks again before it acts on that.
func isAgentNews(agent, last providers.AgentRecord) bool {
	newBoot := agent.Boot != "" && agent.Boot != last.Boot
	newAddress := agent.Address != "" && agent.Address != last.Address
	newNotice := agent.Run != nil && (last.Run == nil || agent.Run.Revision > last.Run.Revision)
	return newBoot || newAddress || newNotice
}
