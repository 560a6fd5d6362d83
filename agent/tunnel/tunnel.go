// Package tunnel lets a host reach the agent in a sandbox that has a network stack of its own, with loopback only.
// The tunnel is a Unix socket, which the sandbox's init has as its standard input. Each connection is a socket passed through it.
package tunnel

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/nebula-gitops/nebula/agent/batch"
)

// dialTimeout keeps a side that has stalled from holding up the other for ever.
const dialTimeout = time.Second

// Tunnel is the host's end.
type Tunnel struct {
	socket *net.UnixConn
}

// New also returns the sandbox's end, for Serve.
func New() (*Tunnel, *os.File, error) {
	ours, theirs, err := socketPair()
	return &Tunnel{socket: ours}, theirs, err
}

// Dial returns a connection to the address that the sandbox serves. It stays silent until Serve takes it, and ends if nothing listens there.
func (t *Tunnel) Dial() (net.Conn, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	_ = t.socket.SetWriteDeadline(time.Now().Add(dialTimeout))
	// A descriptor can only travel with some data.
	if _, _, err := t.socket.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(theirs.Fd())), nil); err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	return ours, nil
}

// Serve joins each connection that comes through the tunnel to a TCP address, until a read from the tunnel fails.
func Serve(end *os.File, address string) error {
	tunnel, err := unixConn(end)
	if err != nil {
		return err
	}
	defer tunnel.Close()
	for {
		rights := make([]byte, syscall.CmsgSpace(4))
		_, size, _, _, err := tunnel.ReadMsgUnix(make([]byte, 1), rights)
		if err != nil {
			return err
		}
		// If descriptors run out, only this connection is lost.
		if outside, err := unpack(rights[:size]); err == nil {
			forward(outside, address)
		}
	}
}

func unpack(rights []byte) (net.Conn, error) {
	messages, err := syscall.ParseSocketControlMessage(rights)
	if err != nil || len(messages) == 0 {
		return nil, errors.New("no socket came")
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(descriptors) == 0 {
		return nil, errors.New("no socket came")
	}
	file := os.NewFile(uintptr(descriptors[0]), "connection")
	defer file.Close()
	return unixConn(file)
}

func forward(outside net.Conn, address string) {
	inside, err := (&net.Dialer{Timeout: dialTimeout}).Dial("tcp", address)
	if err != nil {
		_ = outside.Close()
		return
	}
	batch.Join(inside, outside)
}

func socketPair() (*net.UnixConn, *os.File, error) {
	// The lock keeps a process that starts just now from inheriting the pair.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])

	first := os.NewFile(uintptr(pair[0]), "ours")
	defer first.Close()
	theirs := os.NewFile(uintptr(pair[1]), "theirs")
	ours, err := unixConn(first)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

func unixConn(file *os.File) (*net.UnixConn, error) {
	connection, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, isUnix := connection.(*net.UnixConn)
	if !isUnix {
		return nil, errors.Join(errors.New("it is not a Unix socket"), connection.Close())
	}
	return socket, nil
}
