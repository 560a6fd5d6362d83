package agent

import (
	"net"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/nebula-gitops/nebula/agent/internal/splice"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// serveRelay opens those ports to a relay, and nothing else.
func serveRelay(offers <-chan ssh.NewChannel, ports []string) {
	var budget splice.Budget
	for offer := range offers {
		var request protocol.RelayRequest
		isRequest := offer.ChannelType() == protocol.RelayChannel && ssh.Unmarshal(offer.ExtraData(), &request) == nil
		port := strconv.FormatUint(uint64(request.Port), 10)
		if !isRequest || !slices.Contains(ports, port) {
			_ = offer.Reject(ssh.Prohibited, "a relay's key opens only the Pod's declared ports")
			continue
		}
		go connectRelayed(offer, port, request.IPv6, &budget)
	}
}

func connectRelayed(offer ssh.NewChannel, port string, overIPv6 bool, budget *splice.Budget) {
	server, err := dialRelayed(port, overIPv6)
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	channel, requests, err := offer.Accept()
	if err != nil {
		_ = server.Close()
		return
	}
	budget.Join(server.(*net.TCPConn), channel, requests)
}

func dialRelayed(port string, overIPv6 bool) (net.Conn, error) {
	// A server whose backlog is full gets as long as a patient client would give it.
	const timeout = time.Minute
	// Many servers trust a client that comes from 127.0.0.1, which is the source that the kernel would choose.
	dialer := net.Dialer{Timeout: timeout, LocalAddr: &net.TCPAddr{IP: net.ParseIP(protocol.PodHost)}, Control: shareSourcePorts}
	server, err := dialer.Dial("tcp", net.JoinHostPort(protocol.PodHost, port))
	if err == nil || !overIPv6 {
		return server, err
	}
	// IPv6 has only this one address on loopback.
	return (&net.Dialer{Timeout: timeout}).Dial("tcp", net.JoinHostPort("::1", port))
}

// shareSourcePorts lets the kernel choose the source port as it does for a socket with no address, which can reuse that of an ended connection.
func shareSourcePorts(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(descriptor uintptr) {
		// gVisor lacks the option.
		_ = unix.SetsockoptInt(int(descriptor), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	})
}
