package aws

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// priceListRegion is one of the few regions that serve the price list, which covers all regions.
const priceListRegion = "us-east-1"

// Prices returns the Spot and on-demand prices of instance types in the account's regions.
func (p *provider) Prices(ctx context.Context, ids []string) ([]catalog.Quote, error) {
	a, err := p.account.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	quotes, spotErr := gather(ctx, a, a.regions, func(ctx context.Context, r *region) ([]catalog.Quote, error) {
		return r.spotQuotes(ctx, ids)
	})
	if spotErr != nil {
		spotErr = fmt.Errorf("read the Spot prices: %w", spotErr)
	}

	priceList := pricing.NewFromConfig(a.config, func(options *pricing.Options) { options.Region = priceListRegion })
	for _, id := range ids {
		onDemand, err := a.onDemandQuotes(ctx, priceList, id)
		if err != nil {
			return quotes, errors.Join(spotErr, fmt.Errorf("read the price list at %s: %w", id, classify(err)))
		}
		quotes = append(quotes, onDemand...)
	}
	return quotes, spotErr
}

// spotQuotes returns each instance type's price in the region's cheapest zone, which a launch tries first.
func (r *region) spotQuotes(ctx context.Context, ids []string) ([]catalog.Quote, error) {
	rates, err := r.spotPrices(ctx, ids)
	if err != nil {
		return nil, err
	}
	cheapest := map[string]catalog.Rate{}
	for market, rate := range rates {
		if other, seen := cheapest[market.instanceType]; !seen || rate < other {
			cheapest[market.instanceType] = rate
		}
	}

	var quotes []catalog.Quote
	for id, rate := range cheapest {
		quotes = append(quotes, catalog.Quote{AcceleratorID: id, CapacityType: v1alpha1.Spot, Region: r.name, Rate: rate})
	}
	return quotes, nil
}

// spotMarket is an instance type in a zone.
type spotMarket struct {
	instanceType string
	zone         string
}

// spotPrices returns the latest price in each of the region's markets for some instance types.
func (r *region) spotPrices(ctx context.Context, ids []string) (map[spotMarket]catalog.Rate, error) {
	request := &ec2.DescribeSpotPriceHistoryInput{
		// InstanceTypes would fail for a type that this region does not have. A filter does not.
		Filters:             []types.Filter{filter("instance-type", ids...)},
		ProductDescriptions: []string{"Linux/UNIX"},
		StartTime:           new(r.clock.Now()),
	}
	rates := map[spotMarket]catalog.Rate{}
	latest := map[spotMarket]time.Time{}
	err := eachPage(ctx, r.ec2.DescribeSpotPriceHistory, request, &request.NextToken, func(page *ec2.DescribeSpotPriceHistoryOutput) *string {
		for _, price := range page.SpotPriceHistory {
			market := spotMarket{instanceType: string(price.InstanceType), zone: sdk.ToString(price.AvailabilityZone)}
			rate := parseRate(sdk.ToString(price.SpotPrice))
			at := sdk.ToTime(price.Timestamp)
			if rate.Priced() && !at.Before(latest[market]) {
				rates[market] = rate
				latest[market] = at
			}
		}
		return page.NextToken
	})
	return rates, err
}

// parseRate cuts a decimal to the nine places that a Rate holds, because AWS pads
// its prices with more zeros than that. A price that cannot be read is unpriced.
func parseRate(text string) catalog.Rate {
	whole, fraction, _ := strings.Cut(text, ".")
	ninePlaces := (fraction + "000000000")[:9]
	rate, _ := catalog.ParseRate(whole + "." + ninePlaces)
	return rate
}

// priceListEntry is the part of a price list's product that Nebula reads.
type priceListEntry struct {
	Product struct {
		Attributes struct{ RegionCode string }
	}
	Terms struct {
		OnDemand map[string]struct {
			PriceDimensions map[string]struct {
				PricePerUnit struct{ USD string }
			}
		}
	}
}

// rate returns the entry's highest on-demand price.
func (e priceListEntry) rate() catalog.Rate {
	var highest catalog.Rate
	for _, term := range e.Terms.OnDemand {
		for _, dimension := range term.PriceDimensions {
			highest = max(highest, parseRate(dimension.PricePerUnit.USD))
		}
	}
	return highest
}

// onDemandQuotes returns an instance type's list price in each of the account's regions that has one.
func (a *account) onDemandQuotes(ctx context.Context, priceList *pricing.Client, id string) ([]catalog.Quote, error) {
	request := &pricing.GetProductsInput{
		ServiceCode: new("AmazonEC2"),
		Filters: []pricingtypes.Filter{
			termMatch("instanceType", id),
			termMatch("operatingSystem", "Linux"),
			termMatch("tenancy", "Shared"),
			termMatch("preInstalledSw", "NA"),
			termMatch("licenseModel", "No License required"),
			termMatch("capacitystatus", "Used"),
			termMatch("marketoption", "OnDemand"),
		},
	}
	var documents []string
	err := eachPage(ctx, priceList.GetProducts, request, &request.NextToken, func(page *pricing.GetProductsOutput) *string {
		documents = append(documents, page.PriceList...)
		return page.NextToken
	})
	if err != nil {
		return nil, err
	}

	var quotes []catalog.Quote
	for _, document := range documents {
		var entry priceListEntry
		if err := json.Unmarshal([]byte(document), &entry); err != nil {
			return nil, err
		}
		quote := catalog.Quote{
			AcceleratorID: id,
			CapacityType:  v1alpha1.OnDemand,
			Region:        entry.Product.Attributes.RegionCode,
			Rate:          entry.rate(),
		}
		if quote.Rate.Priced() && slices.Contains(a.regions, quote.Region) {
			quotes = append(quotes, quote)
		}
	}
	return quotes, nil
}

func termMatch(field, value string) pricingtypes.Filter {
	return pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &field, Value: &value}
}
