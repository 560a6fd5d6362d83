package chaos_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"testing"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/fake"
	"github.com/nebula-gitops/nebula/test/internal/rig"
	"github.com/nebula-gitops/nebula/test/standin/ec2"
	"github.com/nebula-gitops/nebula/test/standin/host"
	"github.com/nebula-gitops/nebula/test/standin/modal"
	"github.com/nebula-gitops/nebula/test/standin/runpod"
)

// clouds live in the test's process. The fake one is there because it alone is idempotent.
type clouds struct {
	modal  *modal.Server
	runpod *runpod.Server
	ec2    *ec2.Server
	fake   providers.Provider
	// toFake is the manager's way to it.
	toFake *proxy
	// agent is the path of nebula-agent, and agentURL where machines get it.
	agent    string
	agentURL string
}

func startClouds(t *testing.T) clouds {
	c := clouds{modal: modal.Start(t), runpod: runpod.Start(t), ec2: ec2.Start(t), fake: fake.New(clock.RealClock{})}
	c.ec2.Set(setEC2Prices)
	c.ec2.UseQuickCLI()
	// A run is long, and a new build in bin would change the checksum under it.
	c.agent = host.BuildAgent(t)
	c.agentURL = host.Publish(t, c.agent).URL
	c.toFake = newProxy(t, http.HandlerFunc(c.serveFake))
	return c
}

func (c clouds) serveFake(w http.ResponseWriter, r *http.Request) {
	var call rig.Call
	err, reply := json.NewDecoder(r.Body).Decode(&call), rig.Reply{Name: fake.Name, Capabilities: hasty{c.fake}.Capabilities()}
	switch call.Method {
	case rig.Launch:
		reply.Instance, err = c.fake.Launch(r.Context(), call.Ref, call.Workload)
	case rig.Get:
		reply.Instance, err = c.fake.Get(r.Context(), call.Ref)
	case rig.List:
		reply.Instances, err = c.fake.List(r.Context(), call.Ref.Install)
		reply.Instances = slices.DeleteFunc(reply.Instances, func(i providers.Instance) bool { return i.State == providers.Ended })
	case rig.Recall:
		reply.Instances = slices.DeleteFunc(c.fakes(), func(i providers.Instance) bool { return i.State != providers.Ended })
	case rig.Terminate:
		err = c.fake.Terminate(r.Context(), call.Ref, call.Grace)
	}
	reply.NotFound = errors.Is(err, providers.ErrNotFound)
	_ = json.NewEncoder(w).Encode(reply)
}

func (c clouds) env() map[string]string {
	env := c.modal.Env()
	maps.Copy(env, c.runpod.Env())
	maps.Copy(env, c.ec2.Env())
	maps.Copy(env, map[string]string{
		"MODAL_TOKEN_ID": modal.TokenID, "MODAL_TOKEN_SECRET": modal.TokenSecret, "RUNPOD_API_KEY": runpod.Key, "AWS_ACCESS_KEY_ID": ec2.KeyID, "AWS_SECRET_ACCESS_KEY": ec2.KeySecret,
		agentVariable: c.agent, providers.AgentURLSetting: c.agentURL, "NEBULA_AWS_BILL_EXPORT": ec2.Export,
	})
	return env
}

// machines returns all that were ever made, oldest first.
func (c clouds) machines() (all []machine) {
	for _, sandbox := range c.modal.Sandboxes() {
		all = append(all, ofModal(sandbox))
	}
	for _, pod := range c.runpod.Pods() {
		all = append(all, ofRunPod(pod))
	}
	for _, instance := range c.ec2.Machines() {
		all = append(all, ofEC2(instance))
	}
	for _, instance := range c.fakes() {
		all = append(all, ofFake(instance))
	}
	slices.SortFunc(all, func(a, b machine) int { return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.id, b.id)) })
	return all
}

func (c clouds) fakes() []providers.Instance {
	// It cannot fail.
	all, _ := c.fake.List(context.Background(), "")
	return all
}

func (c clouds) running() []machine {
	return slices.DeleteFunc(c.machines(), func(m machine) bool { return !m.ended.IsZero() })
}

// changes grows with each launch, and each end.
func (c clouds) changes() int { return 2*len(c.machines()) - len(c.running()) }

// billCalls grows with each request for a part of a bill.
func (c clouds) billCalls() int {
	return c.modal.Calls("WorkspaceBillingReport") + c.runpod.Calls("GET /billing/pods") + c.ec2.Calls("s3:GetObject")
}

func (c clouds) preempt(m machine) {
	switch m.cloud {
	case "modal":
		c.modal.End(m.id, pb.GenericResult_GENERIC_STATUS_INTERNAL_FAILURE)
	case "runpod":
		c.runpod.Disturb(m.id, "RUNNING")
	case "aws":
		c.ec2.End(m.id, ec2.SpotInterruption)
	default:
		fakes := c.fakes()
		_ = c.fake.Terminate(context.Background(), fakes[slices.IndexFunc(fakes, func(i providers.Instance) bool { return i.ID == m.id })].Ref, 0)
	}
}

// reboot is a preemption on Modal, which never starts a sandbox again.
func (c clouds) reboot(m machine) {
	if m.cloud == "aws" {
		c.ec2.Reboot(m.id)
		return
	}
	c.preempt(m)
}

// killAgent reports whether the machine had an agent running.
func (c clouds) killAgent(m machine) bool {
	kill := map[string]func(string) bool{"modal": c.modal.KillAgent, "runpod": c.runpod.KillAgent, "aws": c.ec2.KillAgent}
	return kill[m.cloud](m.id)
}

// engines are in the order of volumeClouds.
func (c clouds) engines() []*host.Engine {
	return []*host.Engine{&c.modal.Engine, &c.runpod.Engine, &c.ec2.Engine}
}

// failLinks sets the fault of the network in front of every agent.
func (c clouds) failLinks(fault host.Fault) {
	for _, engine := range c.engines() {
		engine.Fail(fault)
	}
}

// uploadsToNewAgents returns a count that grows with each step of a handshake or a start, at the agents that nobody has called yet.
func (c clouds) uploadsToNewAgents() func() int {
	called := map[*host.Network]bool{}
	for _, network := range c.networks() {
		called[network] = network.Uploads() > 0
	}

	return func() int {
		sum := 0
		for _, network := range c.networks() {
			if !called[network] {
				sum += network.Uploads()
			}
		}
		return sum
	}
}

func (c clouds) networks() (all []*host.Network) {
	for _, engine := range c.engines() {
		all = append(all, engine.Networks()...)
	}
	return all
}

// hide keeps every instance and volume out of the lists, or stops that.
func (c clouds) hide(on bool) {
	c.modal.Set(func(s *modal.Settings) { s.Lagging = on })
	c.runpod.Set(func(s *runpod.Settings) { s.Lagging = on })
	c.ec2.Set(func(s *ec2.Settings) {
		s.Lagging = on
		s.LaggingVolumes = on
	})
}

// crowd takes away one of the three clouds' capacity, or with any other name gives it all back.
func (c clouds) crowd(name string) {
	c.modal.Set(func(s *modal.Settings) { s.Full = name == "modal" })
	c.runpod.Set(func(s *runpod.Settings) { s.SoldOut = name == "runpod" })
	c.ec2.Set(func(s *ec2.Settings) { s.SoldOut = map[string][]string{"aws": {"us"}}[name] })
}
