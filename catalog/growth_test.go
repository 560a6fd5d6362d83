package catalog_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

func regionalPrices(regions int) catalog.File {
	var text strings.Builder
	text.WriteString("accelerator_type,gpu_count,capacity_type,price_per_hour,region\n")
	// This row is copied to every region.
	text.WriteString("H100,1,OnDemand,9,\n")
	for n := range regions {
		fmt.Fprintf(&text, "H100,1,Spot,3,us-%d\n", n)
	}
	return file("aws", text.String())
}

// useCatalog does all that goes through a card's regions, and returns the time that it took for each.
func useCatalog(t *testing.T, regions int) time.Duration {
	prices := regionalPrices(regions)
	quotes := make([]catalog.Quote, regions)
	for n := range quotes {
		quotes[n] = catalog.Quote{AcceleratorID: "p5.4xlarge", CapacityType: v1alpha1.Spot, Region: fmt.Sprint("us-", n), Rate: catalog.Rate(4 * catalog.Dollar)}
	}

	began := time.Now()
	refreshed, err := prices.Refresh(quotes, began)
	if err != nil {
		t.Fatal(err)
	}
	merged := catalog.New(prices, refreshed)
	offers, err := merged.Offers("aws", shape(t, "H100", 0, 0), nil)
	if err != nil || len(offers) < 2*regions {
		t.Fatalf("%d regions have %d offers, with the error %v", regions, len(offers), err)
	}
	for _, quote := range quotes {
		bought := catalog.Machine{Provider: "aws", Region: quote.Region, CapacityType: v1alpha1.Spot, Accelerator: "H100", AcceleratorID: quote.AcceleratorID, GPUs: 1}
		if listing, _ := merged.ListingOf(bought); listing.Rate != quote.Rate {
			t.Fatalf("the price in %s is %s, want %s", quote.Region, listing.Rate, quote.Rate)
		}
	}
	return time.Since(began) / time.Duration(regions)
}

// A walk over the card for each region would make that 30 times as dear. The margin is for a busy machine.
func TestEachRegionOfALargeCatalogCostsNoMoreThanOneOfASmallCatalog(t *testing.T) {
	const tries = 3
	var small, large time.Duration
	for range tries {
		small = useCatalog(t, 600)
		large = useCatalog(t, 18_000)
		if large < 4*small {
			return
		}
	}
	t.Errorf("a region takes %v among 600, and %v among 18,000", small, large)
}
