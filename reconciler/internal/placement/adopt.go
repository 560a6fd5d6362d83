package placement

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// adopt creates a claim for a run whose own claim is lost. No limit, budget or pause holds that, as it buys nothing.
func (c *Controller) adopt(ctx context.Context, pod *corev1.Pod, claims lifecycle.Claims, run lostRun) (time.Duration, error) {
	attempt := nextAttempt(pod, claims)
	claim := &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClaimName(pod.UID, attempt), Finalizers: []string{v1alpha1.TerminateFinalizer}},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef:       lifecycle.RefOf(pod),
			Attempt:      attempt,
			RestartCount: max(claims.NextRestartCount(pod), run.restartCount),
			FailedStarts: claims.FailedStarts(pod),
			AdoptedFrom:  run.Claim,
			Provider:     run.Provider,
			Region:       run.Region,

			EarlierCostUSD: c.earlierCost(ctx, pod, claims, run.Claim),
		},
	}
	if err := c.fill(ctx, &claim.Spec, run.Run, pod, claims.Last()); err != nil {
		return c.Recheck, err
	}
	if err := c.adoptAgent(ctx, &claim.Spec, run.Run, pod); err != nil {
		return c.Recheck, err
	}

	if err := c.adoptVolumes(ctx, &claim.Spec, pod); err != nil {
		return c.Recheck, err
	}
	var pool v1alpha1.NodePool
	if err := c.Client.Get(ctx, client.ObjectKey{Name: claim.Spec.PoolRef}, &pool); client.IgnoreNotFound(err) != nil {
		return 0, err
	}
	claim.Spec.Egress = pool.Spec.Egress
	claim.Spec.Failover = pool.Spec.Failover
	claim.Spec.MaxLifetime = pool.Spec.Limits.MaxLifetime

	c.Events.Eventf(pod, corev1.EventTypeNormal, "Adopted", "the Pod already has a run at %s, on instance %s, whose NodeClaim was lost",
		run.Provider, run.InstanceID)
	return c.create(ctx, pod, claim, nil, nil)
}

// adoptAgent asks the provider whether a machine that may still run has the agent, as the ledger does not know.
func (c *Controller) adoptAgent(ctx context.Context, spec *v1alpha1.NodeClaimSpec, run accrual.Run, pod *corev1.Pod) error {
	provider := c.Providers[run.Provider]
	if provider == nil || run.Result() != "" || !providers.HasAgent(provider) {
		return nil
	}
	poller := c.Pollers[run.Provider]
	instance, err := poller.Get(ctx, providers.Ref{Install: poller.Install(), Claim: run.Claim, ID: run.InstanceID, Region: run.Region})
	if err != nil && !errors.Is(err, providers.ErrNotFound) {
		return pendingf(v1alpha1.ProviderUnavailableReason, "the Pod has a run at %s, which does not answer about it", run.Provider)
	}
	if generation := instance.Agent.KeyGeneration; generation != "" {
		spec.Agent = &v1alpha1.AgentSpec{KeyGeneration: generation, RelayPorts: c.relayPorts(pod)}
	}
	return nil
}

// fill says what the run was bought as, and who pays.
func (c *Controller) fill(ctx context.Context, spec *v1alpha1.NodeClaimSpec, run accrual.Run, pod *corev1.Pod, last *v1alpha1.NodeClaim) error {
	if run.Pool != "" {
		fillFromLedger(spec, run)
		return nil
	}

	poolName, request, err := requestOf(pod, last)
	if err != nil {
		return PendingReason{Reason: "InvalidRequest", Message: err.Error()}
	}
	spec.PoolRef = poolName
	spec.AcceleratorID = run.AcceleratorID
	spec.AcceleratorTypes = request.GPUTypes
	return c.fillFromPod(ctx, spec, pod, request)
}

func fillFromLedger(spec *v1alpha1.NodeClaimSpec, run accrual.Run) {
	spec.PoolRef = run.Pool
	spec.CapacityType = run.CapacityType
	setShape(spec, run.Shape)
	if run.GPUTypes != "" {
		spec.AcceleratorTypes = strings.Split(run.GPUTypes, ",")
	}
	spec.AcceleratorID = run.AcceleratorID
	spec.GPUs = int32(run.GPUs())
	spec.PriceUSDPerHour = run.Rate.String()
	spec.PriceParts = run.Price().Parts()
	spec.ListPriceUSDPerHour = run.ListRate.String()
	spec.PriceSource = run.PriceSource
	spec.PriceDate = run.PriceDate
	spec.MinimumSeconds = int32(run.Minimum / time.Second)
	spec.Revision = run.Revision
	spec.Workload = run.Workload
	spec.CostLabels = run.Labels
	spec.NamespaceLabels = run.NamespaceLabels
}

// fillFromPod describes a run that is too new to be in the ledger, by the offer that the Pod would take at that place now.
func (c *Controller) fillFromPod(ctx context.Context, spec *v1alpha1.NodeClaimSpec, pod *corev1.Pod, request ranking.Request) error {
	var pool v1alpha1.NodePool
	if err := c.Client.Get(ctx, client.ObjectKey{Name: spec.PoolRef}, &pool); client.IgnoreNotFound(err) != nil {
		return err
	}
	var namespace corev1.Namespace
	if err := c.Client.Get(ctx, client.ObjectKey{Name: pod.Namespace}, &namespace); err != nil {
		return err
	}
	prices, err := c.Catalog.Get(ctx)
	if err != nil {
		return err
	}

	shape := likeliestShape(prices, *spec, request)
	offer := likeliestOffer(prices, pool.Spec, *spec, shape)
	spec.Region = cmp.Or(spec.Region, offer.Region)
	spec.CapacityType = offer.CapacityType
	spec.AcceleratorID = offer.AcceleratorID
	setShape(spec, shape)
	c.pinPrice(spec, offer)
	spec.Revision = pool.Annotations[v1alpha1.RevisionAnnotation]
	payer, err := c.payerOf(ctx, pod, &namespace)
	setPayer(spec, payer)
	return err
}

// likeliestShape tells which of several types of GPU was bought, by the provider's name for the machine.
func likeliestShape(prices *catalog.Catalog, claim v1alpha1.NodeClaimSpec, request ranking.Request) catalog.Shape {
	for _, shape := range request.Shapes() {
		offers, _ := prices.Search(claim.Provider, shape, catalog.Extras{}, nil)
		if slices.ContainsFunc(offers, func(offer catalog.Offer) bool { return offer.AcceleratorID == claim.AcceleratorID }) {
			return shape
		}
	}
	return request.Shape
}

// likeliestOffer is unpriced if the catalog has none at the claim's place.
func likeliestOffer(prices *catalog.Catalog, pool v1alpha1.NodePoolSpec, claim v1alpha1.NodeClaimSpec, shape catalog.Shape) catalog.Offer {
	regions := poolEntry(&pool, claim.Provider).Regions
	if claim.Region != "" {
		regions = []string{claim.Region}
	}
	offers, _ := prices.Search(claim.Provider, shape, catalog.Extras{}, regions)
	isOther := func(offer catalog.Offer) bool { return offer.AcceleratorID != claim.AcceleratorID }
	if same := slices.DeleteFunc(slices.Clone(offers), isOther); len(same) > 0 {
		offers = same
	}
	for _, tier := range append(slices.Clone(pool.CapacityTypes), v1alpha1.OnDemand) {
		if at := slices.IndexFunc(offers, func(offer catalog.Offer) bool { return offer.CapacityType == tier }); at >= 0 {
			return offers[at]
		}
	}
	return catalog.Offer{Provider: claim.Provider, CapacityType: v1alpha1.OnDemand}
}

func setShape(spec *v1alpha1.NodeClaimSpec, shape catalog.Shape) {
	spec.Accelerator = shape.Accelerator.String()
	spec.CPUMillis = shape.CPUMillis
	spec.MemoryBytes = shape.MemoryBytes
	spec.DiskBytes = shape.DiskBytes
}
