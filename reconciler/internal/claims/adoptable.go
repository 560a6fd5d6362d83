package claims

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// withoutAdoptable drops the instances whose claim is lost, and whose Pod may yet come to wait for them, as after a restore of etcd.
func (s *Sweeper) withoutAdoptable(ctx context.Context, instances []providers.Instance, owners lifecycle.Owners) ([]providers.Instance, error) {
	now := s.Clock.Now()
	s.reprieves.prune(owners, now)
	if len(instances) == 0 {
		return nil, nil
	}

	pods := s.Pods.All()
	var rest []providers.Instance
	for _, instance := range instances {
		if owners.Has(instance.Claim) {
			rest = append(rest, instance)
			continue
		}
		adoptable, err := s.mayAdopt(ctx, pods[s.podOf(ctx, instance)])
		if err != nil {
			return nil, err
		}
		if !adoptable || s.reprieves.age(instance.Claim, now) >= s.AdoptWithin {
			rest = append(rest, instance)
		}
	}
	return rest, nil
}

// podOf asks the ledger about an instance that does not carry its Pod's UID.
func (s *Sweeper) podOf(ctx context.Context, instance providers.Instance) types.UID {
	if instance.Pod != "" {
		return instance.Pod
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	// With no answer, the instance has no Pod.
	run, _ := s.Ledger.RunOfClaim(ctx, instance.Claim)
	return run.Pod.UID
}

// mayAdopt reports whether a Pod goes on, and has no machine that was seen to run.
func (s *Sweeper) mayAdopt(ctx context.Context, cached *corev1.Pod) (bool, error) {
	if cached == nil || lifecycle.Terminal(cached) {
		return false, nil
	}
	// After a restore of etcd, the cache may have lost the claim and still show its Pod as running.
	pod, err := s.Pods.Live(ctx, lifecycle.RefOf(cached))
	if pod == nil || pod.DeletionTimestamp != nil || lifecycle.Terminal(pod) {
		return false, err
	}
	last := s.Pods.Claims(pod.UID).Last()
	if last == nil {
		// Any other Pod has lost its claim for good, and waits for the end of its machine.
		return lifecycle.Gated(pod) || lifecycle.AwaitsInstance(pod), nil
	}
	return lifecycle.Ended(last) || s.LastSeen.At(last.Key()).IsZero(), nil
}

// reprieves has the time at which a sweep first spared each instance for its Pod to adopt, by the instance's key.
type reprieves struct {
	since map[types.UID]time.Time
}

// age returns how long an instance has been spared. The first call starts that time.
func (r *reprieves) age(key types.UID, now time.Time) time.Duration {
	if r.since == nil {
		r.since = map[types.UID]time.Time{}
	}
	if r.since[key].IsZero() {
		r.since[key] = now
	}
	return now.Sub(r.since[key])
}

// prune forgets old reprieves, and those of adopted instances, so that a second restore spares them anew.
func (r *reprieves) prune(owners lifecycle.Owners, now time.Time) {
	const remembered = 24 * time.Hour
	maps.DeleteFunc(r.since, func(key types.UID, since time.Time) bool { return owners.Has(key) || now.Sub(since) > remembered })
}
