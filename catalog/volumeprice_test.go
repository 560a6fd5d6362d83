package catalog_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

const volumeColumns = "accelerator_type,capacity_type,price_per_hour,meter,region,negotiated,available,unit\n"

func TestThePriceOfAVolume(t *testing.T) {
	for name, tc := range map[string]struct{ provider, override, region, want string }{
		"EBS":               {provider: "aws", region: "eu-west-1", want: "0.0800, list 0.0000"},
		"RunPod":            {provider: "runpod", region: "EU-RO-1", want: "0.0700, list 0.0000"},
		"Modal":             {provider: "modal", want: "0.0900, list 0.0000"},
		"no multiplier":     {provider: "modal", region: "uk", want: "0.0900, list 0.0000"},
		"local":             {provider: "local", want: "0.0720, list 0.0000"},
		"no volumes":        {provider: "fake", want: "unpriced"},
		"negotiated":        {provider: "aws", override: ",OnDemand,0.00005,volume_gb,,true", want: "0.0360, list 0.0800"},
		"free":              {provider: "modal", override: ",OnDemand,0,volume_gb", want: "0.0000, list 0.0000"},
		"in a geography":    {provider: "aws", override: ",OnDemand,0.0002,Volume GB,eu", region: "eu-west-1", want: "0.1440, list 0.0000"},
		"outside it":        {provider: "aws", override: ",OnDemand,0.0002,volume_gb,eu", region: "us-east-1", want: "0.0800, list 0.0000"},
		"a disk is not one": {provider: "aws", override: ",OnDemand,0.0002,disk_gb", want: "0.0800, list 0.0000"},
		"a broken file":     {provider: "aws", override: "H100,Sport,1", want: "unpriced"},
	} {
		price := catalog.New(file(tc.provider, volumeColumns+tc.override)).VolumePrice(tc.provider, tc.region)
		got := "unpriced"
		if price.Priced() {
			got = fmt.Sprintf("%s, list %s", price.Unit.PerMonth().Round(4), price.ListUnit.PerMonth().Round(4))
		}
		if got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}

func TestAVolumesRowThatWouldBeMisreadIsRefused(t *testing.T) {
	for row, want := range map[string]string{
		",OnDemand,0.08,volume_gb":              "looks like a price per month: divide it by 720 hours, which gives 0.000111111",
		",OnDemand,0.004,volume_gb,,,,GB-month": "is not US dollars for an hour",
		",OnDemand,,volume_gb":                  "give a price, or 0 if it is free",
		",Spot,0.0001,volume_gb":                "write OnDemand",
		",OnDemand,0.0001,volume_gb,,,false":    "cannot withdraw volumes",
	} {
		if err := file("aws", volumeColumns+row).Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", row, err, want)
		}
	}
}

func TestAVolumesRowIsInNoOfferSurvivesARefreshAndShowsInADiff(t *testing.T) {
	override := file("aws", volumeColumns+",OnDemand,0.0001,volume_gb\n")
	if got, want := onDemand(t, catalog.New(override), "aws", catalog.Extras{}), onDemand(t, catalog.New(), "aws", catalog.Extras{}); got != want {
		t.Errorf("the offer is %s, want %s", got, want)
	}

	quotes := []catalog.Quote{{AcceleratorID: "g6.xlarge", CapacityType: v1alpha1.OnDemand, Region: "us-east-1", Rate: catalog.Rate(catalog.Dollar)}}
	refreshed, err := override.Refresh(quotes, time.Date(2026, 12, 30, 0, 0, 0, 0, time.UTC))
	if err != nil {
		t.Fatal(err)
	}
	want := []catalog.Change{
		{Provider: "aws", Item: "g6.xlarge (L4:1) OnDemand us-east-1", Before: "$0.8048", After: "$1"},
		{Provider: "aws", Item: "volume_gb OnDemand", Before: "$0.000111111 ($0.0800 a month)", After: "$0.0001 ($0.0720 a month)"},
	}
	if diff := cmp.Diff(want, catalog.Diff(catalog.New(), catalog.New(refreshed))); diff != "" {
		t.Error(diff)
	}
}
