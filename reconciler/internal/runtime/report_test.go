package runtime

import (
	"reflect"
	"testing"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/link"
)

func TestAReportTakesNothingBackAndAddsNoContainer(t *testing.T) {
	known := []v1alpha1.ContainerStatus{
		{Name: "done", State: v1alpha1.ContainerTerminated, Exit: &v1alpha1.ContainerExit{Reason: "Completed"}},
		{Name: "restarted", State: v1alpha1.ContainerRunning, RestartCount: 3},
	}
	stale := &protocol.Status{Boot: "first", Started: true, Containers: []protocol.ContainerStatus{
		{Name: "done", State: protocol.Running},
		{Name: "restarted", State: protocol.Running, RestartCount: 1},
		{Name: "invented", State: protocol.Running},
	}}
	if got := ReportOf(link.View{Status: stale}, providers.Instance{}, known).Containers; !reflect.DeepEqual(got, known) {
		t.Errorf("got %+v", got)
	}
}

func TestANoticeProvesTheStartWhileTheLinkIsStillDialled(t *testing.T) {
	notice := &protocol.Status{Version: protocol.Version, Boot: "first", Started: true, End: protocol.Exited, Finished: true}
	instance := providers.Instance{State: providers.Running, Agent: providers.AgentRecord{Boot: "first", Run: notice}}

	// The result is left to the link, which has the termination messages too.
	report := ReportOf(link.View{Target: link.Target{Boot: "first"}}, instance, nil)
	if report.Boot != "first" || report.Finished {
		t.Errorf("got %+v", report)
	}
}
