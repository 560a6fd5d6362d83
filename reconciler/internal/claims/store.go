package claims

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
)

// Store reads and writes claims. Each change is a single write, which fails if the claim has changed since it was read.
type Store struct {
	// Client reads from the cache, and Live from the API server.
	Client       client.Client
	Live         client.Reader
	Expectations pods.Expectations
	Removed      *Removed
	// booked has the UIDs of the last few thousand claims whose end this process has booked.
	booked *lru.Cache
}

// NewStore takes a client that reads from the cache, and a reader of the API server.
func NewStore(cached client.Client, live client.Reader) Store {
	return Store{Client: cached, Live: live, Expectations: pods.NewExpectations(), Removed: &Removed{}, booked: lru.New(8192)}
}

func (s Store) noteBooked(claim *v1alpha1.NodeClaim) { s.booked.Add(claim.UID, nil) }

func (s Store) wasBooked(claim *v1alpha1.NodeClaim) bool {
	_, booked := s.booked.Get(claim.UID)
	return booked && lifecycle.Ended(claim)
}

func (s Store) updateStatus(ctx context.Context, before, after *v1alpha1.NodeClaim) error {
	if s.Removed.updateStatus(after) {
		return nil
	}
	if err := s.Client.Status().Update(ctx, after); err != nil {
		return err
	}
	s.Expectations.Updated(before, after)
	return nil
}

// checkCurrent returns a conflict unless the API server has this very version of the claim.
func (s Store) checkCurrent(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	live := metadataOf(claim)
	if err := s.Live.Get(ctx, client.ObjectKeyFromObject(live), live); err != nil {
		return err
	}
	if live.ResourceVersion != claim.ResourceVersion {
		resource := v1alpha1.GroupVersion().WithResource("nodeclaims").GroupResource()
		return apierrors.NewConflict(resource, claim.Name, errors.New("the cache is behind"))
	}
	return nil
}

func (s Store) delete(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	unchanged := client.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion}
	if err := s.Client.Delete(ctx, metadataOf(claim), unchanged); err != nil {
		return err
	}
	s.Expectations.Replaced(claim)
	return nil
}

func (s Store) removeFinalizer(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	freed := metadataOf(claim)
	if !controllerutil.RemoveFinalizer(freed, v1alpha1.TerminateFinalizer) {
		return nil
	}
	// One empty entry tells the API server to stop tracking who owns which field, and the claim is about to go.
	freed.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	if err := s.Client.Patch(ctx, freed, kube.GuardedPatch(metadataOf(claim))); err != nil {
		return err
	}
	s.Expectations.Replaced(claim)
	return nil
}

// metadataOf stands for a claim in a call whose whole reply would cost more to decode than it is worth.
func metadataOf(claim *v1alpha1.NodeClaim) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion().String(), Kind: "NodeClaim"},
		ObjectMeta: metav1.ObjectMeta{
			Name:            claim.Name,
			ResourceVersion: claim.ResourceVersion,
			Finalizers:      slices.Clone(claim.Finalizers),
		},
	}
}
