package aws

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"regexp"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// oldBootTimeout ends a machine that stays at stageLaunched. The release that launched it took it for
// started at once, so its claim has no deadline for the start.
const oldBootTimeout = 25 * time.Minute

func isStopped(machine types.Instance) bool {
	return machine.State.Name == types.InstanceStateNameStopping || machine.State.Name == types.InstanceStateNameStopped
}

// instanceWithReport reads all that is known of a machine. It fails rather than guess whether the container has started.
func (r *region) instanceWithReport(ctx context.Context, machine types.Instance) (providers.Instance, error) {
	ref := r.refOf(machine.Tags)
	if machine.State.Name == types.InstanceStateNamePending {
		return r.instanceOf(machine, report{}), nil
	}
	if machine.State.Name == types.InstanceStateNameRunning {
		last, unwritten, err := r.findReport(ctx, ref)
		if err != nil {
			return providers.Instance{}, err
		}
		if !unwritten && !last.known() {
			return providers.Instance{}, fmt.Errorf("the instance's report %s was deleted or changed", reportParameter(ref))
		}
		return r.instanceOf(machine, last), nil
	}

	last, err := r.lastReport(ctx, ref)
	if err != nil {
		return providers.Instance{}, err
	}
	instance := r.instanceOf(machine, last)
	if instance.StartedAt.IsZero() && r.hasConsoleOutput(ctx, instance.ID) {
		// The machine has booted, so it was billed.
		instance.StartedAt = instance.CreatedAt
		instance.Starting = true
		instance.Unsure = false
	}
	return instance, nil
}

// instanceOf joins EC2's record of a machine with its last report. That of a machine which is not
// pending or running must come from lastReport.
func (r *region) instanceOf(machine types.Instance, last report) providers.Instance {
	instance := providers.Instance{
		Ref:       r.refOf(machine.Tags),
		CreatedAt: sdk.ToTime(machine.LaunchTime),
		// EC2 keeps no start time. The launch time is some seconds early.
		StartedAt:          sdk.ToTime(machine.LaunchTime),
		ContainerStartedAt: last.containerStartedAt,
		AcceleratorID:      string(machine.InstanceType),
		Agent:              agentOf(machine, last),
	}
	instance.ID = sdk.ToString(machine.InstanceId)
	instance.CapacityType = v1alpha1.OnDemand
	if machine.InstanceLifecycle == types.InstanceLifecycleTypeSpot {
		instance.CapacityType = v1alpha1.Spot
	}
	// If someone has mangled the tag, the catalog's price applies.
	instance.Rate, _ = catalog.ParseRate(tagValue(machine.Tags, rateTag))
	instance.Quote, _ = catalog.ParseRate(tagValue(machine.Tags, quoteTag))
	instance.Extras = extrasOf(machine.Tags)
	if instance.ContainerStartedAt.Before(instance.StartedAt) {
		// The machine's clock is behind EC2's.
		instance.ContainerStartedAt = time.Time{}
	}

	switch machine.State.Name {
	case types.InstanceStateNamePending:
		instance.State = providers.Queued
		instance.StartedAt = time.Time{}
	case types.InstanceStateNameRunning:
		instance.Endpoint = endpointOf(machine)
		explainRunning(&instance, last)
	case types.InstanceStateNameStopping, types.InstanceStateNameStopped:
		instance.State = providers.Exited
		instance.Unsure = true
		explainEnd(&instance, machine, last)
	default:
		instance.State = providers.Ended
		instance.EndedAt = transitionTime(machine)
		explainEnd(&instance, machine, last)
	}
	return instance
}

// explainRunning records how far the container of a running machine has come.
func explainRunning(instance *providers.Instance, last report) {
	neverBooted := last.is(stageLaunched) && last.readAt.Sub(instance.CreatedAt) > oldBootTimeout
	if last.final() || neverBooted {
		instance.State = providers.Exited
		last.applyTo(instance)
		return
	}
	instance.State = providers.Running
	instance.Starting = !last.containerRuns()
	if last.is(stageWarned) {
		last.applyTo(instance)
	}
}

// explainEnd records why a machine that has stopped or terminated did so, and whether it had started.
func explainEnd(instance *providers.Instance, machine types.Instance, last report) {
	var reason string
	if machine.StateReason != nil {
		reason = sdk.ToString(machine.StateReason.Code)
	}
	// An older release's script can start its container for as long as the machine is on.
	off := machine.State.Name == types.InstanceStateNameStopped || machine.State.Name == types.InstanceStateNameTerminated
	instance.Starting = last.is(stageAbandoned) || off && last.is(stageLaunched, stageBooted)
	mayNotHaveBooted := instance.State == providers.Ended && last.is(stageAbandoned, stageLaunched)

	switch {
	case last.final() || last.is(stageWarned) || reason == "Client.InstanceInitiatedShutdown":
		last.applyTo(instance)
	case strings.HasPrefix(reason, "Server.SpotInstance"):
		instance.Cause = providers.CausePreempted
		instance.Message = interruptedMessage
	case mayNotHaveBooted && strings.HasPrefix(reason, "Server."):
		instance.Cause = providers.CauseTerminated
		instance.Message = withReason("EC2 could not start the instance", reason)
		instance.StartedAt = time.Time{}
		instance.Starting = false
	case mayNotHaveBooted && instance.Starting:
		instance.Cause = providers.CauseTerminated
		instance.Message = withReason("the instance was ended before its container started", reason)
		// It may or may not have left pending, and been billed.
		instance.StartedAt = time.Time{}
		instance.Unsure = true
	default:
		instance.Cause = providers.CauseTerminated
		instance.Message = withReason("the instance was ended outside Nebula", reason)
	}
}

func withReason(message, reason string) string {
	if reason == "" {
		return message
	}
	return message + ": " + reason
}

// transitionStamp matches the time in a text such as "User initiated (2026-01-02 15:04:05 GMT)".
var transitionStamp = regexp.MustCompile(`\(([0-9-]+ [0-9:]+) (GMT|UTC)\)`)

// transitionTime returns when a machine last changed state, or zero if EC2 does not say.
func transitionTime(machine types.Instance) time.Time {
	match := transitionStamp.FindStringSubmatch(sdk.ToString(machine.StateTransitionReason))
	if match == nil {
		return time.Time{}
	}
	at, _ := time.Parse(time.DateTime, match[1])
	return at
}

func endpointOf(machine types.Instance) string {
	host := cmp.Or(sdk.ToString(machine.PublicIpAddress), sdk.ToString(machine.PrivateIpAddress))
	var urls []string
	for port := range strings.FieldsSeq(tagValue(machine.Tags, portsTag)) {
		urls = append(urls, "http://"+net.JoinHostPort(host, port))
	}
	return strings.Join(urls, ",")
}
