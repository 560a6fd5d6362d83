package claims

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/machine"
)

// errSpendUnread means that the launch must wait a moment, as after a restart, until the spend against its budgets is known.
var errSpendUnread = errors.New("the spend has not been read yet")

// poolOf returns nil if the claim's pool is gone.
func poolOf(ctx context.Context, pools client.Reader, claim *v1alpha1.NodeClaim) (*v1alpha1.NodePool, error) {
	var pool v1alpha1.NodePool
	if err := pools.Get(ctx, client.ObjectKey{Name: claim.Spec.PoolRef}, &pool, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &pool, nil
}

// checkPolicies returns those that the launch is under. It lets a claim outlive its pool, as the claim has copied all that it needs.
func (c *Controller) checkPolicies(ctx context.Context, claim *v1alpha1.NodeClaim) ([]scopes.Policy, error) {
	if !c.Quota.HasSynced() {
		return nil, errSpendUnread
	}
	pool, err := poolOf(ctx, c.Store.Client, claim)
	if err != nil {
		return nil, err
	}
	if pool != nil && v1alpha1.Paused(pool.Annotations) {
		return nil, obstacle("the pool was paused")
	}

	policies := c.Quota.Policies(accrual.OwnerOf(&claim.Spec), pool)
	for _, policy := range policies {
		verdict := c.Quota.Verdict(policy)
		if verdict.Reason != "" {
			return nil, obstacle(verdict.Message)
		}
		if verdict.Wait {
			return nil, errSpendUnread
		}
	}
	return policies, nil
}

// budgetStop has a reason if one of the claim's budgets ends what runs. A policy that cannot be read ends nothing.
func (c *Controller) budgetStop(ctx context.Context, claim *v1alpha1.NodeClaim) machine.Stop {
	owner := accrual.OwnerOf(&claim.Spec)
	pool, _ := poolOf(ctx, c.Store.Client, claim)
	for _, cached := range c.Quota.Policies(owner, pool) {
		if cached.Budget == nil || cached.Budget.OnExhausted != v1alpha1.Terminate || !c.Quota.Verdict(cached).Terminate {
			continue
		}
		// A run is about to be killed, so the cache's word on the budget is not enough.
		live, err := scopes.Read(ctx, c.Store.Live, cached.Scope)
		if err != nil || !owner.Matches(live.Selector) {
			continue
		}
		if verdict := c.Quota.Verdict(live); verdict.Terminate {
			return machine.Stop{Reason: v1alpha1.ReasonBudgetExhausted, Message: verdict.Message}
		}
	}
	return machine.Stop{}
}

// idleStop has a reason once the Pod's GPUs have been idle for its pool's maxIdle, and the Pod has been warned.
func (c *Controller) idleStop(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod) machine.Stop {
	if pod == nil || claim.Status.Reason != "" || !machine.UnderAgent(claim.Status) {
		return machine.Stop{}
	}
	pool, _ := poolOf(ctx, c.Store.Client, claim)
	if c.GPUs.Judge(claim, pod, pool).Reason == "" {
		return machine.Stop{}
	}
	// Someone may have just raised the limit, to save this very run.
	pool, _ = poolOf(ctx, c.Store.Live, claim)
	return c.GPUs.Judge(claim, pod, pool)
}
