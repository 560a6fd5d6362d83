package aws

import (
	"errors"
	"fmt"
	"strings"

	"github.com/aws/smithy-go"

	"github.com/nebula-gitops/nebula/providers"
)

// refusalKinds has the AWS error codes that mean that a call changed nothing.
var refusalKinds = map[string]providers.RefusalKind{
	"InsufficientInstanceCapacity":      providers.NoCapacity,
	"InsufficientCapacity":              providers.NoCapacity,
	"InsufficientHostCapacity":          providers.NoCapacity,
	"InsufficientVolumeCapacity":        providers.NoCapacity,
	"UnfulfillableCapacity":             providers.NoCapacity,
	"Unsupported":                       providers.NoCapacity,
	"InsufficientFreeAddressesInSubnet": providers.NoCapacity,
	"SpotMaxPriceTooLow":                providers.NoCapacity,

	"VcpuLimitExceeded":                  providers.QuotaExceeded,
	"MaxSpotInstanceCountExceeded":       providers.QuotaExceeded,
	"InstanceLimitExceeded":              providers.QuotaExceeded,
	"VolumeLimitExceeded":                providers.QuotaExceeded,
	"SecurityGroupLimitExceeded":         providers.QuotaExceeded,
	"RulesPerSecurityGroupLimitExceeded": providers.QuotaExceeded,
	"ParameterLimitExceeded":             providers.QuotaExceeded,

	"RequestLimitExceeded": providers.Throttled,
	"Throttling":           providers.Throttled,
	"ThrottlingException":  providers.Throttled,
	"TooManyUpdates":       providers.Throttled,

	"UnauthorizedOperation":       providers.Unauthorized,
	"AuthFailure":                 providers.Unauthorized,
	"PendingVerification":         providers.Unauthorized,
	"OptInRequired":               providers.Unauthorized,
	"Blocked":                     providers.Unauthorized,
	"AccessDenied":                providers.Unauthorized,
	"AccessDeniedException":       providers.Unauthorized,
	"InvalidClientTokenId":        providers.Unauthorized,
	"SignatureDoesNotMatch":       providers.Unauthorized,
	"ExpiredToken":                providers.Unauthorized,
	"ExpiredTokenException":       providers.Unauthorized,
	"UnrecognizedClientException": providers.Unauthorized,

	// Only Spot needs the service-linked role.
	"AuthFailure.ServiceLinkedRoleCreationNotPermitted": providers.QuotaExceeded,
}

// codeOf returns an error's AWS code, which is empty if AWS did not answer.
func codeOf(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

// classify turns an error into a Refusal if its code is in refusalKinds.
// It returns any other error as it is, which leaves the outcome unknown.
func classify(err error) error {
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return err
	}
	kind, refused := refusalKinds[answer.ErrorCode()]
	if !refused {
		return err
	}
	// The encoded message differs in each reply, and only another API call can decode it.
	message, _, _ := strings.Cut(answer.ErrorMessage(), " Encoded authorization failure message")
	return &providers.Refusal{Kind: kind, Message: answer.ErrorCode() + ": " + message}
}

// deniesOnlyTheOffer reports whether a launch was denied for a reason that may spare the rest of the account.
// AWS verifies an account region by region, and a policy's Deny usually names regions or instance types.
func deniesOnlyTheOffer(err error) bool {
	code := codeOf(err)
	return code == "PendingVerification" || code == "UnauthorizedOperation" && strings.Contains(err.Error(), "explicit deny")
}

// regionFault returns a refusal for a mistake in one region's settings. Its kind blocks only the offer that was tried.
func regionFault(format string, args ...any) error {
	return &providers.Refusal{Kind: providers.QuotaExceeded, Message: fmt.Sprintf(format, args...)}
}
