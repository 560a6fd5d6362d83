package aws

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/nebula-gitops/nebula/providers"
)

// One List spends this much on the reports of one region. Those that it has no time for come first in the next.
const (
	reportsPerList  = 60
	reportsAtOnce   = 8
	listReportsTime = 5 * time.Second
)

// reading is what the lists have learnt from one machine's report. The zero value is that of a report that was never read.
type reading struct {
	report report
	// whileStopped means that the machine had stopped before the report was read.
	whileStopped bool
	triedAt      time.Time
	// errorCode is AWS's reason for refusing the last read.
	errorCode string
}

// readings holds a reading for each listed machine, by its id, so that a running container costs List no call.
type readings struct {
	mu   sync.Mutex
	byID map[string]reading
}

// of returns the machines' readings, in their order.
func (r *readings) of(machines []types.Instance) []reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := make([]reading, len(machines))
	for i, machine := range machines {
		found[i] = r.byID[*machine.InstanceId]
	}
	return found
}

// replace keeps the readings of these machines, and drops all others.
func (r *readings) replace(machines []types.Instance, latest []reading) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byID = make(map[string]reading, len(machines))
	for i, machine := range machines {
		r.byID[*machine.InstanceId] = latest[i]
	}
}

// withReports returns the records of listed machines. It first reads the reports that have waited longest.
func (r *region) withReports(ctx context.Context, machines []types.Instance) []providers.Instance {
	latest := r.readings.of(machines)
	var due []int
	for i, machine := range machines {
		if r.needsReading(machine, latest[i]) {
			due = append(due, i)
		}
	}
	slices.SortFunc(due, func(a, b int) int {
		// After a restart of the manager, the youngest machines are those whose Pods still wait.
		youngerFirst := sdk.ToTime(machines[b].LaunchTime).Compare(sdk.ToTime(machines[a].LaunchTime))
		return cmp.Or(latest[a].triedAt.Compare(latest[b].triedAt), youngerFirst)
	})

	ctx, cancel := context.WithTimeout(ctx, listReportsTime)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(reportsAtOnce)
	for _, i := range due[:min(len(due), reportsPerList)] {
		group.Go(func() error {
			latest[i] = r.readAgain(ctx, machines[i], latest[i])
			return nil
		})
	}
	_ = group.Wait()
	r.readings.replace(machines, latest)

	var instances []providers.Instance
	for i, machine := range machines {
		instances = append(instances, r.listedInstance(machine, latest[i]))
	}
	return instances
}

func (r *region) needsReading(machine types.Instance, last reading) bool {
	if isStopped(machine) {
		return !last.whileStopped
	}
	instance := r.instanceOf(machine, last.report)
	lacksBoot := instance.Agent.KeyGeneration != "" && instance.Agent.Boot == ""
	return instance.State == providers.Running && (instance.Starting || lacksBoot)
}

// readAgain keeps the last report if the read fails. One report must not fail the list, as that would block the region.
func (r *region) readAgain(ctx context.Context, machine types.Instance, last reading) reading {
	read := r.readReport
	if isStopped(machine) {
		read = r.lastReport
	}
	found, err := read(ctx, r.refOf(machine.Tags))
	if err == nil {
		return reading{report: found, whileStopped: isStopped(machine), triedAt: r.clock.Now()}
	}
	if codeOf(err) != "" && !providers.Refused(classify(err), providers.Throttled) {
		last.triedAt = r.clock.Now()
		last.errorCode = codeOf(err)
	}
	return last
}

// listedInstance never shows a machine as further on than its report has proved, as a claim cannot move back.
func (r *region) listedInstance(machine types.Instance, last reading) providers.Instance {
	resultUnread := isStopped(machine) && !last.whileStopped
	if resultUnread {
		machine.State = &types.InstanceState{Name: types.InstanceStateNameRunning}
	}
	instance := r.instanceOf(machine, last.report)
	instance.Unsure = instance.Unsure || resultUnread
	if last.errorCode != "" && instance.State == providers.Running {
		instance.Message = "the instance's report cannot be read from Parameter Store: " + last.errorCode
	}
	return instance
}
