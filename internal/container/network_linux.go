package container

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const threadsNamespace = "/proc/thread-self/ns/net"

// newNamespace makes a network namespace that has loopback only.
func newNamespace() (*os.File, error) {
	var namespace *os.File
	err := elsewhere(enterNewNetwork, func() (err error) {
		namespace, err = os.Open(threadsNamespace)
		return err
	})
	return namespace, err
}

func inNamespace(namespace *os.File, call func() error) error {
	return elsewhere(func() error { return enter(namespace) }, call)
}

// elsewhere makes a call on a thread that has left this process's network, and then brings the thread back.
func elsewhere(leave, call func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open(threadsNamespace)
		if err == nil {
			defer home.Close()
			err = leave()
		}
		if err == nil {
			err = call()
		}
		// A thread that cannot come back stays locked, and so ends with this goroutine.
		if enter(home) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

// enter keeps the file from being closed, and its number from being reused, during the call.
func enter(namespace *os.File) error {
	raw, err := namespace.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(descriptor uintptr) { err = unix.Setns(int(descriptor), unix.CLONE_NEWNET) })
	return errors.Join(closed, err)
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
