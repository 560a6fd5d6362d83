package catalog_test

import (
	"testing"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

func TestOnlyAMachineThatIsSoldWholeHasARateByItsIDAlone(t *testing.T) {
	for want, bought := range map[string]catalog.Machine{
		"6.88": {Provider: "aws", Region: "us-east-1", CapacityType: v1alpha1.OnDemand, AcceleratorID: "p5.4xlarge"},
		"":     {Provider: "modal", CapacityType: v1alpha1.OnDemand, AcceleratorID: "H100!"},
	} {
		if got := catalog.New().RateOfWhole(bought).String(); got != want {
			t.Errorf("%+v costs %q, and not %q", bought, got, want)
		}
	}
}
