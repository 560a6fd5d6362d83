package aws

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/settings"
)

const (
	// agentTag marks an instance that runs the agent, and has the generation of its key.
	agentTag = "nebula-agent"
	// privateTag is "true" if the instance's security group lets only private addresses reach the agent.
	privateTag = "nebula-agent-private"
)

// callers are the networks from which a port may be reached.
type callers []netip.Prefix

func anyone() callers { return callers{netip.PrefixFrom(netip.IPv4Unspecified(), 0)} }

// parseCallers takes a single address for a block of its own. With no block, anyone may call.
func parseCallers(blocks []string) (callers, error) {
	var parsed callers
	for _, text := range blocks {
		block, err := netip.ParsePrefix(text)
		if err != nil {
			block, err = netip.ParsePrefix(text + "/32")
		}
		if err != nil || !block.Addr().Is4() {
			return nil, settings.Fault("%s has %q, which is not an IPv4 block such as 203.0.113.0/24", keyAgentCIDRs, text)
		}
		if !slices.Contains(parsed, block.Masked()) {
			parsed = append(parsed, block.Masked())
		}
	}

	if len(parsed) == 0 {
		return anyone(), nil
	}
	return parsed, nil
}

// private reports whether all callers are inside a VPC. A call from there to a public address would come from the NAT's, and be refused.
func (c callers) private() bool {
	// EKS gives Pods addresses from the block that is set aside for carriers.
	shared := netip.MustParsePrefix("100.64.0.0/10")
	return !slices.ContainsFunc(c, func(block netip.Prefix) bool { return !block.Addr().IsPrivate() && !shared.Contains(block.Addr()) })
}

func (p *provider) WhyNoAgent() (why string, sure bool) {
	if a, signedIn := p.account.Current(); signedIn {
		return a.download.Obstacle, true
	}
	return settings.Values{}.AgentDownload(p.program).Obstacle, false
}

func (a *account) appendAgentTags(tags []types.Tag, agent *providers.AgentLaunch) []types.Tag {
	if agent == nil {
		return tags
	}
	tags = appendTag(tags, agentTag, agent.KeyGeneration)
	return appendTag(tags, privateTag, strconv.FormatBool(a.agentCallers.private()))
}

// agentOf joins a machine's tags and addresses with the notice in its report.
func agentOf(machine types.Instance, last report) providers.AgentRecord {
	agent := last.agent
	agent.KeyGeneration = cmp.Or(tagValue(machine.Tags, agentTag), agent.KeyGeneration)
	if agent.KeyGeneration == "" || machine.State.Name != types.InstanceStateNameRunning {
		return agent
	}

	host := sdk.ToString(machine.PrivateIpAddress)
	if tagValue(machine.Tags, privateTag) != "true" {
		host = cmp.Or(sdk.ToString(machine.PublicIpAddress), host)
	}
	if host != "" {
		agent.Address = net.JoinHostPort(host, strconv.Itoa(protocol.Port))
	}
	return agent
}
