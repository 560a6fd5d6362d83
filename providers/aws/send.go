package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	// maxSends is how often one request is sent while its outcome is unknown.
	maxSends = 3
	// resendStep is how much longer the wait grows before each resend.
	resendStep = 250 * time.Millisecond
)

func (r *region) runInstance(ctx context.Context, request *ec2.RunInstancesInput) (types.Instance, error) {
	send := func() (types.Instance, error) {
		reply, err := r.ec2.RunInstances(ctx, request, withoutRetries)
		if err != nil || len(reply.Instances) != 1 {
			return types.Instance{}, errors.Join(errors.New("EC2 named no instance"), err)
		}
		return reply.Instances[0], nil
	}
	return sendUntilKnown(ctx, r.clock, send, r.refusalOf)
}

// sendUntilKnown sends a request that has a client token, and resends it while its outcome is unknown.
// refusalOf returns nil for an error that leaves it so.
func sendUntilKnown[T any](ctx context.Context, clock clock.Clock, send func() (T, error), refusalOf func(error) error) (T, error) {
	var none T
	made, unknown := send()
	if unknown == nil {
		return made, nil
	}
	if refusal := refusalOf(unknown); refusal != nil {
		return none, refusal
	}

	// The first request may have taken effect, so no later refusal makes the outcome definite.
	for sent := 1; sent < maxSends; sent++ {
		select {
		case <-clock.After(time.Duration(sent) * resendStep):
		case <-ctx.Done():
			return none, unknown
		}
		made, err := send()
		if err == nil {
			return made, nil
		}
	}
	return none, unknown
}

// withoutRetries turns the SDK's retries off. They would spend the account's launch
// rate limit on a lack of capacity, and could hide an unknown outcome behind a later refusal.
func withoutRetries(options *ec2.Options) { options.Retryer = sdk.NopRetryer{} }

// refusalOf returns a Refusal if an error from RunInstances proves that no instance was started, and else nil.
func (r *region) refusalOf(err error) error {
	if refusal, ok := errors.AsType[*providers.Refusal](classify(err)); ok {
		if deniesOnlyTheOffer(err) {
			refusal.Kind = providers.QuotaExceeded
		}
		return refusal
	}
	if codeOf(err) == "InvalidGroup.NotFound" {
		return errGroupNotVisible
	}

	reason := rejection(err)
	if reason == nil {
		return nil
	}
	// Only the disk's size comes from the Pod, so the fault is most likely in the settings or the catalog.
	return &providers.Refusal{
		Kind:    providers.NoCapacity,
		Message: fmt.Sprintf("EC2 refused the request, with the instance profile %s: %v", r.profile, reason),
	}
}

// rejection returns EC2's reason if it found a fault in the request and so did nothing, and else nil.
func rejection(err error) error {
	code := codeOf(err)
	answer, answered := errors.AsType[*awshttp.ResponseError](err)
	if code == "" || !answered || answer.HTTPStatusCode() >= http.StatusInternalServerError {
		return nil
	}
	if strings.HasPrefix(code, "Idempotent") {
		// EC2 has seen this client token before, so what was asked for may exist.
		return nil
	}
	return answer.Err
}
