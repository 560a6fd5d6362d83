package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// lockPath is held while a node runs. There is one at a time, because namespaces do not keep their cgroups apart.
const lockPath = "/run/nebula-test-node.lock"

// rerunInNamespaces is the part of Main that runs on the host. It runs the test binary
// again in new namespaces, and then removes what the node left outside them.
func rerunInNamespaces() error {
	if os.Geteuid() != 0 {
		return errors.New("these tests start a kubelet, which needs root: run `make test-node` as root")
	}
	lock, err := takeLock()
	if err != nil {
		return err
	}
	defer lock.Close()

	tempDir, err := os.MkdirTemp("", "nebula-node-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tempDir)

	for _, dir := range privateDirs {
		err := os.Mkdir(dir, 0o755)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return err
		}
		// The host lacked this mount point, so it goes again with the node.
		defer os.Remove(dir)
	}

	cgroups := absentCgroups()
	runErr := runIsolated(tempDir)
	cgroupErr := removeCgroups(cgroups)
	return errors.Join(runErr, cgroupErr)
}

// takeLock waits until no other node runs. Closing the file releases the lock.
func takeLock() (*os.File, error) {
	lock, err := os.OpenFile(lockPath, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("lock %s: %w", lockPath, err)
	}
	return lock, nil
}

// runIsolated runs this binary as the first process of a new PID namespace. However that
// process ends, even by a panic or a timeout, the kernel then kills all the others in there.
func runIsolated(tempDir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	host, err := ownNamespaces()
	if err != nil {
		return err
	}
	ctx, stopSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stopSignals()

	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(),
		hostNamespacesVariable+"="+host.String(),
		"TMPDIR="+tempDir,
		"PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin",
		// A proxy of the host's cannot be reached from the new network namespace.
		"NO_PROXY=*",
	)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		Pdeathsig:  syscall.SIGKILL,
	}
	// After an interrupt, the node gets some time to end its containers before it is killed.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 2 * time.Minute

	// Pdeathsig is sent when the thread that started the child ends, so that thread must stay.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("run the tests in namespaces of their own: %w", err)
	}
	return nil
}
