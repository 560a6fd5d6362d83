package modal

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// maxNamedDomains keeps a pool's condition short.
const maxNamedDomains = 3

func networkOf(workload providers.Workload) *pb.NetworkAccess {
	access := pb.NetworkAccess_builder{NetworkAccessType: pb.NetworkAccess_ALLOWLIST}
	switch {
	case workload.Egress == nil || workload.Egress.Mode == v1alpha1.EgressOpen:
		access.NetworkAccessType = pb.NetworkAccess_OPEN
	case workload.Egress.Mode == v1alpha1.EgressBlocked && len(workload.PublicPorts) == 0 && workload.Agent == nil:
		// A sandbox with public ports or the agent gets an empty allowlist instead, which lets the tunnels in.
		access.NetworkAccessType = pb.NetworkAccess_BLOCKED
	default:
		access.AllowedCidrs, access.AllowedDomains = splitTargets(workload.Egress.Targets)
	}
	return access.Build()
}

func splitTargets(targets []string) (cidrs, domains []string) {
	for _, target := range targets {
		if address, err := netip.ParseAddr(target); err == nil {
			target = netip.PrefixFrom(address, address.BitLen()).String()
		}
		if strings.Contains(target, "/") {
			cidrs = append(cidrs, target)
		} else {
			domains = append(domains, target)
		}
	}
	return cidrs, domains
}

// EgressCaveats leaves it to the user to open other ports of a domain. To resolve the
// domain here would also allow every other site that shares its addresses.
func (*provider) EgressCaveats(egress v1alpha1.Egress) []string {
	switch egress.Mode {
	case v1alpha1.EgressBlocked:
		return []string{"a Pod with public ports or the agent can still send DNS queries"}
	case v1alpha1.EgressAllowlist:
		_, domains := splitTargets(egress.Targets)
		return append(domainCaveats(domains), "DNS queries for any name still get out")
	default:
		return nil
	}
}

func domainCaveats(domains []string) []string {
	if len(domains) == 0 {
		return nil
	}
	named := strings.Join(domains[:min(len(domains), maxNamedDomains)], ", ")
	if len(domains) > maxNamedDomains {
		named += fmt.Sprintf(" and %d more", len(domains)-maxNamedDomains)
	}
	caveats := []string{
		"only TLS on port 443 reaches " + named + " (list an address or a CIDR block for other traffic)",
		"a domain is matched by the name in the TLS handshake, not by the address",
	}

	for _, domain := range domains {
		parent, wildcard := strings.CutPrefix(domain, "*.")
		if wildcard && !slices.Contains(domains, parent) {
			return append(caveats, "a wildcard can also allow its parent, such as "+parent)
		}
	}
	return caveats
}
