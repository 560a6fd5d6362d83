package chaos_test

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/fake"
	"github.com/nebula-gitops/nebula/test/standin/ec2"
	"github.com/nebula-gitops/nebula/test/standin/modal"
	"github.com/nebula-gitops/nebula/test/standin/runpod"
)

// machine is a cloud's own record. Times are zero if they never came.
type machine struct {
	cloud, id               string
	created, started, ended time.Time
	// claim and pod are the UIDs that its launch named.
	claim, pod types.UID
	gpus       int
	// neverRan means that it was billed, and never started its container.
	neverRan bool
	// hasAgent means that its container is the agent.
	hasAgent bool
	// gaveUpPull means that its pull failed, and that it then stopped itself.
	gaveUpPull bool
	// lingers means that it has stopped, and was not deleted.
	lingers bool
	// untimed means that the cloud's API has no time for the end.
	untimed bool
	// rate is the price without disks, if the cloud has one.
	rate catalog.Rate
}

const instant = "15:04:05.000"

func (m machine) String() string {
	return fmt.Sprintf("%s %s (%s to %s)", m.cloud, m.id, m.started.UTC().Format(instant), m.ended.UTC().Format(instant))
}

func (m machine) existsAt(moment time.Time) bool {
	return !m.created.After(moment) && (m.ended.IsZero() || m.ended.After(moment))
}

func ofModal(sandbox modal.Sandbox) machine {
	return machine{
		cloud:    "modal",
		id:       sandbox.ID,
		created:  sandbox.Created,
		started:  sandbox.Started,
		ended:    sandbox.Finished,
		claim:    types.UID(sandbox.Tag("nebula-claim")),
		pod:      types.UID(sandbox.Tag("nebula-pod")),
		gpus:     int(sandbox.Definition.GetResources().GetGpuConfig().GetCount()),
		hasAgent: len(sandbox.Definition.GetMountIds()) > 0,
	}
}

func ofRunPod(pod runpod.Pod) machine {
	// The stand-in's own price always parses.
	rate, _ := catalog.ParseRate(strconv.FormatFloat(pod.Cost, 'f', 4, 64))
	from, until := pod.Billed()
	// The name is nebula_INSTALL_CLAIM_POD, and may go on.
	name := strings.Split(pod.Request.Name, "_")
	return machine{
		cloud:      "runpod",
		id:         pod.ID,
		created:    pod.Created,
		started:    from,
		ended:      until,
		claim:      types.UID(name[2]),
		pod:        types.UID(name[3]),
		gpus:       pod.Request.GPU.Count,
		neverRan:   pod.Starts == 0,
		hasAgent:   pod.HasAgent(),
		gaveUpPull: pod.PullFails && !pod.Stopped.IsZero(),
		lingers:    pod.Deleted.IsZero(),
		untimed:    true,
		rate:       rate,
	}
}

func ofEC2(instance ec2.Machine) machine {
	gpus := map[string]int{"p5.4xlarge": 1, "p5.48xlarge": 8}
	shutDown := instance.Reason == "Client.InstanceInitiatedShutdown"
	return machine{
		cloud:      "aws",
		id:         instance.ID,
		created:    instance.Started,
		started:    instance.Started,
		ended:      instance.Ended,
		claim:      types.UID(instance.Tag("nebula-claim")),
		pod:        types.UID(instance.Tag("nebula-pod")),
		gpus:       gpus[instance.Request.Get("InstanceType")],
		neverRan:   !instance.Ran(),
		hasAgent:   instance.HasAgent(),
		gaveUpPull: shutDown && strings.Contains(instance.File("console"), pullError),
		untimed:    shutDown,
	}
}

// ofFake counts one GPU, as that cloud keeps no shape, and gets only the Deployments' Pods.
func ofFake(instance providers.Instance) machine {
	return machine{
		cloud:   fake.Name,
		id:      instance.ID,
		created: instance.CreatedAt,
		started: instance.StartedAt,
		ended:   instance.EndedAt,
		claim:   instance.Claim,
		pod:     instance.Pod,
		gpus:    1,
	}
}
