package main

import (
	"context"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	linkCount = 1000
	// linkWindow has four rounds of keep-alives.
	linkWindow = 2 * time.Minute
)

// idleCost is what a manager takes while its Pods only keep running.
type idleCost struct {
	residentMiB float64
	cpuPercent  float64
	// writes are those to Pods, NodeClaims, Secrets and Events. The rest are the Leases' and the Node's, and do not grow with the Pods.
	writes float64
}

// measureLinks runs the same Pods with and without the agent, so the difference is the links'. Each agent is the real one, as a process.
func measureLinks(ctx context.Context) error {
	direct, err := measureIdleCost(ctx, "Never")
	if err != nil {
		return err
	}
	linked, err := measureIdleCost(ctx, "Always")
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%d idle links: ", linkCount)
	show(figure{
		name:   name + "the manager's memory",
		value:  linked.residentMiB - direct.residentMiB,
		unit:   "MiB",
		target: 150,
		note:   fmt.Sprintf("%.0f MiB in all, and %.0f with no agent", linked.residentMiB, direct.residentMiB),
	})
	show(figure{
		name:   name + "the manager's CPU",
		value:  linked.cpuPercent - direct.cpuPercent,
		unit:   "%",
		target: 2,
		note:   fmt.Sprintf("%.2f%% of a core in all, and %.2f%% with no agent", linked.cpuPercent, direct.cpuPercent),
	})
	show(figure{name: name + "API writes", value: linked.writes, unit: "", target: 0, note: "in " + linkWindow.String()})
	return nil
}

func measureIdleCost(ctx context.Context, agentPolicy string) (idleCost, error) {
	self, err := os.Executable()
	if err != nil {
		return idleCost{}, err
	}
	// The machines outlast the cluster, so they cannot be in its folder.
	machines, err := os.MkdirTemp("", "nebula-machines-")
	if err != nil {
		return idleCost{}, err
	}
	defer os.RemoveAll(machines)
	cloud := &processCloud{dir: machines, instances: map[types.UID]providers.Instance{}}
	defer cloud.close()
	server := httptest.NewServer(cloud)
	defer server.Close()

	setup := func(ctx context.Context, c *cluster) error {
		cloud.agent = filepath.Join(c.Root, "bin/nebula-agent")
		if err := c.startRig(ctx, server.URL); err != nil {
			return err
		}
		if err := c.addPool(ctx, openPool, 1_000_000); err != nil {
			return err
		}
		_, err = c.Run(ctx, c.Tool("kubectl"), "patch", "nodepool", openPool, "--type=merge", `--patch={"spec":{"agent":"`+agentPolicy+`"}}`)
		return err
	}
	var cost idleCost
	err = inNewCluster(ctx, setup, func(ctx context.Context, c *cluster) error {
		if err := c.startSleepers(ctx); err != nil {
			return err
		}
		cost, err = c.watchIdle(ctx, filepath.Base(self))
		return err
	})
	return cost, err
}

// startSleepers starts the Pods in waves, as this one host has to run every machine.
func (c *cluster) startSleepers(ctx context.Context) error {
	const wave = 100
	for started := 0; started < linkCount; started += wave {
		err := inParallel(wave, func(n int) error {
			pod := newPod(timedNamespace, openPool, started+n)
			pod.Spec.Containers[0].Command = []string{"sleep", "3600"}
			return c.Client.Create(ctx, pod)
		})
		if err != nil {
			return err
		}
		if err := c.pods.awaitReady(ctx, started+wave); err != nil {
			return err
		}
	}
	// The last Events are written a moment after the last Pod is Ready.
	return letPass(ctx, 15*time.Second)
}

func (c *cluster) watchIdle(ctx context.Context, program string) (idleCost, error) {
	before, err := c.countRequests(ctx)
	if err != nil {
		return idleCost{}, err
	}
	cpuBefore := c.CPU()[program]
	if err := letPass(ctx, linkWindow); err != nil {
		return idleCost{}, err
	}
	cost := idleCost{residentMiB: c.manager.MiB("VmRSS"), cpuPercent: percentOfCore(c.CPU()[program]-cpuBefore, linkWindow)}
	after, err := c.countRequests(ctx)
	ofPods := regexp.MustCompile(` (pods|nodeclaims|secrets|events)\b`)
	maps.DeleteFunc(after, func(kind string, _ float64) bool { return !ofPods.MatchString(kind) })
	cost.writes = after.since(before, 1).writes
	return cost, err
}
