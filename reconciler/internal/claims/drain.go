package claims

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

const (
	// drainWriteTimeout bounds each of the two rounds of writes at shutdown.
	drainWriteTimeout = 8 * time.Second
	drainWorkers      = 16
)

// drainAtShutdown waits for the launches in flight, and stores what only this process knows: each launch's outcome, which
// claims it never launched, and when it last looked for an instance. The next manager would take all of those for unknown.
func (c *Controller) drainAtShutdown(ctx context.Context) error {
	<-ctx.Done()
	c.Provider.Launches.Close()
	// The first round does not wait, so that one call which hangs until the process is killed costs no other its outcome.
	c.storeWhatIsKnown(ctx)
	c.Provider.Launches.Wait()
	c.storeWhatIsKnown(ctx)
	return nil
}

func (c *Controller) storeWhatIsKnown(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainWriteTimeout)
	defer cancel()
	var claims v1alpha1.NodeClaimList
	// The cache outlasts the controllers, so this read does not fail.
	_ = c.Store.Client.List(ctx, &claims, client.UnsafeDisableDeepCopy)
	var writes errgroup.Group
	writes.SetLimit(drainWorkers)
	for i := range claims.Items {
		if claim := &claims.Items[i]; c.awaitsStart(claim) {
			writes.Go(func() error {
				return retry.RetryOnConflict(retry.DefaultRetry, func() error { return c.lastPass(ctx, claim.Name) })
			})
		}
	}
	if err := writes.Wait(); err != nil {
		log.FromContext(ctx).Error(err, "The outcome of a launch was not stored; the next manager will look for its instance")
	}
}

// awaitsStart picks the claims that this process may know more about than is stored.
func (c *Controller) awaitsStart(claim *v1alpha1.NodeClaim) bool {
	return c.Handles(claim) && !lifecycle.Ended(claim) && !machine.Ran(claim.Status)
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
	if facts.Call.InFlight() {
		return nil
	}
	facts.ShuttingDown = true
	_, err = c.drive(ctx, &claim, lookup.Pod, facts)
	return err
}
