package reconciler

import (
	"os"
	"regexp"
	"testing"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/aws"
	"github.com/nebula-gitops/nebula/providers/modal"
	"github.com/nebula-gitops/nebula/providers/runpod"
)

func TestAShutdownOutlastsAnyLaunchAndFitsThePodsGracePeriod(t *testing.T) {
	wall := clock.RealClock{}
	for _, provider := range []providers.Provider{aws.New(nil, providers.AgentProgram{}, wall), modal.New(nil, providers.AgentProgram{}, wall), runpod.New(nil, providers.AgentProgram{}, wall)} {
		if call := provider.Capabilities().CallTimeout; call+10*time.Second > shutdownTimeout {
			t.Errorf("a launch at %s may take %s, which leaves no time to store its outcome", provider.Name(), call)
		}
	}

	manifest, err := os.ReadFile("../clusters/base/manager.yaml")
	if err != nil {
		t.Fatal(err)
	}
	seconds := regexp.MustCompile(`terminationGracePeriodSeconds: (\d+)`).FindSubmatch(manifest)[1]
	if grace, _ := time.ParseDuration(string(seconds) + "s"); grace <= shutdownTimeout+finishTimeout {
		t.Errorf("the kubelet would kill the manager after %s, and a shutdown may take %s", grace, shutdownTimeout+finishTimeout)
	}
}
