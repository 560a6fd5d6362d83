package claims

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const (
	// drainWriteTimeout bounds the writes that follow once the last launch has returned.
	drainWriteTimeout = 15 * time.Second
	drainWorkers      = 16
)

// drainAtShutdown waits for the launches in flight, and stores what only this process knows: each launch's
// outcome, and which claims it never launched. The next manager would have to take all of those for unknown.
func (c *Controller) drainAtShutdown(ctx context.Context) error {
	<-ctx.Done()
	c.Provider.Launches.Drain()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainWriteTimeout)
	defer cancel()
	var claims v1alpha1.NodeClaimList
	if err := c.Store.Client.List(ctx, &claims, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	var writes errgroup.Group
	writes.SetLimit(drainWorkers)
	for i := range claims.Items {
		if claim := &claims.Items[i]; c.knowsMoreThanStored(claim) {
			writes.Go(func() error {
				return retry.RetryOnConflict(retry.DefaultRetry, func() error { return c.lastPass(ctx, claim.Name) })
			})
		}
	}
	if err := writes.Wait(); err != nil {
		log.FromContext(ctx).Error(err, "The outcome of a launch was not stored; the next manager will look for its instance")
	}
	return nil
}

func (c *Controller) knowsMoreThanStored(claim *v1alpha1.NodeClaim) bool {
	if !c.Handles(claim) || claim.Status.InstanceID != "" || claim.Status.State == v1alpha1.StateEnded {
		return false
	}
	return c.isOurs(claim) || c.Provider.Launches.Last(claim.UID).Number > 0
}

// lastPass reads the claim from the API server, as no later pass could make up for a stale cache.
func (c *Controller) lastPass(ctx context.Context, name string) error {
	var claim v1alpha1.NodeClaim
	if err := c.Store.Live.Get(ctx, client.ObjectKey{Name: name}, &claim); err != nil {
		return client.IgnoreNotFound(err)
	}
	lookup, err := c.Pods.Get(ctx, claim.Spec.PodRef)
	if err != nil {
		return err
	}
	facts := c.gather(ctx, &claim, lookup.Pod)
	facts.ShuttingDown = true
	_, err = c.drive(ctx, &claim, lookup.Pod, facts)
	return err
}
