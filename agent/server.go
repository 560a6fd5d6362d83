package agent

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent/batch"
	"github.com/nebula-gitops/nebula/agent/internal/pod"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

const (
	// handshakeTimeout is how long a caller has to prove that it holds the key.
	handshakeTimeout = 10 * time.Second
	// acceptPause is the wait after a failed accept, as when the machine is out of descriptors.
	acceptPause = 100 * time.Millisecond
)

// server is the agent's SSH server. Its port is open to the internet.
type server struct {
	config    *ssh.ServerConfig
	board     *pod.Board
	pod       *pod.Pod
	strangers strangers
}

func newServer(hostKey ssh.Signer, claimKey ssh.PublicKey, board *pod.Board, pod *pod.Pod) *server {
	isClaimKey := func(key ssh.PublicKey) bool { return bytes.Equal(key.Marshal(), claimKey.Marshal()) }
	// The manager has the claim's key itself, and a relay has a certificate that is signed with it.
	checker := &ssh.CertChecker{
		IsUserAuthority:          isClaimKey,
		SupportedCriticalOptions: []string{protocol.RelayPortsOption},
		UserKeyFallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !isClaimKey(key) {
				return nil, errors.New("unknown key")
			}
			return &ssh.Permissions{ExtraData: map[any]any{isManager{}: true}}, nil
		},
	}
	config := &ssh.ServerConfig{ServerVersion: "SSH-2.0-nebula-agent", MaxAuthTries: 2, PublicKeyCallback: checker.Authenticate}
	config.RekeyThreshold = protocol.RelayRekeyBytes
	config.AddHostKey(hostKey)
	return &server{config: config, board: board, pod: pod}
}

// isManager marks the permissions of the manager's link. No certificate can carry it.
type isManager struct{}

// accept serves for as long as the process lives.
func (s *server) accept(listener net.Listener) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		go s.serveLink(s.strangers.admit(connection))
	}
}

func (s *server) serveLink(caller *stranger) {
	defer caller.Close()
	_ = caller.SetDeadline(time.Now().Add(handshakeTimeout))
	socket := batch.NewConn(caller)
	link, channels, requests, err := ssh.NewServerConn(socket, s.config)
	s.strangers.remove(caller)
	if err != nil {
		return
	}
	_ = caller.SetDeadline(time.Time{})
	socket.JoinWrites()

	// To refuse a request answers it, which is all that a keep-alive needs.
	go ssh.DiscardRequests(requests)
	if link.Permissions.ExtraData[isManager{}] == nil {
		serveRelay(channels, strings.Fields(link.Permissions.CriticalOptions[protocol.RelayPortsOption]))
		return
	}
	for offer := range channels {
		go s.serveChannel(offer)
	}
}

func (s *server) serveChannel(offer ssh.NewChannel) {
	if offer.ChannelType() == protocol.ForwardChannel {
		forward(offer)
		return
	}
	handlers := map[string]func(context.Context, *channel) error{
		protocol.WatchChannel:   s.watch,
		protocol.OrderChannel:   s.order,
		protocol.UsageChannel:   s.usage,
		protocol.LogsChannel:    s.logs,
		protocol.SessionChannel: s.session,
	}
	handle, known := handlers[offer.ChannelType()]
	if !known {
		_ = offer.Reject(ssh.UnknownChannelType, "this agent does not know that request")
		return
	}
	ctx, accepted, err := accept(offer)
	if err != nil {
		return
	}
	defer accepted.Close()
	// The manager sees a failure as a channel that ends early.
	_ = handle(ctx, accepted)
}

// channel is one that the agent has accepted.
type channel struct {
	ssh.Channel
	// sizes has the latest size of the client's terminal.
	sizes chan protocol.Size
}

// accept returns a context that ends when the manager closes the channel, or the link drops.
func accept(offer ssh.NewChannel) (context.Context, *channel, error) {
	stream, requests, err := offer.Accept()
	if err != nil {
		return nil, nil, err
	}
	accepted := &channel{Channel: stream, sizes: make(chan protocol.Size, 1)}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		defer close(accepted.sizes)
		for request := range requests {
			var size protocol.Size
			isResize := request.Type == protocol.ResizeRequest && ssh.Unmarshal(request.Payload, &size) == nil
			if isResize {
				accepted.setSize(size)
			}
			_ = request.Reply(isResize, nil)
		}
	}()
	return ctx, accepted, nil
}

func (c *channel) setSize(size protocol.Size) {
	select {
	case <-c.sizes:
	default:
	}
	c.sizes <- size
}
