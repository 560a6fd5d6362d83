package ec2

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// A security group sees the cluster's calls come from one of these.
const (
	// ClusterNAT is for calls to a machine's public address.
	ClusterNAT = "203.0.113.7"
	// ClusterInVPC is for calls to its private address, if Settings.ClusterInVPC allows any.
	ClusterInVPC = "172.31.0.10"
)

// openAgentPort listens on each of a machine's addresses at which its security groups let the cluster in.
// The addresses are on loopback, in place of those that moto makes up.
func (s *Server) openAgentPort(m *Machine) {
	callers := map[string]string{}
	if m.PublicIP != "" {
		callers[m.PublicIP] = ClusterNAT
	}
	if s.settings.ClusterInVPC {
		callers[m.PrivateIP] = ClusterInVPC
	}

	blocks := s.agentCallers(m)
	for ip, caller := range callers {
		if !slices.ContainsFunc(blocks, func(block netip.Prefix) bool { return block.Contains(netip.MustParseAddr(caller)) }) {
			continue
		}
		port, err := s.Engine.Publish(net.JoinHostPort(ip, strconv.Itoa(protocol.Port)), m.docker.dialAgent)
		if err != nil {
			s.t.Error(err)
			continue
		}
		m.ports = append(m.ports, port)
	}
}

// agentCallers returns the blocks that a machine's security groups admit to the agent's port.
func (s *Server) agentCallers(m *Machine) []netip.Prefix {
	var blocks []netip.Prefix
	for i := 1; m.Request.Has("SecurityGroupId." + strconv.Itoa(i)); i++ {
		group := s.query("ec2", m.Region, "Action=DescribeSecurityGroups&GroupId.1="+m.Request.Get("SecurityGroupId."+strconv.Itoa(i)))
		for _, rule := range group.all("ipPermissions")[0].Children {
			if rule.text("fromPort") != strconv.Itoa(protocol.Port) {
				continue
			}
			for _, block := range rule.all("cidrIp") {
				blocks = append(blocks, netip.MustParsePrefix(block.Text))
			}
		}
	}
	return blocks
}

func (d *daemon) dialAgent() (net.Conn, error) {
	started := d.running()
	if started == nil {
		return nil, errors.New("the container has not started")
	}
	return started.DialAgent()
}
