package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// spawn starts a command on this process's own streams, and returns its id. It changes
// this process's folder, PATH and capabilities, so it is for a process with no other job.
func spawn(spec Spec) (int, error) {
	if len(spec.Args) == 0 {
		return 0, errors.New("neither the container nor its image has a command")
	}
	who, err := identify(spec.ImageUser, spec.Security)
	if err != nil {
		return 0, err
	}
	if err := errors.Join(os.MkdirAll(spec.Dir, 0o755), os.Chdir(spec.Dir)); err != nil {
		return 0, errors.New("cannot enter the working directory")
	}
	env := spec.Env
	if protocol.Getenv(env, "HOME") == "" {
		env = protocol.Override(env, "HOME="+who.home)
	}
	program, err := find(spec.Args[0], protocol.Getenv(env, "PATH"))
	if err != nil {
		return 0, err
	}

	// Capabilities belong to a thread, and the command inherits those of the one that starts it.
	runtime.LockOSThread()
	if err := confine(spec.Security); err != nil {
		return 0, err
	}
	isRoot := os.Geteuid() == 0
	if !isRoot && who.named && int(who.Uid) != os.Geteuid() {
		return 0, fmt.Errorf("cannot run as user %d, as the agent is not root", who.Uid)
	}
	attributes := &syscall.SysProcAttr{Setsid: true, Setctty: spec.Terminal}
	if isRoot {
		attributes.Credential = &who.Credential
		lendStreams(who)
	}
	pid, err := syscall.ForkExec(program, spec.Args, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: attributes})
	if err != nil {
		return 0, fmt.Errorf("cannot start the command: %w", err)
	}
	return pid, nil
}

func find(name, path string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	if err := os.Setenv("PATH", path); err != nil {
		return "", errors.New("$PATH is not valid")
	}
	program, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("cannot start the command: %w", errors.Unwrap(err))
	}
	return program, nil
}

// lendStreams lets a user who is not root open /dev/stdout and its like.
func lendStreams(who identity) {
	null, _ := os.Stat(os.DevNull)
	for _, stream := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if info, err := stream.Stat(); err == nil && who.Uid != 0 && !os.SameFile(info, null) {
			_ = stream.Chown(int(who.Uid), -1)
		}
	}
}
