package quota

import (
	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/ranking"
)

// usageByOwner goes by the owners' keys. It knows no scopes, so a Budget that is new or edited counts what runs already.
type usageByOwner map[string]ownerUsage

type ownerUsage struct {
	owner accrual.Owner
	usage ranking.Usage
}

func (u usageByOwner) add(owner accrual.Owner, usage ranking.Usage) {
	key := owner.Key()
	sum := u[key].usage.Plus(usage)
	if sum == (ranking.Usage{}) {
		delete(u, key)
		return
	}
	u[key] = ownerUsage{owner: owner, usage: sum}
}

func (u usageByOwner) subtract(owner accrual.Owner, usage ranking.Usage) {
	u.add(owner, ranking.Usage{}.Minus(usage))
}

func (u usageByOwner) of(selector v1alpha1.BudgetSelector) ranking.Usage {
	var sum ranking.Usage
	for _, used := range u {
		if used.owner.Matches(selector) {
			sum = sum.Plus(used.usage)
		}
	}
	return sum
}
