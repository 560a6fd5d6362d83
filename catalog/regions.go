package catalog

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Modal's regions are in its rate card. The other clouds add regions often, so a name that
// is missing here is only doubted, and a pool may still launch there.
const (
	// awsRegions are EC2's endpoints in the AWS SDK.
	awsRegions = `af-south-1 ap-east-1 ap-east-2 ap-northeast-1 ap-northeast-2 ap-northeast-3 ap-south-1 ap-south-2
		ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4 ap-southeast-5 ap-southeast-6 ap-southeast-7
		ca-central-1 ca-west-1 cn-north-1 cn-northwest-1 eu-central-1 eu-central-2 eu-north-1 eu-south-1 eu-south-2
		eu-west-1 eu-west-2 eu-west-3 eusc-de-east-1 il-central-1 me-central-1 me-south-1 mx-central-1 sa-east-1
		us-east-1 us-east-2 us-gov-east-1 us-gov-west-1 us-west-1 us-west-2`
	// runPodRegions are the data centres in RunPod's API reference, and those that its users have reported since.
	runPodRegions = `ap-in-1 ap-in-2 ap-jp-1 ca-mtl-1 ca-mtl-2 ca-mtl-3 ca-mtl-4 eu-cz-1 eu-fr-1 eu-nl-1 eu-ro-1 eu-se-1
		eur-is-1 eur-is-2 eur-is-3 eur-no-1 eur-no-2 oc-au-1 us-ca-1 us-ca-2 us-de-1 us-ga-1 us-ga-2 us-il-1
		us-ks-1 us-ks-2 us-ks-3 us-md-1 us-mo-1 us-mo-2 us-nc-1 us-ne-1 us-tx-1 us-tx-2 us-tx-3 us-tx-4 us-wa-1`
)

// knownRegions has each provider's regions and geographies, sorted.
var knownRegions = sync.OnceValue(func() map[string][]string {
	known := map[string][]string{
		"aws":    withGeographies(strings.Fields(awsRegions)),
		"runpod": withGeographies(strings.Fields(runPodRegions)),
		"modal":  sets.List(builtIn().cards["modal"].regions),
	}
	// The providers that are no cloud pretend to be wherever a cloud is.
	anywhere := sortedSet(slices.Concat(known["aws"], known["runpod"], known["modal"]))
	known["local"] = anywhere
	known["fake"] = anywhere
	return known
})

// withGeographies adds the areas around each region, such as us and us-east around us-east-1.
func withGeographies(regions []string) []string {
	var areas []string
	for _, region := range regions {
		parts := strings.Split(region, "-")
		for i := range parts {
			areas = append(areas, strings.Join(parts[:i+1], "-"))
		}
	}
	return sortedSet(areas)
}

// CheckRegion returns an error for a region or a geography that the provider is not known to have, and that no override names.
func (c *Catalog) CheckRegion(provider, region string) error {
	if c.cards[provider].regions.Has(strings.ToLower(region)) {
		return nil
	}
	return checkKnownRegion(provider, region)
}

func checkKnownRegion(provider, region string) error {
	known, listed := knownRegions()[provider]
	if !listed || region == "" || slices.Contains(known, strings.ToLower(region)) {
		return nil
	}
	return fmt.Errorf("%s has no such region as %q%s", provider, region, suggestRegion(region, known))
}

// suggestRegion takes care, as the name of the nearest region can be that of another continent.
func suggestRegion(written string, known []string) string {
	if len(written) <= 2 {
		return ""
	}
	for _, name := range known {
		if len(name) == 2 && !strings.ContainsAny(written, "-_0123456789") && strings.HasPrefix(strings.ToLower(written), name) {
			// It spells out a geography, as europe does.
			return didYouMean(name)
		}
	}
	return suggestion(written, known)
}
