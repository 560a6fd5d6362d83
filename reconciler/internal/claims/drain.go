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
	// drainWriteTimeout bounds each round of writes at shutdown.
	drainWriteTimeout = 8 * time.Second
	drainWorkers      = 16
)

// drainAtShutdown waits for the launches in flight, and stores what only this process knows: each launch's outcome, which
// claims it never launched, and when it last looked for an instance. The next manager would take all of those for unknown.
func (c *Controller) drainAtShutdown(ctx context.Context) error {
	<-ctx.Done()
	c.Provider.Launches.Close()
	// These two rounds do not wait, so that one call which hangs until the process is killed costs no other its outcome.
	c.storeLastPasses(ctx, hasNoInstance)
	c.storeLastPasses(ctx, awaitsStart)
	c.Provider.Launches.Wait()
	c.storeLastPasses(ctx, hasNoInstance)
	return nil
}

func hasNoInstance(claim *v1alpha1.NodeClaim) bool { return claim.Status.InstanceID == "" }

func awaitsStart(claim *v1alpha1.NodeClaim) bool {
	return !hasNoInstance(claim) && !machine.Ran(claim.Status)
}

// storeLastPasses is one round of writes, for the claims that it picks.
func (c *Controller) storeLastPasses(ctx context.Context, picks func(*v1alpha1.NodeClaim) bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainWriteTimeout)
	defer cancel()
	var claims v1alpha1.NodeClaimList
	// The cache outlasts the controllers, so this read does not fail.
	_ = c.Store.Client.List(ctx, &claims, client.UnsafeDisableDeepCopy)
	var writes errgroup.Group
	writes.SetLimit(drainWorkers)
	for i := range claims.Items {
		if claim := &claims.Items[i]; c.Handles(claim) && !lifecycle.Ended(claim) && picks(claim) {
			writes.Go(func() error {
				return retry.RetryOnConflict(retry.DefaultRetry, func() error { return c.lastPass(ctx, claim.Name) })
			})
		}
	}
	if err := writes.Wait(); err != nil {
		log.FromContext(ctx).Error(err, "The outcome of a launch was not stored; the next manager will look for its instance")
	}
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
