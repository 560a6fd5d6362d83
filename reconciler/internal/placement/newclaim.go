package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
	"github.com/nebula-gitops/nebula/reconciler/internal/workloads"
)

func nextAttempt(pod *corev1.Pod, claims lifecycle.Claims) int32 {
	if last := claims.Last(); last != nil {
		return last.Spec.Attempt + 1
	}
	return claims.NextRestartCount(pod) + 1
}

// newClaim pins all that the run will be launched with and booked by.
func (c *Controller) newClaim(
	pod *corev1.Pod, payer workloads.Payer, claims lifecycle.Claims, snapshot *Snapshot, chosen choice,
) *v1alpha1.NodeClaim {
	// The pool is the cache's own, and the API server's reply is written into the claim.
	pool := snapshot.Pool.Spec.DeepCopy()
	attempt := nextAttempt(pod, claims)
	claim := &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name:        v1alpha1.ClaimName(pod.UID, attempt),
			Annotations: map[string]string{v1alpha1.ManagerAnnotation: c.ManagerID},
			Finalizers:  []string{v1alpha1.TerminateFinalizer},
		},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef:       lifecycle.RefOf(pod),
			PoolRef:      snapshot.Pool.Name,
			Attempt:      attempt,
			RestartCount: claims.NextRestartCount(pod),
			Crashes:      c.crashes(pod, claims.Last()),
			FailedStarts: claims.FailedStarts(pod),
			Tried:        append(slices.Clone(chosen.tried), chosen.String()),
			UnfitFor:     snapshot.Request.UnfitFor,

			Provider:         chosen.Provider,
			CapacityType:     chosen.CapacityType,
			Region:           chosen.Region,
			AcceleratorID:    chosen.AcceleratorID,
			AcceleratorTypes: snapshot.Request.GPUTypes,
			MinCUDAVersion:   poolEntry(pool, chosen.Provider).MinCUDAVersion,
			Image:            chosen.image.Pinned,
			Agent:            chosen.agent,
			Volumes:          volumes.Plan(snapshot.Volumes),
			SoldOutZones:     chosen.soldOutZones,
			Account:          providers.AccountOf(c.Providers[chosen.Provider]),

			Egress:      pool.Egress,
			Failover:    pool.Failover,
			MaxLifetime: pool.Limits.MaxLifetime,

			Revision: snapshot.Pool.Annotations[v1alpha1.RevisionAnnotation],
		},
	}
	setPayer(&claim.Spec, payer)
	setShape(&claim.Spec, chosen.Shape)
	c.pinPrice(&claim.Spec, chosen.Offer)
	if claim.Spec.HasVolumes() && !snapshot.Request.Pinned() {
		claim.Spec.SoldOutZones = c.Blocklist.SoldOutZones(claim.Spec, c.Clock.Now())
	}
	return claim
}

// poolEntry is zero if the pool does not list the provider.
func poolEntry(pool *v1alpha1.NodePoolSpec, provider string) v1alpha1.PoolProvider {
	for _, entry := range pool.Providers {
		if entry.Name == provider {
			return entry
		}
	}
	return v1alpha1.PoolProvider{}
}
