package ec2

import (
	"encoding/base64"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/test/standin/host"
)

// These are EC2's codes for who shut an instance down.
const (
	userShutdown     = "Client.UserInitiatedShutdown"
	instanceShutdown = "Client.InstanceInitiatedShutdown"
)

// SpotInterruption is the code of a Spot instance that EC2 has taken back.
const SpotInterruption = "Server.SpotInstanceTermination"

// Machine is the stand-in's own record of an instance.
type Machine struct {
	ID      string
	Region  string
	Zone    string
	Request url.Values
	// Dir holds its console, and the files in which the stand-in programs record their arguments.
	Dir     string
	Started time.Time
	Ended   time.Time
	// Reason is EC2's code for why it ended.
	Reason string
	// PublicIP is empty if the machine has none.
	PublicIP  string
	PrivateIP string

	// launchedAt is before Started only if Settings.Pending held the machine back.
	launchedAt time.Time

	pid    int
	docker *daemon
	ports  []*host.Network
	// interruptAt is set once the machine has had its Spot notice.
	interruptAt time.Time
	// shuttingDown means that it has ended for EC2, and that its user data still runs.
	shuttingDown bool
	// launched is the answer to its RunInstances, which a repeat of that call gets too.
	launched reply
}

// UserData returns the script as it was sent.
func (m Machine) UserData() string {
	text, _ := base64.StdEncoding.DecodeString(m.Request.Get("UserData"))
	return string(text)
}

// File returns the text of a file in Dir, or "" if there is none.
func (m Machine) File(name string) string {
	text, _ := os.ReadFile(filepath.Join(m.Dir, name))
	return string(text)
}

// Pulling reports whether the machine has begun to pull its image, and has not finished.
func (m Machine) Pulling() bool { return m.File("pulling") != "" }

// Ran reports whether the container's command was ever started.
func (m Machine) Ran() bool { return m.File("ran") != "" }

// Tag returns the value of one of the instance's tags, or an empty string.
func (m Machine) Tag(key string) string { return m.tagsOf("instance")[key] }

// HasAgent reports whether the machine has Nebula's tag for the agent.
func (m Machine) HasAgent() bool { return strings.Contains(m.Request.Encode(), "=nebula-agent&") }

// IsSpot reports whether the machine is on Spot capacity.
func (m Machine) IsSpot() bool { return m.Request.Get("InstanceMarketOptions.MarketType") == "spot" }

// turnOff ends the script before the container, so that it reports no result. The volumes are free once both have ended.
func (s *Server) turnOff(m *Machine) {
	if m.pid != 0 {
		host.KillTree(m.pid)
	}
	for _, port := range m.ports {
		port.Close()
	}
	s.stopping.Go(func() {
		m.docker.turnOff()
		s.detachVolumes(m.ID)
	})
}

// KillAgent kills the agent on a machine, and reports whether there was one.
func (s *Server) KillAgent(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.machine(id)
	return m.ID != "" && m.docker.running().KillAgent()
}

// Reboot ends all that runs on a machine. EC2 does not run its user data again, but only what that has left for each boot.
func (s *Server) Reboot(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.machine(id); strings.Contains(m.File("scripts/per-boot/nebula"), "shutdown -P now") {
		s.end(id, instanceShutdown)
	}
}

// Machines returns every machine that was ever launched, oldest first.
func (s *Server) Machines() []Machine {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Machine
	for _, m := range s.machines {
		all = append(all, *m)
	}
	return all
}

// machine returns an empty record for an id that the stand-in did not launch.
func (s *Server) machine(id string) *Machine {
	for _, m := range s.machines {
		if m.ID == id {
			return m
		}
	}
	return &Machine{}
}

// End terminates a machine from outside, with a code such as Server.SpotInstanceTermination.
func (s *Server) End(id, reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(id, reason)
}

func (s *Server) end(id, reason string) {
	m := s.machine(id)
	if m.ID == "" || !m.Ended.IsZero() {
		return
	}
	m.shuttingDown = s.settings.SlowShutdown && reason != instanceShutdown
	if !m.shuttingDown {
		s.turnOff(m)
	}
	m.Ended = time.Now()
	m.Reason = reason
	s.query("ec2", m.Region, "Action=TerminateInstances&InstanceId.1="+id)
}

// finishShutdowns turns off the machines that Settings.SlowShutdown no longer keeps on.
func (s *Server) finishShutdowns() {
	for _, m := range s.machines {
		if m.shuttingDown && !s.settings.SlowShutdown {
			m.shuttingDown = false
			s.turnOff(m)
		}
	}
}
