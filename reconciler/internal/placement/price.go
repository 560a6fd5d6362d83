package placement

import (
	"cmp"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// useCurrentSettings goes by each provider's features and settings as they are now, which its Node shows only a moment later.
func (c *Controller) useCurrentSettings(snapshot *Snapshot) {
	for name, provider := range snapshot.Providers {
		provider.Features = providers.FeaturesOf(c.Providers[name])
		provider.Extras = cmp.Or(providers.ExtrasOf(c.Providers[name]), provider.Extras)
		if why, sure := providers.WhyNoAgent(c.Providers[name]); sure {
			provider.NoAgent = why
		}
		snapshot.Providers[name] = provider
	}
}

// pinPrice writes down what an offer buys and costs, so that a later change to the catalog does not touch the run.
func (c *Controller) pinPrice(spec *v1alpha1.NodeClaimSpec, offer catalog.Offer) {
	spec.GPUs = int32(offer.GPUs)
	spec.PriceUSDPerHour = offer.Rate.String()
	spec.PriceParts = offer.Price.Parts()
	spec.ListPriceUSDPerHour = offer.ListRate.String()
	spec.PriceSource = offer.Source()
	spec.PriceDate = offer.Date()
	spec.MinimumSeconds = int32(c.Providers[offer.Provider].Capabilities().MinimumBilled / time.Second)
}
