package local

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// namespaceThread takes calls to run inside a network namespace.
type namespaceThread chan func()

// newNamespace makes a network namespace that has loopback only. One thread of this process stays in it.
func newNamespace() (network, error) {
	thread := make(namespaceThread)
	n := network{dialAgent: thread.dialAgent}
	entered := make(chan error)
	go func() {
		// The thread is never unlocked, so no other goroutine runs in the namespace.
		runtime.LockOSThread()
		n.path = fmt.Sprintf("/proc/%d/task/%d/ns/net", os.Getpid(), unix.Gettid())
		entered <- enterNewNetwork()
		for call := range thread {
			call()
		}
	}()
	err := <-entered
	return n, err
}

func (t namespaceThread) dialAgent() (net.Conn, error) {
	var connection net.Conn
	dialled := make(chan error)
	t <- func() {
		var err error
		connection, err = (&net.Dialer{Timeout: time.Second}).Dial("tcp4", protocol.LoopbackAddress())
		dialled <- err
	}
	err := <-dialled
	return connection, err
}

func enterNewNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("make a network namespace: %w", err)
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback)
}
