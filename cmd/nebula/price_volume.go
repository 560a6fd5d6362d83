package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/nebula-gitops/nebula/catalog"
)

// volumePriceResult is the output of `nebula price --volume`.
type volumePriceResult []volumePriceRow

// volumePriceRow is the price of a volume at one provider. A month is 720 hours.
type volumePriceRow struct {
	Provider string `json:"provider"`
	Region   string `json:"region"`
	// SizeGB is in the unit that the provider bills.
	SizeGB        int32         `json:"sizeGB"`
	USDPerGBMonth catalog.Money `json:"usdPerGBMonth"`
	USDPerMonth   catalog.Money `json:"usdPerMonth"`
	USDPerHour    catalog.Money `json:"usdPerHour"`
	Source        string        `json:"source"`
	Updated       string        `json:"updated,omitempty"`
}

// volumePrices returns the prices of a volume, cheapest first. If there is none, the error has each provider's reason.
func volumePrices(prices *catalog.Catalog, names []string, size string, areas []string) (volumePriceResult, error) {
	quantity, err := parseQuantityFlag("--volume", size, "100Gi", catalog.MaxBytes)
	if err != nil {
		return nil, err
	}
	if quantity.IsZero() {
		return nil, errors.New("--volume: give a size above zero, such as 100Gi")
	}
	if len(areas) == 0 {
		areas = []string{""}
	}

	var rows volumePriceResult
	var reasons []error
	for _, provider := range sortedUnique(names) {
		found, err := volumePricesOf(prices, provider, quantity.Value(), areas)
		rows = append(rows, found...)
		reason := cmp.Or(err, errors.New("the catalog has no price for a volume there"))
		reasons = append(reasons, fmt.Errorf("%s: %w", provider, reason))
	}
	if len(rows) == 0 {
		return nil, errors.Join(reasons...)
	}

	slices.SortStableFunc(rows, func(a, b volumePriceRow) int { return cmp.Compare(a.USDPerHour, b.USDPerHour) })
	return rows, nil
}

// volumePricesOf leaves out the areas that only other providers have.
func volumePricesOf(prices *catalog.Catalog, provider string, bytes int64, areas []string) ([]volumePriceRow, error) {
	sizeGB, err := catalog.VolumeGB(provider, bytes)
	if err != nil {
		return nil, err
	}
	var regions []string
	for _, area := range areas {
		if prices.CheckRegion(provider, area) == nil {
			regions = append(regions, prices.VolumeRegions(provider, area)...)
		}
	}

	var rows []volumePriceRow
	for _, region := range sortedUnique(regions) {
		price := prices.VolumePrice(provider, region)
		if !price.Priced() {
			continue
		}
		rate := price.Unit * catalog.Rate(sizeGB)
		rows = append(rows, volumePriceRow{
			Provider:      provider,
			Region:        region,
			SizeGB:        sizeGB,
			USDPerGBMonth: price.Unit.PerMonth(),
			USDPerMonth:   rate.PerMonth(),
			USDPerHour:    catalog.Money(rate),
			Source:        price.Source,
			Updated:       price.Date,
		})
	}
	return rows, nil
}

func (r volumePriceResult) rows(format string) [][]string {
	rows := [][]string{{"provider", "region", "size_gb", "usd_per_gb_month", "usd_per_month", "updated"}}
	for _, price := range r {
		region := price.Region
		perGB := price.USDPerGBMonth.String()
		total := price.USDPerMonth.String()
		if format == formatTable {
			region = cmp.Or(region, "any")
			perGB = price.USDPerGBMonth.Round(4)
			total = price.USDPerMonth.Round(2)
		}
		rows = append(rows, []string{price.Provider, region, strconv.Itoa(int(price.SizeGB)), perGB, total, price.Updated})
	}
	return rows
}
