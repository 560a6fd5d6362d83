package aws

import (
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	apitypes "k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	installTag = "nebula-install"
	claimTag   = "nebula-claim"
	podTag     = "nebula-pod"
	// portsTag has the public ports, separated by spaces.
	portsTag = "nebula-ports"
	// rateTag has the Spot price in the instance's zone at its launch.
	rateTag = "nebula-usd-per-hour"
	// quoteTag has the catalog's rate at the launch.
	quoteTag = "nebula-quote"
)

// tagsOf returns the tags that mark a resource as a claim's.
func tagsOf(ref providers.Ref) []types.Tag {
	tags := appendTag(nil, "Name", "nebula-"+string(ref.Claim))
	tags = appendTag(tags, installTag, ref.Install)
	return appendTag(tags, claimTag, string(ref.Claim))
}

// instanceTags returns the tags that hold the ref of a claim's instance.
func instanceTags(ref providers.Ref) []types.Tag {
	return appendTag(tagsOf(ref), podTag, string(ref.Pod))
}

// appendTag adds a tag unless its value is empty.
func appendTag(tags []types.Tag, key, value string) []types.Tag {
	if value == "" {
		return tags
	}
	return append(tags, types.Tag{Key: &key, Value: &value})
}

// tagValue returns the value of the first tag with a key, or an empty string.
func tagValue(tags []types.Tag, key string) string {
	for _, tag := range tags {
		if sdk.ToString(tag.Key) == key {
			return sdk.ToString(tag.Value)
		}
	}
	return ""
}

// refOf returns the ref of the claim that a resource's tags name.
func (r *region) refOf(tags []types.Tag) providers.Ref {
	return providers.Ref{
		Install: tagValue(tags, installTag),
		Claim:   apitypes.UID(tagValue(tags, claimTag)),
		Pod:     apitypes.UID(tagValue(tags, podTag)),
		Region:  r.name,
		Account: r.id,
	}
}

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// ownedBy selects the resources of ref's claim. With no claim it selects
// those of ref's install, and with neither, those of every install.
func ownedBy(ref providers.Ref) []types.Filter {
	switch {
	case ref.Claim != "":
		return []types.Filter{filter("tag:"+installTag, ref.Install), filter("tag:"+claimTag, string(ref.Claim))}
	case ref.Install != "":
		return []types.Filter{filter("tag:"+installTag, ref.Install)}
	default:
		return []types.Filter{filter("tag-key", installTag)}
	}
}

// tokenOf returns the client token of a claim's launch in a subnet.
func tokenOf(claim apitypes.UID, subnet string) string { return string(claim) + "-" + subnet }

// claimOfToken is empty for a token that tokenOf has not made.
func claimOfToken(token string) apitypes.UID {
	claim, _, found := strings.Cut(token, "-subnet-")
	if !found {
		return ""
	}
	return apitypes.UID(claim)
}
