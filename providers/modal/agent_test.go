package modal_test

import (
	"strings"
	"testing"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	"github.com/nebula-gitops/nebula/test/standin/host"
	standin "github.com/nebula-gitops/nebula/test/standin/modal"
)

func (f *fixture) withAgent() {
	f.program = providers.ReadAgentProgram(host.BuildAgent(f.T))
	f.Provider = f.open(clock.RealClock{})
}

func TestTheAgentIsUploadedOnceAndKeepsAPoolsEgressRules(t *testing.T) {
	f := newFixture(t)
	f.withAgent()

	for i, egress := range []v1alpha1.Egress{
		{Mode: v1alpha1.EgressBlocked},
		{Mode: v1alpha1.EgressAllowlist, Targets: []string{"192.0.2.0/24"}},
	} {
		// Each launch is a new manager's.
		f.Provider = f.open(clock.RealClock{})
		instance, _ := f.StartAgent(providers.Workload{Image: "busybox", Egress: &egress, PublicPorts: []int32{8000}})

		access := f.cloud.Sandboxes()[i].Definition.GetNetworkAccess()
		allowed := strings.Join(append(access.GetAllowedCidrs(), access.GetAllowedDomains()...), " ")
		if access.GetNetworkAccessType() != pb.NetworkAccess_ALLOWLIST || allowed != strings.Join(egress.Targets, " ") {
			t.Errorf("under %v the sandbox has %v", egress, access)
		}
		if instance.Endpoint != "https://p8000.modal.invalid" {
			t.Errorf("the endpoint is %s", instance.Endpoint)
		}
	}
	if uploads := f.cloud.Calls("BlobCreate"); uploads != 1 {
		t.Errorf("it was uploaded %d times", uploads)
	}
}

func TestAFailedUploadBuysNothingAndIsTriedAgain(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	f.cloud.Fail("BlobCreate", standin.Fault{Err: status.Error(codes.DataLoss, "no room")})
	_, workload := conformance.WithAgent(idle())

	_, err := f.Launch(t.Context(), conformance.NewRef(), workload)
	f.Refused(err, providers.NoCapacity, "upload the agent")
	if len(f.cloud.Sandboxes()) > 0 {
		t.Error("it made a sandbox")
	}
	f.AwaitRecord(f.Start(workload), conformance.Dialable)
}

func TestAListAsksForAnAgentOnlyUntilItCanBeDialled(t *testing.T) {
	f := newFixture(t)
	f.withAgent()
	f.cloud.Set(func(s *standin.Settings) { s.NoTunnels = true })
	_, workload := conformance.WithAgent(idle())
	f.Start(workload)
	listed := func() providers.Instance {
		list, err := f.List(t.Context(), "ours")
		f.OK(err)
		return list[0]
	}

	f.Until(func() bool { return listed().Agent.Boot != "" })
	f.cloud.Set(func(s *standin.Settings) { s.NoTunnels = false })
	f.Until(func() bool { return conformance.Dialable(listed()) })

	before := f.cloud.Calls("SandboxGetTunnels")
	if instance := listed(); !conformance.Dialable(instance) || f.cloud.Calls("SandboxGetTunnels") != before {
		t.Errorf("a later list asked again, and has %+v", instance)
	}
}

func TestASandboxThatHasEndedHasItsAgentsLastNotice(t *testing.T) {
	for name, remains := range map[string]standin.Remains{"listed": standin.Listed, "in a stopped App": standin.Unlisted} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.withAgent()
			instance, key := f.StartAgent(idle())
			f.OK(key.Start(instance.Agent, "seq 100000; exit 3"))
			f.AwaitRecord(instance.Ref, conformance.Finished)

			f.cloud.End(instance.ID, pb.GenericResult_GENERIC_STATUS_INTERNAL_FAILURE)
			f.cloud.Set(func(s *standin.Settings) { s.StoppedApps = remains })
			f.cloud.StopApp()
			f.Provider = f.open(clock.RealClock{})
			if last := f.Record(instance.Ref); last.State != providers.Ended || !conformance.Finished(last) || *last.Agent.Run.Code != 3 {
				t.Errorf("a new manager finds %+v", last)
			}
		})
	}
}
