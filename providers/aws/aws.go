// Package aws runs each instance on an EC2 machine of its own.
//
// EC2 knows nothing of containers, so the user data, boot.sh, runs one and then
// turns the machine off. The script reads the workload from Parameter Store, and
// writes a report of its progress there. The report outlasts EC2's own record.
package aws

import (
	"context"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/settings"
)

// Name is the provider's name in a NodePool.
const Name = "aws"

const (
	// lag is how long EC2 may leave a new instance out of its answers.
	lag          = 2 * time.Minute
	pollInterval = 5 * time.Second
	callTimeout  = time.Minute
)

// provider implements providers.Provider, Keeper, Pricer, Biller, Logger, AgentChecker, VolumeStore and VolumeAttacher on EC2.
type provider struct {
	account settings.Session[*account]
	program providers.AgentProgram
	clock   clock.Clock
}

// New returns the provider. It signs in with the Secret's keys, or else as the SDK does.
func New(secret providers.Secret, program providers.AgentProgram, clock clock.Clock) providers.Provider {
	p := &provider{program: program, clock: clock}
	p.account.Secret = secret
	p.account.Open = p.signIn
	return p
}

func (*provider) Name() string { return Name }

func (*provider) Capabilities() providers.Capabilities {
	return providers.Capabilities{
		Features: []providers.Feature{
			providers.ImageEntrypoint, providers.PublicPorts, providers.SpotCapacity, providers.Agent, providers.ImageFile,
			providers.Volumes, providers.ReadOnlyVolume, providers.VolumeSubPath, providers.VolumeAtSeveralPaths,
		},
		// EC2 honours a client token only within one zone. So a request may be
		// repeated only by the Launch that knows which zone it went to.
		Idempotent:    false,
		PullsImages:   true,
		CallTimeout:   callTimeout,
		Lag:           lag,
		Retention:     30 * time.Minute,
		MinimumBilled: time.Minute,
		PollInterval:  pollInterval,
	}
}

// Terminate has no grace period: the container gets only the time that the machine takes to shut down.
func (p *provider) Terminate(ctx context.Context, ref providers.Ref, _ time.Duration) error {
	r, machine, err := p.locate(ctx, ref)
	if err != nil {
		return err
	}
	if state := machine.State.Name; state == types.InstanceStateNameShuttingDown || state == types.InstanceStateNameTerminated {
		// A second request must not move the end time that EC2 has recorded.
		return nil
	}

	if r.awaitsFreeEnd(ctx, machine) {
		return nil
	}

	_, err = r.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{*machine.InstanceId}})
	if codeOf(err) == "InvalidInstanceID.NotFound" {
		// EC2 has just described the instance, so this answer is lag, and the caller must try again.
		return err
	}
	return classify(err)
}

// awaitsFreeEnd reports whether EC2 is about to interrupt a Spot instance in its first hour.
// EC2 then waives the whole hour, which it would bill if anyone else ended the instance.
func (r *region) awaitsFreeEnd(ctx context.Context, machine types.Instance) bool {
	// EC2 gives two minutes of notice, and boot.sh waits as long as this.
	const patience = 3 * time.Minute
	young := r.clock.Since(sdk.ToTime(machine.LaunchTime)) < time.Hour-patience
	if machine.InstanceLifecycle != types.InstanceLifecycleTypeSpot || !young {
		return false
	}
	last, err := r.readReport(ctx, r.refOf(machine.Tags))
	return err == nil && last.is(stageWarned, stageInterrupted) && r.clock.Since(last.writtenAt) < patience
}

func (p *provider) Account() string {
	a, signedIn := p.account.Current()
	if !signedIn {
		return ""
	}
	return a.id
}
