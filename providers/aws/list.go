package aws

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/providers"
)

// List makes one call for each page of each region, and reads the reports of containers that are
// not known to run. It also picks up new credentials and settings.
func (p *provider) List(ctx context.Context, install string) ([]providers.Instance, error) {
	a, err := p.account.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	return gather(ctx, a, a.regions, func(ctx context.Context, r *region) ([]providers.Instance, error) {
		return r.list(ctx, install)
	})
}

func (r *region) list(ctx context.Context, install string) ([]providers.Instance, error) {
	filters := ownedBy(providers.Ref{Install: install})
	filters = append(filters, filter("instance-state-name", "pending", "running", "stopping", "stopped"))
	machines, err := r.describe(ctx, filters...)
	if err != nil {
		return nil, err
	}
	return r.withReports(ctx, machines), nil
}

// Get joins EC2's record with the boot script's report. Once EC2 has forgotten the machine, it uses the report alone.
func (p *provider) Get(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	r, machine, err := p.locate(ctx, ref)
	if errors.Is(err, providers.ErrNotFound) {
		return p.getFromReport(ctx, ref)
	}
	if err != nil {
		return providers.Instance{}, err
	}
	// EC2 removes a machine's tags soon after it has terminated.
	machine.Tags = append(machine.Tags, instanceTags(ref)...)
	instance, err := r.instanceWithReport(ctx, machine)
	return instance, classify(err)
}

// getFromReport returns the record of an instance that EC2 does not show, if its report proves that it has ended.
func (p *provider) getFromReport(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	a, regions, err := p.regionsFor(ctx, ref)
	if err != nil {
		return providers.Instance{}, err
	}
	ended, err := gather(ctx, a, regions, func(ctx context.Context, r *region) ([]providers.Instance, error) {
		last, err := r.readReport(ctx, ref)
		if err != nil {
			return nil, err
		}
		if last.is(stageAbandoned) {
			const message = "the instance ended before its container started"
			return []providers.Instance{{Ref: ref, State: providers.Ended, Starting: true, Unsure: true, Message: message}}, nil
		}
		// A claim with no id would take ErrNotFound for a launch that never happened, so an
		// old report of a start counts as an end too. A claim with an id can afford to wait.
		startedAndVanished := last.is(stageStarted, stageRunning, stageWarned) && ref.ID == "" && a.clock.Since(last.writtenAt) > lag
		if !last.final() && !startedAndVanished {
			return nil, nil
		}
		instance := providers.Instance{Ref: ref, State: providers.Ended, Ran: true, ContainerStartedAt: last.containerStartedAt, Agent: last.agent}
		last.applyTo(&instance)
		return []providers.Instance{instance}, nil
	})
	if len(ended) == 0 {
		return providers.Instance{}, cmp.Or(err, providers.ErrNotFound)
	}
	return ended[0], nil
}

// located is a machine and the region that it was found in.
type located struct {
	region  *region
	machine types.Instance
}

// locate finds a claim's machine. It returns ErrNotFound only if every region that could hold it has answered.
func (p *provider) locate(ctx context.Context, ref providers.Ref) (*region, types.Instance, error) {
	a, regions, err := p.regionsFor(ctx, ref)
	if err != nil {
		return nil, types.Instance{}, err
	}
	filters := ownedBy(ref)
	if ref.ID != "" {
		// InstanceIds would fail for an id that EC2 does not know yet. A filter does not.
		filters = []types.Filter{filter("instance-id", ref.ID)}
	}

	found, err := gather(ctx, a, regions, func(ctx context.Context, r *region) ([]located, error) {
		if err := r.pace.lookups.wait(ctx, lookupPatience); err != nil {
			return nil, err
		}
		machines, err := r.describe(ctx, filters...)
		if err != nil || len(machines) == 0 {
			return nil, err
		}
		return []located{{region: r, machine: machines[0]}}, nil
	})
	if len(found) == 0 {
		return nil, types.Instance{}, cmp.Or(err, providers.ErrNotFound)
	}
	return found[0].region, found[0].machine, nil
}

// describe returns the machines that match the filters. Each has an id and a state.
func (r *region) describe(ctx context.Context, filters ...types.Filter) ([]types.Instance, error) {
	var machines []types.Instance
	request := &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(1000))}
	err := eachPage(ctx, r.ec2.DescribeInstances, request, &request.NextToken, func(page *ec2.DescribeInstancesOutput) *string {
		for _, reservation := range page.Reservations {
			machines = append(machines, reservation.Instances...)
		}
		return page.NextToken
	})
	if err != nil {
		return nil, err
	}
	incomplete := func(machine types.Instance) bool { return machine.InstanceId == nil || machine.State == nil }
	return slices.DeleteFunc(machines, incomplete), nil
}
