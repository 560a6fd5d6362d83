package quota

import (
	"fmt"
	"slices"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/providers"
)

// Approval returns what a claim's launch must ask before it pays more than the quote. It is nil if no limit is in dollars.
func (t *Tracker) Approval(claim *v1alpha1.NodeClaim, policies []scopes.Policy) providers.Approval {
	if !slices.ContainsFunc(policies, func(policy scopes.Policy) bool { return policy.Limits.USDPerHour != nil }) {
		return nil
	}
	// The launch outlasts the pass, and with it the claim that the pass has read.
	name := claim.Name
	// The schema lets no unreadable price through.
	quoted, _ := catalog.QuotedPrice(&claim.Spec)

	return func(machine catalog.Rate, extras catalog.Extras) error {
		rate := quoted.With(machine, extras).Total()
		if rate <= quoted.Total() {
			return nil
		}
		noRoom := t.reservations.raise(name, rate, policies)
		if noRoom == "" {
			return nil
		}
		return &providers.Refusal{
			Kind:    providers.OverLimit,
			Message: fmt.Sprintf("it costs $%s an hour, not the catalog's $%s, and there is %s", rate, quoted.Total(), noRoom),
		}
	}
}

// raise takes room for a claim's higher rate, or says which limit has none.
func (r *reservations) raise(claim string, rate catalog.Rate, policies []scopes.Policy) (noRoom string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	noRoom = r.findLack(claim, ranking.Usage{Rate: rate}, policies).noRoom
	reserved, found := r.byClaim[claim]
	if noRoom != "" || !found || rate <= reserved.usage.Rate {
		return noRoom
	}
	reserved.approved = rate
	reserved.usage.Rate = rate
	r.put(claim, reserved)
	return ""
}

// approvedFor returns the rate that a claim's launch may be paying, until the claim itself shows what its instance costs.
// It must be called under the lock.
func (r *reservations) approvedFor(claim *v1alpha1.NodeClaim) catalog.Rate {
	if claim.Status.InstanceID != "" {
		return 0
	}
	return r.byClaim[claim.Name].approved
}
