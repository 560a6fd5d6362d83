// Package host has the machines of the tests' clouds. An Engine runs a stand-in's containers, as processes or for real.
// A Host is only the real agent, as a process with a folder for its root. The network in front of either can be made to fail.
package host

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
)

// Host is one machine.
type Host struct {
	*Network
	// Root is the working directory of the Pod's containers, and has their volumes.
	Root    string
	command []string

	mu     sync.Mutex
	agent  *exec.Cmd
	record providers.AgentRecord
	output strings.Builder
	// exited is closed when the present boot's agent has exited, and its output has been read.
	exited chan struct{}
}

// Start boots a machine with the agent at a path. The flags come after those of the launch.
func Start(agent, root string, launch providers.AgentLaunch, flags ...string) (*Host, error) {
	address := net.JoinHostPort(LoopbackIP(), strconv.Itoa(protocol.Port))
	network, err := newNetwork(AnyPort, address, nil)
	if err != nil {
		return nil, err
	}
	h := &Host{
		Network: network,
		Root:    root,
		command: slices.Concat([]string{agent}, launch.Args(), []string{"--listen", address, "--root", root}, flags),
		record:  providers.AgentRecord{KeyGeneration: launch.KeyGeneration, Address: network.Address()},
	}
	return h, h.boot()
}

// LoopbackIP returns an address for one machine alone, so that all can use the agent's port.
func LoopbackIP() string {
	octets := make([]byte, 3)
	_, _ = rand.Read(octets)
	return net.IPv4(127, 1+octets[0]%254, octets[1], octets[2]).String()
}

// boot returns once the agent has printed its first notice.
func (h *Host) boot() error {
	agent := exec.Command(h.command[0], h.command[1:]...) //nolint:noctx // Close ends it.
	agent.Dir = h.Root
	agent.Env = []string{"PATH=" + os.Getenv("PATH")}
	agent.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, err := agent.StdoutPipe()
	if err != nil {
		return err
	}
	agent.Stderr = agent.Stdout
	if err := agent.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	h.mu.Lock()
	h.agent = agent
	h.exited = exited
	h.mu.Unlock()

	lines := bufio.NewScanner(stdout)
	lines.Scan()
	h.take(lines.Bytes())
	go func() {
		for lines.Scan() {
			h.take(lines.Bytes())
		}
		_ = agent.Wait()
		close(exited)
	}()
	return nil
}

func (h *Host) take(line []byte) {
	const kept = 1 << 20
	h.mu.Lock()
	defer h.mu.Unlock()
	h.record.Read(line)
	if h.output.Len() < kept {
		fmt.Fprintf(&h.output, "%s\n", line)
	}
}

// Record is what a provider would show of the agent.
func (h *Host) Record() providers.AgentRecord {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.record
}

// Output is the beginning of the provider's log.
func (h *Host) Output() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.output.String()
}

// PID is the agent's.
func (h *Host) PID() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.agent.Process.Pid
}

// Exited is closed once the agent has exited.
func (h *Host) Exited() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.exited
}

// Signal sends the agent a signal.
func (h *Host) Signal(signal syscall.Signal) {
	h.mu.Lock()
	defer h.mu.Unlock()
	_ = h.agent.Process.Signal(signal)
}

// Kill returns once the agent is gone.
func (h *Host) Kill() {
	h.Signal(syscall.SIGKILL)
	<-h.Exited()
}

// Reboot starts the machine's command again, as RunPod does.
func (h *Host) Reboot() error {
	h.Kill()
	return h.boot()
}

// Close ends the machine and its network.
func (h *Host) Close() {
	h.Kill()
	h.Network.Close()
}
