package aws

import (
	"cmp"
	"context"
	"net"
	"regexp"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// bootTimeout is how long a machine may go without a report. After that, its boot script is taken not to run at all.
const bootTimeout = 25 * time.Minute

// instanceWithReport reads a machine's report, and remembers whether the machine has booted.
func (r *region) instanceWithReport(ctx context.Context, machine types.Instance) (providers.Instance, error) {
	last, err := r.readReport(ctx, r.refOf(machine.Tags))
	instance := r.instanceOf(machine, last)
	switch {
	case instance.State != providers.Running:
		r.booted.Delete(instance.ID)
	case err == nil && last.stage != stageLaunched:
		r.booted.Store(instance.ID, true)
	}
	return instance, classify(err)
}

// instanceOf joins EC2's record of a machine with its last report, which is zero if it was not read.
func (r *region) instanceOf(machine types.Instance, last report) providers.Instance {
	instance := providers.Instance{
		Ref:       r.refOf(machine.Tags),
		CreatedAt: sdk.ToTime(machine.LaunchTime),
		// EC2 keeps no start time. The launch time is some seconds early.
		StartedAt: sdk.ToTime(machine.LaunchTime),
	}
	instance.ID = sdk.ToString(machine.InstanceId)
	// If someone has mangled the tag, the catalog's price applies.
	instance.Rate, _ = catalog.ParseRate(tagValue(machine.Tags, rateTag))

	switch machine.State.Name {
	case types.InstanceStateNamePending:
		instance.State = providers.Queued
		instance.StartedAt = time.Time{}
	case types.InstanceStateNameRunning:
		instance.State = providers.Running
		instance.Endpoint = endpointOf(machine)
		neverBooted := last.stage == stageLaunched && r.clock.Since(instance.CreatedAt) > bootTimeout
		if last.final() || neverBooted {
			instance.State = providers.Exited
			last.applyTo(&instance)
		}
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

// explainEnd records why a machine that has stopped or terminated did so, and corrects its times.
func explainEnd(instance *providers.Instance, machine types.Instance, last report) {
	var reason string
	if machine.StateReason != nil {
		reason = sdk.ToString(machine.StateReason.Code)
	}

	switch {
	case last.final() || reason == "Client.InstanceInitiatedShutdown":
		last.applyTo(instance)
	case strings.HasPrefix(reason, "Server.SpotInstance"):
		instance.Cause = providers.CausePreempted
		instance.Message = "EC2 interrupted the Spot instance"
	case last.stage == stageLaunched || last.stage == "":
		instance.Cause = providers.CauseTerminated
		instance.Message = withReason("EC2 ended the instance", reason)
		instance.StartedAt = time.Time{}
	default:
		instance.Cause = providers.CauseTerminated
		instance.Message = withReason("the instance was ended outside Nebula", reason)
	}

	// A machine that never reported may still have left pending and been billed, unless EC2 itself could not start it.
	if instance.StartedAt.IsZero() && !strings.HasPrefix(reason, "Server.") {
		instance.Unsure = true
	}
	// EC2's end time is in whole seconds, so it can be earlier than the report's.
	if !instance.EndedAt.IsZero() && instance.EndedAt.Before(instance.FinishedAt) {
		instance.EndedAt = instance.FinishedAt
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
