package lifecycle

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

// InstanceRef identifies the claim's instance at its provider.
func InstanceRef(install string, claim *v1alpha1.NodeClaim) providers.Ref {
	return providers.Ref{
		Install: install,
		Claim:   claim.Key(),
		Pod:     claim.Spec.PodRef.UID,
		ID:      claim.Status.InstanceID,
		Region:  claim.Spec.Region,
		Account: claim.Status.Account,
	}
}

// Owners are the cluster's claims by their keys. They must not be changed.
type Owners map[types.UID]*v1alpha1.NodeClaim

// ListOwners asks the API server for every claim.
func ListOwners(ctx context.Context, reader client.Reader) (Owners, error) {
	var list v1alpha1.NodeClaimList
	err := reader.List(ctx, &list)
	owners := make(Owners, len(list.Items))
	for i := range list.Items {
		owners[list.Items[i].Key()] = &list.Items[i]
	}
	return owners, err
}

// Has reports whether a claim exists.
func (o Owners) Has(claim types.UID) bool { return o[claim] != nil }

// Of returns the claim that will see to the instance's end, or nil for an orphan.
func (o Owners) Of(instance providers.Instance) *v1alpha1.NodeClaim {
	claim := o[instance.Claim]
	switch {
	case claim == nil:
		return nil
	case claim.Status.InstanceID != "" && claim.Status.InstanceID != instance.ID:
		// The claim follows another instance.
		return nil
	case Ended(claim) && instance.State != providers.Ended:
		// The claim took this instance for gone, and will not look again.
		return nil
	default:
		return claim
	}
}
