package conformance

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// AgentKey stands for the manager's side of one claim's link.
type AgentKey struct{ ssh.Signer }

// WithAgent returns a key, and a workload whose command is replaced by an agent that takes it.
func WithAgent(workload providers.Workload) (AgentKey, providers.Workload) {
	// Neither can fail for a key of this kind.
	_, private, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(private)
	workload.Command = nil
	workload.Agent = &providers.AgentLaunch{
		PublicKey:     strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))),
		KeyGeneration: "generation",
		StartBy:       time.Now().Add(10 * time.Minute),
		Hostname:      "main",
	}
	return AgentKey{signer}, workload
}

// Dialable reports whether a record has all that a manager needs to reach the agent.
func Dialable(instance providers.Instance) bool {
	return instance.Agent.Boot != "" && instance.Agent.Address != ""
}

// Finished reports whether a record has the end of the agent's Pod.
func Finished(instance providers.Instance) bool {
	return instance.Agent.Run != nil && instance.Agent.Run.Finished
}

// Start connects to the boot in a record, has it run a script, and hangs up.
func (k AgentKey) Start(agent providers.AgentRecord, script string) error {
	client, err := ssh.Dial("tcp", agent.Address, &ssh.ClientConfig{
		Auth:    []ssh.AuthMethod{ssh.PublicKeys(k.Signer)},
		Timeout: 10 * time.Second,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if ssh.FingerprintSHA256(key) != agent.Boot {
				return errors.New("the host key is not the record's boot")
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	defer client.Close()

	channel, requests, err := client.OpenChannel(protocol.OrderChannel, nil)
	if err != nil {
		return err
	}
	go ssh.DiscardRequests(requests)

	main := protocol.Container{Name: "main", Role: protocol.Main, Command: []string{"sh", "-c", script}}
	pod := &protocol.Pod{Hostname: "main", RestartPolicy: protocol.Never, Grace: 30 * time.Second, Containers: []protocol.Container{main}}
	pod.Backoff = protocol.Backoff{First: time.Second, Max: time.Minute, Stable: time.Minute, Release: time.Minute}
	if err := protocol.Write(channel, protocol.Order{Pod: pod}); err != nil {
		return err
	}
	_, err = protocol.Read[protocol.Answer](channel, protocol.MaxReply)
	return err
}

func has(provider providers.Provider, feature providers.Feature) bool {
	return slices.Contains(provider.Capabilities().Features, feature)
}

// runUnderAgent goes by the list alone, as a manager does. It returns the record with which it reached the agent.
func (s *suite) runUnderAgent(workload providers.Workload, script string) providers.Instance {
	s.Helper()
	key, workload := WithAgent(workload)
	workload.Image = cmp.Or(s.AgentImage, workload.Image)
	ref := s.launch(s.newRef(), workload)

	var instance providers.Instance
	s.until("the list to have the agent's boot and address", func() bool {
		instance = s.listed(ref)
		s.attach(instance, workload)
		if instance.State == providers.Exited {
			s.Fatalf("it ended as %+v", instance)
		}
		return Dialable(instance)
	})
	s.until("a handshake at "+instance.Agent.Address, func() bool { return key.Start(instance.Agent, script) == nil })
	return instance
}

func (s *suite) listed(ref providers.Ref) providers.Instance {
	// A list that fails is as good as one that lags.
	list, _ := s.Provider.List(s.ctx(), ref.Install)
	if at := slices.IndexFunc(list, func(instance providers.Instance) bool { return instance.Claim == ref.Claim }); at >= 0 {
		return list[at]
	}
	return providers.Instance{}
}

// awaitCopy returns the rest of the first line that the Pod has printed with a prefix.
func (s *suite) awaitCopy(ref providers.Ref, prefix string) string {
	s.Helper()
	var rest string
	s.until("the log to have "+prefix, func() (found bool) {
		_, rest, found = strings.Cut(s.output(ref, providers.LogOptions{}), protocol.CopyMark("main", 0)+prefix)
		return found
	})
	line, _, _ := strings.Cut(rest, "\n")
	return line
}

func testAgent(s *suite) {
	first := s.runUnderAgent(s.Base, `echo "user $(grep ^Uid /proc/$PPID/status | cut -f 2)"; `+
		`echo "sizes $(df -k /dev/shm / | tr -s ' \n' ' ')"; `+idle)
	if first.Agent.KeyGeneration != "generation" || first.Endpoint != "" {
		s.Errorf("the record is %+v", first)
	}
	// Only a stand-in's plain process is not root's.
	if user := s.awaitCopy(first.Ref, "user "); user != "0" && (s.real || user != strconv.Itoa(os.Getuid())) {
		s.Errorf("the agent runs as the user %s", user)
	}
	s.Log("the machine has", s.awaitCopy(first.Ref, "sizes "))

	s.Provider = s.Reopen()
	s.until("a new manager to have the same agent, with its Pod", func() bool {
		instance, err := s.Provider.Get(s.ctx(), first.Ref)
		agent := instance.Agent
		started := agent.Run != nil
		agent.Run = nil
		return err == nil && started && agent == first.Agent
	})
}

func testAgentsResult(s *suite) {
	first := s.runUnderAgent(s.Base, `echo 'nebula-agent: {"boot":"forged"}' >&2; exit 5`)

	var agent providers.AgentRecord
	s.until("the result", func() bool {
		instance, _ := s.Provider.Get(s.ctx(), first.Ref)
		agent = instance.Agent
		return Finished(instance)
	})
	if run := agent.Run; agent.Boot != first.Agent.Boot || run.End != protocol.Exited || run.Code == nil || *run.Code != 5 {
		s.Errorf("the boot is %s, and the run %+v", agent.Boot, run)
	}
}

func testAgentWithNoEgress(s *suite) {
	workload := s.Base
	workload.Egress = &v1alpha1.Egress{Mode: v1alpha1.EgressBlocked}
	script := "echo egress none"
	if s.real {
		// Only a real machine may try to get out.
		script = `echo "egress $(timeout 20 wget -q -O /dev/null http://example.com && echo open || echo none)"`
	}

	instance := s.runUnderAgent(workload, script+"; "+idle)
	if egress := s.awaitCopy(instance.Ref, "egress "); egress != "none" {
		s.Errorf("egress is %s", egress)
	}
}
