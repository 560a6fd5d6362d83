package providers

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// ErrNotFound means that the provider answered, and shows no such instance.
var ErrNotFound = errors.New("the provider has no record of the instance")

// RecordsLost is an ErrNotFound from a provider that can no longer show what ran before a time.
// An instance that was launched earlier is gone, but may have run.
type RecordsLost struct {
	Before time.Time
}

func (RecordsLost) Error() string { return ErrNotFound.Error() }

func (RecordsLost) Unwrap() error { return ErrNotFound }

// RefusalKind says what the controllers should do about a refusal. Its value becomes the NodeClaim's reason.
type RefusalKind v1alpha1.Reason

// The kinds of refusal.
const (
	// NoCapacity puts the offer on the blocklist.
	NoCapacity = RefusalKind(v1alpha1.ReasonNoCapacity)
	// QuotaExceeded puts the offer on the blocklist, as a cloud has a quota for each kind of machine.
	QuotaExceeded = RefusalKind(v1alpha1.ReasonQuotaExceeded)
	// Unauthorized puts the account on the blocklist.
	Unauthorized = RefusalKind(v1alpha1.ReasonUnauthorized)
	// NoBalance puts the account on the blocklist.
	NoBalance = RefusalKind(v1alpha1.ReasonNoBalance)
	// Throttled blocks nothing: the same call is sent again later.
	Throttled = RefusalKind(v1alpha1.ReasonThrottled)
	// BadWorkload blocks nothing: the fault is in this Pod, and other Pods may succeed.
	BadWorkload = RefusalKind(v1alpha1.ReasonBadWorkload)
	// Outdated blocks nothing: the provider's settings have changed since the offer was chosen, so the Pod is placed afresh.
	Outdated = RefusalKind(v1alpha1.ReasonSuperseded)
)

// Refusal is a definite failure: the call changed nothing at the provider. Any other
// error, such as a timeout or a 5xx, leaves the outcome unknown.
type Refusal struct {
	Kind    RefusalKind
	Message string
	// RetryAfter is the wait that a throttling provider asked for, if any.
	RetryAfter time.Duration
}

func (r *Refusal) Error() string { return string(r.Kind) + ": " + r.Message }

// Gaps is the error of a List that could read only some regions. It maps each region that failed to its error.
type Gaps map[string]error

func (g Gaps) Error() string {
	var lines []string
	for _, region := range slices.Sorted(maps.Keys(g)) {
		lines = append(lines, region+": "+g[region].Error())
	}
	return strings.Join(lines, "; ")
}

// Refused reports whether an error is a Refusal of a kind.
func Refused(err error, kind RefusalKind) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Kind == kind
}

// Definite turns an error into a Refusal. Use it only for an error that came before the
// instance was requested, when no instance can exist.
func Definite(err error) error {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	return &Refusal{Kind: NoCapacity, Message: "cannot prepare the launch: " + err.Error()}
}
