package pod

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nebula-gitops/nebula/agent/internal/process"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// imageOf prefers what the manager has read from the registry to what the machine's host has.
func (p *Pod) imageOf(spec *protocol.Pod) protocol.Image {
	if spec.Image != nil {
		return *spec.Image
	}
	var config struct {
		protocol.Image
		Env []string
	}
	if text, err := os.ReadFile(filepath.Join(p.root, protocol.ImageFile)); err == nil && json.Unmarshal(text, &config) == nil {
		config.Home = protocol.Getenv(config.Env, "HOME")
		return config.Image
	}

	var image protocol.Image
	// With neither, the folder in which the cloud has started the agent is all that shows of the image.
	if dir, err := os.Getwd(); err == nil {
		image.WorkingDir = strings.TrimPrefix(dir, p.root)
	}
	return image
}

// writeHosts gives the machine the Pod's names. The files are the runtime's mounts, so they are written in place.
func (p *Pod) writeHosts(spec *protocol.Pod) error {
	etc := filepath.Join(p.root, "etc")
	if err := os.MkdirAll(etc, 0o755); err != nil {
		return err
	}
	hosts, _ := os.ReadFile(filepath.Join(etc, "hosts"))
	if len(hosts) == 0 {
		hosts = []byte("127.0.0.1\tlocalhost\n::1\tlocalhost")
	}
	lines := slices.Concat([]string{strings.TrimSpace(string(hosts)), "127.0.0.1\t" + spec.Hostname}, spec.Hosts)
	return errors.Join(
		os.WriteFile(filepath.Join(etc, "hosts"), []byte(strings.Join(lines, "\n")+"\n"), 0o644),
		os.WriteFile(filepath.Join(etc, "hostname"), []byte(spec.Hostname+"\n"), 0o644),
	)
}

// processOf merges a container with its image, by Kubernetes' rules.
func (p *Pod) processOf(c protocol.Container, index int, hostname string) process.Spec {
	// The agent's own variables are the image's, and those with which the cloud gives the machine its GPUs.
	env := protocol.Override([]string{"PATH=" + protocol.DefaultPath}, os.Environ()...)
	env = protocol.Override(env, "HOME="+p.image.Home, "HOSTNAME="+hostname)
	if c.Terminal {
		env = protocol.Override(env, "TERM=xterm")
	}
	return process.Spec{
		Args:      p.image.CommandLine(c.Command, c.Args),
		Env:       protocol.Override(env, c.Env...),
		Dir:       filepath.Join(p.root, cmp.Or(c.WorkingDir, p.image.WorkingDir)),
		ImageUser: p.image.User,
		Security:  c.Security,
		Terminal:  c.Terminal,
		Score:     process.ScoreOf(index),
	}
}

// stopSignalOf takes a name or a number, as a Dockerfile does.
func (p *Pod) stopSignalOf(c protocol.Container) syscall.Signal {
	name := strings.ToUpper(cmp.Or(c.StopSignal, p.image.StopSignal))
	if number, err := strconv.Atoi(name); err == nil {
		return syscall.Signal(number)
	}
	return cmp.Or(unix.SignalNum("SIG"+strings.TrimPrefix(name, "SIG")), syscall.SIGTERM)
}
