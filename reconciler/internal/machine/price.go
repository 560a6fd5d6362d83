package machine

import (
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// recordPrice prefers what the provider says of the machine's price, its disk and its address to what was quoted.
func (t *transition) recordPrice(instance providers.Instance) {
	price, err := catalog.BookedPrice(&t.facts.Spec, &t.status)
	if err != nil {
		// Someone has edited the parts. They stay as they are, and the accrual pass reports the claim.
		return
	}
	t.setPrice(price.With(instance.Rate, instance.Extras))
}

// recordExcess is the one change to a price after billing has begun.
func (t *transition) recordExcess(excess catalog.Rate) {
	price, err := catalog.BookedPrice(&t.facts.Spec, &t.status)
	if err != nil || excess == 0 || !price.Machine.Priced() {
		return
	}
	price.Machine += excess
	t.setPrice(price)
	t.status.ExcessUSDPerHour = excess.String()
}

func (t *transition) setPrice(price catalog.Price) {
	t.status.PriceUSDPerHour = price.Total().String()
	t.status.PriceParts = price.Parts()
}
