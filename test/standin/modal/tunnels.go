package modal

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// openTunnel makes a real tunnel for the agent's port, if the sandbox has asked for that unencrypted.
func (s *Server) openTunnel(sandbox *Sandbox) error {
	wanted := slices.ContainsFunc(sandbox.Definition.GetOpenPorts().GetPorts(), func(port *pb.PortSpec) bool {
		return port.GetPort() == protocol.Port && port.GetUnencrypted()
	})
	if !wanted {
		return nil
	}

	var err error
	sandbox.tunnel, err = s.Engine.Publish(s.anyPort, func() (net.Conn, error) {
		s.mu.Lock()
		main := sandbox.main
		s.mu.Unlock()
		if main == nil {
			return nil, net.ErrClosed
		}
		return main.DialAgent()
	})
	return err
}

// SandboxGetTunnels names hosts that do not exist, but for the agent's.
func (s *Server) SandboxGetTunnels(_ context.Context, r *pb.SandboxGetTunnelsRequest) (*pb.SandboxGetTunnelsResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sandbox, err := s.find(r.GetSandboxId())
	if err != nil || s.settings.NoTunnels {
		return &pb.SandboxGetTunnelsResponse{}, err
	}

	var reply pb.SandboxGetTunnelsResponse_builder
	for _, port := range slices.Backward(sandbox.Definition.GetOpenPorts().GetPorts()) {
		tunnel := pb.TunnelData_builder{Host: fmt.Sprintf("p%d.modal.invalid", port.GetPort()), Port: 443, ContainerPort: port.GetPort()}
		if port.GetUnencrypted() && sandbox.tunnel != nil {
			address := netip.MustParseAddrPort(sandbox.tunnel.Address())
			tunnel.UnencryptedHost = new(address.Addr().String())
			tunnel.UnencryptedPort = new(uint32(address.Port()))
		}
		reply.Tunnels = append(reply.Tunnels, tunnel.Build())
	}
	return reply.Build(), nil
}
