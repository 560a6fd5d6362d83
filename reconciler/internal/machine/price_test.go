package machine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// quotedWithExtras is $36 for the machine, $0.02 for 200 GB and $0.005 for an address.
func quotedWithExtras(f *machine.Facts, _ time.Time) {
	f.Spec.PriceUSDPerHour = "36.025"
	f.Spec.PriceParts = []v1alpha1.PricePart{
		{Name: v1alpha1.MachinePart, USDPerHour: "36"},
		{Name: v1alpha1.DiskPart, USDPerHour: "0.02", Quantity: 200, UnitUSDPerHour: "0.0001"},
		{Name: v1alpha1.AddressPart, USDPerHour: "0.005", Quantity: 1, UnitUSDPerHour: "0.005"},
	}
}

func reporting(instance providers.Instance, dollars catalog.Money, extras catalog.Extras) fact {
	instance.Rate = catalog.Rate(dollars * catalog.Dollar)
	instance.Extras = extras
	return found(instance)
}

func priceIn(s status) string {
	words := []string{s.PriceUSDPerHour}
	for _, part := range s.PriceParts {
		words = append(words, fmt.Sprint(part.Name, "=", part.USDPerHour))
	}
	return strings.Join(words, " ")
}

func TestTheBookedPriceFollowsWhatTheInstanceHas(t *testing.T) {
	unknown := catalog.Extras{}
	large := catalog.Extras{DiskGB: 1000}
	for want, records := range map[string][]fact{
		"36.025 machine=36 disk=0.02 address=0.005": {found(started)},
		"40.025 machine=40 disk=0.02 address=0.005": {reporting(started, 40, unknown)},
		"36.1 machine=36 disk=0.1 address=0":        {reporting(started, 0, large)},
		// A later record that says nothing takes nothing back, and a reported rate counts only until billing has begun.
		"41.1 machine=41 disk=0.1 address=0":        {reporting(inQueue, 41, large), found(started)},
		"42.025 machine=42 disk=0.02 address=0.005": {reporting(started, 42, unknown), reporting(started, 50, large)},
	} {
		s := queued()
		for _, record := range records {
			s, _, _ = next(s, time.Minute, quotedWithExtras, record)
		}
		if got := priceIn(s); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAClaimThatWasQuotedWithoutExtrasKeepsItsPrice(t *testing.T) {
	s, _, _ := next(queued(), time.Minute, reporting(started, 0, catalog.Extras{DiskGB: 60}))
	if got := priceIn(s); got != "36" {
		t.Errorf("got %q", got)
	}
}
