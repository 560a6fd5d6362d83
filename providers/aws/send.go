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

	"github.com/nebula-gitops/nebula/providers"
)

const (
	// maxSends is how often one RunInstances request is sent while its outcome is unknown.
	maxSends = 3
	// resendStep is how much longer the wait grows before each resend.
	resendStep = 250 * time.Millisecond
)

// runInstance sends the request, and resends it while its outcome is unknown.
func (r *region) runInstance(ctx context.Context, request *ec2.RunInstancesInput) (types.Instance, error) {
	reply, err := r.ec2.RunInstances(ctx, request, withoutRetries)
	if err == nil && len(reply.Instances) == 1 {
		return reply.Instances[0], nil
	}
	if refusal := r.refusalOf(err); refusal != nil {
		return types.Instance{}, refusal
	}

	// The first request may have started an instance, so no later refusal makes the outcome definite.
	unknown := errors.Join(errors.New("EC2 named no instance"), err)
	for sent := 1; sent < maxSends; sent++ {
		select {
		case <-r.clock.After(time.Duration(sent) * resendStep):
		case <-ctx.Done():
			return types.Instance{}, unknown
		}
		reply, err := r.ec2.RunInstances(ctx, request, withoutRetries)
		if err == nil && len(reply.Instances) == 1 {
			return reply.Instances[0], nil
		}
	}
	return types.Instance{}, unknown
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
	code := codeOf(err)
	if code == "InvalidGroup.NotFound" {
		return errGroupNotVisible
	}

	answer, answered := errors.AsType[*awshttp.ResponseError](err)
	if code == "" || !answered || answer.HTTPStatusCode() >= http.StatusInternalServerError {
		return nil
	}
	if strings.HasPrefix(code, "Idempotent") {
		// EC2 has seen this client token before, so an instance may exist.
		return nil
	}
	// Only the disk's size comes from the Pod, so the fault is most likely in the settings or the catalog.
	return &providers.Refusal{
		Kind:    providers.NoCapacity,
		Message: fmt.Sprintf("EC2 refused the request, with the instance profile %s: %v", r.profile, answer.Err),
	}
}
