package uninstall

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// drain returns once there is no NodeClaim and no unwanted volume, and no provider lists a machine. A claim goes
// only when its machine's end is confirmed and booked, so the lists need only show the orphans.
func (u *Uninstaller) drain(ctx context.Context) (Holdings, error) {
	var holdings Holdings
	err := u.await(ctx, func(ctx context.Context) error {
		// Git may bring a new pool at any time.
		if err := u.pausePools(ctx); err != nil {
			return err
		}
		state, err := u.readState(ctx)
		if err != nil {
			return err
		}
		if len(state.claims) > 0 {
			return u.endClaims(ctx, state.claims)
		}

		var faults []error
		holdings, faults = u.ask(ctx, state)
		if len(faults) > 0 {
			return pending{what: "an answer: " + faults[0].Error(), interval: providerInterval}
		}
		if err := u.endOrphans(ctx, holdings.Machines); err != nil {
			return err
		}
		if !state.managerRuns {
			// The volumes are kept and listed, as only a manager deletes one.
			return nil
		}
		return u.deleteUnwanted(ctx, state)
	})
	return holdings, err
}

func (u *Uninstaller) pausePools(ctx context.Context) error {
	var pools v1alpha1.NodePoolList
	if err := u.list(ctx, &pools); err != nil {
		return err
	}
	var failures []error
	for _, pool := range pools.Items {
		if !v1alpha1.Paused(pool.Annotations) {
			failures = append(failures, u.annotate(ctx, &pool, v1alpha1.PausedAnnotation, "uninstall"))
		}
	}
	return errors.Join(failures...)
}

func (u *Uninstaller) annotate(ctx context.Context, object client.Object, key, value string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
	return client.IgnoreNotFound(u.Cluster.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch)))
}

// endClaims returns pending, with the cause if a provider or the ledger holds a claim up.
func (u *Uninstaller) endClaims(ctx context.Context, claims []v1alpha1.NodeClaim) error {
	waiting := pendingf("the NodeClaims to end: %d", len(claims))
	for _, claim := range claims {
		if claim.DeletionTimestamp == nil {
			if err := u.Cluster.Delete(ctx, &claim); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
		reason := conditions.GetReason(&claim, meta.ReadyCondition)
		if reason == v1alpha1.ProviderUnavailableReason || reason == v1alpha1.LedgerUnavailableReason {
			waiting = pendingf("the NodeClaims to end: %d; %s says: %s", len(claims), claim.Name, conditions.GetMessage(&claim, meta.ReadyCondition))
		}
	}
	// Each look lists them all.
	const manyClaims = 200
	if len(claims) > manyClaims {
		waiting.interval = providerInterval
	}
	return waiting
}

// endOrphans lets the manager's sweep end the machines, however many they are, and returns pending while there is one.
func (u *Uninstaller) endOrphans(ctx context.Context, machines []Resource) error {
	if len(machines) == 0 {
		return nil
	}
	counts := map[string]int{}
	for _, machine := range machines {
		counts[machine.Provider]++
	}
	for provider, count := range counts {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.NodeName(provider)}}
		if err := u.annotate(ctx, node, v1alpha1.ApproveSweepAnnotation, strconv.Itoa(count)); err != nil {
			return err
		}
	}
	what := fmt.Sprintf("the sweep to end the machines with no NodeClaim: %d, such as %s at %s", len(machines), machines[0].ID, machines[0].Provider)
	return pending{what: what, interval: providerInterval}
}
