//go:build integration

package aws_test

import (
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	standin "github.com/nebula-gitops/nebula/test/standin/ec2"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

func (f *fixture) withAgent() {
	f.program = providers.ReadAgentProgram(host.BuildAgent(f.T))
	f.secret[providers.AgentURLSetting] = []byte(host.Publish(f.T, f.program.Path).URL)
	f.Provider = f.open(clock.RealClock{})
}

func (f *fixture) agentPort() {
	f.withAgent()
	_, workload := conformance.WithAgent(script(""))
	for _, tc := range []struct {
		setting    string
		noPublicIP bool
		blocks     []string
		private    bool
	}{
		{setting: "", blocks: []string{"0.0.0.0/0"}},
		{setting: "", noPublicIP: true, blocks: []string{"0.0.0.0/0"}, private: true},
		{setting: "203.0.113.7, 10.1.2.3/8\n10.0.0.0/8", blocks: []string{"10.0.0.0/8", "203.0.113.7/32"}},
		{setting: "172.31.0.0/16,100.64.0.0/16", blocks: []string{"100.64.0.0/16", "172.31.0.0/16"}, private: true},
	} {
		f.cloud.Set(func(s *standin.Settings) { *s = standin.Settings{Inert: true, NoPublicIP: tc.noPublicIP} })
		f.secret["NEBULA_AWS_AGENT_CIDRS"] = []byte(tc.setting)
		f.Provider = f.open(clock.RealClock{})
		ref := f.Start(workload)

		// A later change of the setting does not move the address of a machine that runs.
		delete(f.secret, "NEBULA_AWS_AGENT_CIDRS")
		f.Provider = f.open(clock.RealClock{})
		ip, _, _ := net.SplitHostPort(f.Record(ref).Agent.Address)

		m := f.last()
		group := url.Values{"Action": {"DescribeSecurityGroups"}, "GroupId.1": {m.Request.Get("SecurityGroupId.1")}}
		// The first block is that of the rule for egress.
		blocks := f.cloud.Ask("us-east-1", group, "cidrIp")
		blocks = slices.Sorted(slices.Values(blocks[1:]))
		if !slices.Equal(blocks, tc.blocks) || ip != map[bool]string{true: m.PrivateIP, false: m.PublicIP}[tc.private] {
			f.Errorf("with %+v the port is open to %v, and the address is %s", tc, blocks, ip)
		}
	}

	f.cloud.Set(func(s *standin.Settings) { *s = standin.Settings{ClusterInVPC: true} })
	f.secret["NEBULA_AWS_AGENT_CIDRS"] = []byte("172.31.0.0/16")
	f.Provider = f.open(clock.RealClock{})
	instance, key := f.StartAgent(script(""))
	f.OK(key.Start(instance.Agent, "true"))

	f.secret["NEBULA_AWS_AGENT_CIDRS"] = []byte("2001:db8::/32")
	_, err := f.open(clock.RealClock{}).List(f.Context(), "ours")
	f.Refused(err, providers.Unauthorized, `NEBULA_AWS_AGENT_CIDRS has "2001:db8::/32"`)
	delete(f.secret, "NEBULA_AWS_AGENT_CIDRS")
}

func (f *fixture) unfetchedAgent() {
	_, workload := conformance.WithAgent(script(""))
	f.Refused(f.try(workload), providers.Outdated, "NEBULA_AGENT_URL is not set")

	f.withAgent()
	other := filepath.Join(f.TempDir(), "other")
	f.OK(os.WriteFile(other, []byte("#!/bin/sh\n"), 0o600))
	release := host.Publish(f.T, other).URL
	for address, want := range map[string]string{release: providers.WrongChecksum, release + "-absent": providers.NotDownloaded} {
		f.secret[providers.AgentURLSetting] = []byte(address)
		f.Provider = f.open(clock.RealClock{})
		instance := f.Await(f.Start(workload), providers.Ended)
		if instance.Cause != providers.CauseAgentNotFetched || instance.Message != want || !instance.Starting || f.last().Ran() {
			f.Errorf("its record is %+v", instance)
		}
	}
}

func (f *fixture) deadAgent() {
	f.withAgent()
	instance, key := f.StartAgent(script(""))
	f.OK(key.Start(instance.Agent, idle))
	f.AwaitRecord(instance.Ref, func(i providers.Instance) bool { return i.Agent.Run != nil })

	f.cloud.KillAgent(instance.ID)
	f.Await(instance.Ref, providers.Ended)
	f.cloud.Set(func(s *standin.Settings) { s.Forgetful = true })
	last := f.Record(instance.Ref)
	if last.Agent.Run == nil || last.Agent.Run.End != "" || last.Agent.Boot != instance.Agent.Boot {
		f.Errorf("once EC2 has forgotten it, its record is %+v", last)
	}
	// A claim that adopts the run would otherwise take the agent's exit code for the Pod's.
	if last.Agent.KeyGeneration == "" || last.Agent.KeyGeneration != instance.Agent.KeyGeneration {
		f.Errorf("its key's generation is %q, and was %q", last.Agent.KeyGeneration, instance.Agent.KeyGeneration)
	}
}

// spotNotice has a job that saves a checkpoint and exits with 0, under the agent and without it.
func (f *fixture) spotNotice() {
	f.withAgent()
	const job = `trap 'echo saved >checkpoint; exit 0' TERM; echo yes >up; while :; do sleep 0.1; done`
	workload := script(job)
	workload.CapacityType = v1alpha1.Spot

	for _, underAgent := range []bool{true, false} {
		var ref providers.Ref
		if underAgent {
			instance, key := f.StartAgent(workload)
			f.OK(key.Start(instance.Agent, job))
			ref = instance.Ref
		} else {
			ref = f.Start(workload)
		}
		f.Until(func() bool { return f.last().File("up") != "" })

		// Many machines get their notices together, so their reports are throttled.
		throttled := standin.Fault{Status: http.StatusBadRequest, Code: "ThrottlingException"}
		f.cloud.FailMachines("PutParameter", throttled, throttled)
		f.cloud.Warn(ref.ID)
		last := f.Await(ref, providers.Exited)
		if last.Cause != providers.CausePreempted || f.last().File("checkpoint") != "saved\n" {
			f.Errorf("its record is %+v", last)
		}
		if underAgent && (!conformance.Finished(last) || last.Agent.Run.End != protocol.Stopped) {
			f.Errorf("the agent's last notice is %+v", last.Agent.Run)
		}

		// EC2 waives the hour only if it is the one to end the machine. If it does not, Nebula does.
		f.OK(f.Terminate(f.Context(), ref, 0))
		if m := f.last(); !m.Ended.IsZero() || strings.Contains(m.File("shutdown"), "now") {
			f.Errorf("it was ended as %s", m.Reason)
		}
		f.OK(f.open(later(4*time.Minute)).Terminate(f.Context(), ref, 0))
		if last := f.Record(ref); last.State != providers.Ended || last.Cause != providers.CausePreempted {
			f.Errorf("its last record is %+v", last)
		}
	}
}

func (f *fixture) noticeDuringThePull() {
	f.cloud.Set(func(s *standin.Settings) { s.SlowPull = true })
	workload := script(idle)
	workload.CapacityType = v1alpha1.Spot
	ref := f.Start(workload)
	f.Until(func() bool { return f.last().Pulling() })

	f.cloud.Warn(ref.ID)
	f.cloud.Set(func(s *standin.Settings) { s.SlowPull = false })
	f.Until(func() bool { return f.last().File("pauses") == "180\n" })
	f.cloud.End(ref.ID, standin.SpotInterruption)
	if last := f.Record(ref); !last.Starting || f.last().Ran() {
		f.Errorf("its record is %+v", last)
	}
}

func (f *fixture) ownDisk() {
	f.inert()
	workload := script(idle)
	workload.Shape.DiskBytes = 100e9

	instance := f.Record(f.Start(workload))
	if size := f.last().Request.Get("BlockDeviceMapping.1.Ebs.VolumeSize"); size != "294" || instance.Extras.DiskGB != 294 {
		f.Errorf("it asked for %s GiB, and has %+v", size, instance.Extras)
	}
}
