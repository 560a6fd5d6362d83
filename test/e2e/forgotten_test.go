package e2e_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	"github.com/nebula-gitops/nebula/test/standin/ec2"
)

// A restore of etcd may take longer than EC2 remembers a machine, and that machine may be too new to be in the ledger.
func TestARunThatOnlyParameterStoreRemembersIsNotRepeated(t *testing.T) {
	t.Parallel()
	cloud := ec2.Start(t)
	cloud.Set(func(s *ec2.Settings) { s.SlowPull = true })
	e := alone(t, stack.Flags{})
	e.Env = cloud.Env()
	e.Env["AWS_ACCESS_KEY_ID"] = ec2.KeyID
	e.Env["AWS_SECRET_ACCESS_KEY"] = ec2.KeySecret
	manager, err := e.StartNebula(t.Context(), "--providers=aws")
	e.OK(err)
	pool := e.NewPool("aws")
	pool.Spec.Providers[0].Regions = []string{"us-east-1"}
	e.Create(pool)
	pod := e.pod("train", "exit 7")
	e.Until("the launch", func() error { return check.Want(len(cloud.Machines()) == 1, cloud.Machines()) })

	manager.Kill()
	claim := e.Claim(pod)
	e.Patch(claim, `{"metadata":{"finalizers":null}}`)
	e.Delete(claim)
	cloud.Set(func(s *ec2.Settings) { *s = ec2.Settings{Forgetful: true} })
	e.Until("the machine's end", func() error { return check.Want(!cloud.Machines()[0].Ended.IsZero(), cloud.Machines()) })
	e.OK(manager.Restart(t.Context()))

	check.Equal(e.T, "the exit code", e.Ended(pod, corev1.PodFailed).ExitCode, 7)
	e.Released(pod)
	check.Equal(e.T, "the machines", len(cloud.Machines()), 1)
	check.Equal(e.T, "what is left", len(cloud.Remains()), 0)

	run := e.onlyRun(pod)
	machine := cloud.Machines()[0]
	if !run.Rate.Priced() || run.Through.After(machine.Ended) || run.Latest.Before(machine.Ended) {
		t.Errorf("a machine that ended at %v is booked as %+v", machine.Ended, run)
	}
}

func (e env) onlyRun(pod *corev1.Pod) accrual.Run {
	e.Helper()
	ledger, err := accrual.Open(e.Ctx(), e.DataDir())
	e.OK(err)
	defer ledger.Close()
	runs, err := ledger.RunsOfPod(e.Ctx(), pod.UID)
	if err != nil || len(runs) != 1 {
		e.Fatalf("the Pod's runs are %+v, %v", runs, err)
	}
	return runs[0]
}
