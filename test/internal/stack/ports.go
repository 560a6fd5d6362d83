package stack

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
)

// The stack's ports are below those that the kernel hands out, so nothing takes one by chance while its program is down.
const (
	firstPort = 20000
	portCount = 10000
)

// reserve returns addresses whose ports are free. No other stack gets them until this one stops.
func (s *Stack) reserve(ctx context.Context, count int) ([]*net.TCPAddr, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	var addresses []*net.TCPAddr
	var lastErr error
	for _, offset := range rand.Perm(portCount) {
		if len(addresses) == count {
			return addresses, nil
		}
		address := &net.TCPAddr{IP: s.address(), Port: firstPort + offset}
		lastErr = s.lockPort(ctx, address.String())
		if lastErr == nil {
			addresses = append(addresses, address)
		}
	}
	return nil, fmt.Errorf("no free port from %d: %w", firstPort, lastErr)
}

// lockPort checks that a TCP port is free. It holds the UDP port of the same number as
// a lock, which stacks in other processes see too.
func (s *Stack) lockPort(ctx context.Context, address string) error {
	var config net.ListenConfig
	lock, err := config.ListenPacket(ctx, "udp", address)
	if err != nil {
		return err
	}
	s.portLocks = append(s.portLocks, lock)

	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}
