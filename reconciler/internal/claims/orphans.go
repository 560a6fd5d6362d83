package claims

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// suspects returns the listed instances that are old enough to sweep, and that no claim answers for.
func (s *Sweeper) suspects(ctx context.Context, listed []providers.Instance) ([]providers.Instance, error) {
	return s.unowned(ctx, slices.Clone(listed), func(owners lifecycle.Owners, instance providers.Instance) bool {
		return owners.Of(instance) != nil || s.Clock.Since(instance.CreatedAt) < s.OrphanAge
	})
}

// findings is what a second look at the suspects has shown.
type findings struct {
	// orphans are confirmed to run still.
	orphans []providers.Instance
	// unconfirmed counts the suspects that the provider would say nothing about. They may be orphans too.
	unconfirmed int
}

// confirm has a second look at each suspect, as one may have ended, and lost its claim, since it was listed.
// Its findings hold even with an error.
func (s *Sweeper) confirm(ctx context.Context, suspects []providers.Instance) (findings, error) {
	var found findings
	var unreadable []providers.Instance
	hangs := false
	for _, suspect := range suspects {
		if suspect.State == providers.Ended {
			continue
		}
		if hangs {
			// Each further Get would wait out its deadline too.
			unreadable = append(unreadable, suspect)
			continue
		}
		instance, err := s.Cloud.Get(ctx, suspect.Ref)
		switch {
		case errors.Is(err, providers.ErrNotFound):
		case err != nil:
			unreadable = append(unreadable, suspect)
			hangs = errors.Is(err, context.DeadlineExceeded)
		case instance.State != providers.Ended:
			found.orphans = append(found.orphans, suspect)
		}
	}
	if len(unreadable) == 0 {
		return found, nil
	}
	return s.confirmByList(ctx, found, unreadable)
}

// confirmByList adds to the findings from a second list, so that an instance which Get cannot read does not run for ever.
func (s *Sweeper) confirmByList(ctx context.Context, found findings, suspects []providers.Instance) (findings, error) {
	listed, err := s.Cloud.List(ctx)
	live := liveIDs(listed)
	for _, suspect := range suspects {
		switch {
		case live.Has(suspect.ID) && cloud.Usable(err):
			found.orphans = append(found.orphans, suspect)
		case err != nil:
			found.unconfirmed++
		}
	}
	if found.unconfirmed > 0 {
		return found, fmt.Errorf("confirm %d orphans: %w", found.unconfirmed, err)
	}
	return found, nil
}

// unowned drops the instances that are owned, first by the cache and then by the API server.
// A claim is written before anything at the provider, so a later live read cannot miss it.
func (s *Sweeper) unowned(
	ctx context.Context, instances []providers.Instance, owned func(lifecycle.Owners, providers.Instance) bool,
) ([]providers.Instance, error) {
	if len(instances) == 0 {
		return nil, nil
	}
	cached := s.Pods.Owners()
	removed := s.Removed.keys()
	instances = slices.DeleteFunc(instances, func(instance providers.Instance) bool {
		return owned(cached, instance) || removed.Has(instance.Claim)
	})
	instances, err := s.withoutAdoptable(ctx, instances, cached)
	if err != nil {
		return nil, err
	}
	if len(instances) == 0 {
		return nil, nil
	}

	live, err := s.liveOwners(ctx, instances)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(instances, func(instance providers.Instance) bool { return owned(live, instance) }), nil
}

// liveOwners reads the claims that the instances name. It lists only metadata first, as there may be thousands of other claims.
func (s *Sweeper) liveOwners(ctx context.Context, instances []providers.Instance) (lifecycle.Owners, error) {
	var all metav1.PartialObjectMetadataList
	all.SetGroupVersionKind(v1alpha1.GroupVersion().WithKind("NodeClaimList"))
	if err := s.Live.List(ctx, &all); err != nil {
		return nil, err
	}
	named := sets.New[types.UID]()
	for _, instance := range instances {
		named.Insert(instance.Claim)
	}
	owners := lifecycle.Owners{}
	for _, item := range all.Items {
		// Only a claim that has adopted its instance names no manager. Its key is in its spec.
		if !named.Has(item.UID) && item.Annotations[v1alpha1.ManagerAnnotation] != "" {
			continue
		}
		var claim v1alpha1.NodeClaim
		if err := s.Live.Get(ctx, client.ObjectKey{Name: item.Name}, &claim); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		owners[claim.Key()] = &claim
	}
	return owners, nil
}
