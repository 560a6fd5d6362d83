package modal_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/modal"
)

func TestWhatModalMakesOfAnEgressRuleIsSaid(t *testing.T) {
	const (
		dns    = "DNS queries for any name still get out"
		byName = "a domain is matched by the name in the TLS handshake, not by the address"
		other  = " (list an address or a CIDR block for other traffic)"
	)
	allow := func(targets ...string) v1alpha1.Egress {
		return v1alpha1.Egress{Mode: v1alpha1.EgressAllowlist, Targets: targets}
	}
	explainer := modal.New(nil, providers.AgentProgram{}, clock.RealClock{}).(providers.EgressExplainer)
	for _, tc := range []struct {
		egress v1alpha1.Egress
		want   []string
	}{
		{v1alpha1.Egress{Mode: v1alpha1.EgressOpen}, nil},
		{v1alpha1.Egress{Mode: v1alpha1.EgressBlocked}, []string{"a Pod with public ports or the agent can still send DNS queries"}},
		{allow("10.0.0.0/8", "2001:db8::1"), []string{dns}},
		{allow("192.0.2.1", "*.a.test"), []string{
			"only TLS on port 443 reaches *.a.test" + other, byName, "a wildcard can also allow its parent, such as a.test", dns,
		}},
		{allow("a.test", "*.a.test", "b.test", "c.test", "d.test"), []string{
			"only TLS on port 443 reaches a.test, *.a.test, b.test and 2 more" + other, byName, dns,
		}},
	} {
		if diff := cmp.Diff(tc.want, explainer.EgressCaveats(tc.egress)); diff != "" {
			t.Errorf("%+v (-want +got):\n%s", tc.egress, diff)
		}
	}
}
