package claims

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// sweepLimit is the most orphans that are ended without asking. More at once
// suggests that the claims were lost, not that the work is unwanted.
const sweepLimit = 5

// Sweeper books and ends one provider's orphans: this install's instances that no claim answers for.
type Sweeper struct {
	Cloud  *cloud.Client
	Client client.Writer
	// Live reads from the API server.
	Live     client.Reader
	Pods     *pods.Cache
	Removed  *Removed
	LastSeen *cloud.LastSeen
	Quota    *quota.Tracker
	Catalog  *market.Catalog
	Ledger   *accrual.Ledger
	Events   record.EventRecorder
	Metrics  Metrics
	Clock    clock.Clock
	// Interval is the time between sweeps. They spare an instance that is younger than OrphanAge.
	Interval  time.Duration
	OrphanAge time.Duration
	// AdoptWithin is how long they spare an instance that its Pod may adopt.
	AdoptWithin time.Duration

	reprieves reprieves
	// unbooked has the orphans' runs that the ledger has not taken yet, by instance ID.
	unbooked map[string]accrual.Run
	// missingSince has the booked orphans that the last sweep did not find, by instance ID.
	missingSince map[string]time.Time
}

// Start sweeps until the context ends.
func (s *Sweeper) Start(ctx context.Context) error {
	waits.Every(ctx, s.Clock, s.Interval, func(ctx context.Context) {
		if err := s.sweep(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "The orphan sweep failed", "provider", s.Cloud.Name())
		}
	})
	return nil
}

func (s *Sweeper) sweep(ctx context.Context) error {
	listed, listErr := s.Cloud.List(ctx)
	defer s.countOrphans(ctx, listed, listErr == nil)
	if !cloud.Usable(listErr) {
		return listErr
	}
	suspects, err := s.suspects(ctx, listed)
	if err != nil {
		return err
	}
	// From here on, a fault with one instance or one step holds up no other.
	vanishedErr := s.bookVanished(ctx, listed)
	recalledErr := s.bookRecalled(ctx)
	cleanErr := s.cleanUpEnded(ctx, suspects)
	found, confirmErr := s.confirm(ctx, suspects)
	// The unconfirmed count too, or a provider's errors could bring a mass of orphans under the limit, a few at a time.
	count := len(found.orphans) + found.unconfirmed
	s.Metrics.orphans.WithLabelValues(s.Cloud.Name()).Set(float64(count))

	// They are booked first, so that a crash loses none.
	bookErr := s.bookFound(ctx, found.orphans)
	spared, endErr := s.end(ctx, found.orphans, count)
	bookEndsErr := s.bookEnds(ctx, spared)
	tidyErr := s.tidy(ctx)
	return errors.Join(vanishedErr, recalledErr, cleanErr, confirmErr, bookErr, endErr, bookEndsErr, tidyErr)
}

// end terminates the orphans, unless their count is so high that someone must approve it. It returns those that it has spared.
func (s *Sweeper) end(ctx context.Context, orphans []providers.Instance, count int) ([]providers.Instance, error) {
	var node corev1.Node
	if err := s.Live.Get(ctx, client.ObjectKey{Name: v1alpha1.NodeName(s.Cloud.Name())}, &node); err != nil {
		return orphans, err
	}
	approved, err := s.takeApproval(ctx, &node)
	if err != nil {
		return orphans, err
	}
	if count > max(sweepLimit, approved) {
		s.Events.Eventf(&node, corev1.EventTypeWarning, "SweepNeedsApproval",
			"%[1]d instances have no NodeClaim. Check `nebula instances --providers %[4]s`, then end them with: kubectl annotate node %[2]s %[3]s=%[1]d",
			count, node.Name, v1alpha1.ApproveSweepAnnotation, s.Cloud.Name())
		return orphans, nil
	}

	var failures []error
	for _, orphan := range orphans {
		if err := s.Cloud.Terminate(ctx, orphan.Ref, 0); err != nil {
			failures = append(failures, fmt.Errorf("end %s: %w", orphan.ID, err))
			continue
		}
		s.Metrics.orphanTerminations.WithLabelValues(s.Cloud.Name()).Inc()
		s.Events.Eventf(&node, corev1.EventTypeWarning, "OrphanTerminated", "ended instance %s, which had no NodeClaim", orphan.ID)
	}
	return nil, errors.Join(failures...)
}

// takeApproval uses the approval up, needed or not, so that it cannot cover a later accident.
func (s *Sweeper) takeApproval(ctx context.Context, node *corev1.Node) (int, error) {
	text, given := node.Annotations[v1alpha1.ApproveSweepAnnotation]
	if !given {
		return 0, nil
	}
	approved, err := strconv.Atoi(text)
	if err != nil {
		s.Events.Eventf(node, corev1.EventTypeWarning, "InvalidApproval",
			"%s must be a number of instances, not %q", v1alpha1.ApproveSweepAnnotation, text)
		approved = 0
	}
	before := node.DeepCopy()
	delete(node.Annotations, v1alpha1.ApproveSweepAnnotation)
	return approved, s.Client.Patch(ctx, node, kube.GuardedPatch(before))
}

// cleanUpEnded books the suspects that have ended, and then has the provider drop them.
func (s *Sweeper) cleanUpEnded(ctx context.Context, suspects []providers.Instance) error {
	var failures []error
	for _, suspect := range suspects {
		if suspect.State != providers.Ended {
			continue
		}
		err := s.book(ctx, suspect)
		if err == nil {
			err = s.Cloud.Forget(ctx, suspect.Ref)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("clean up after %s: %w", suspect.ID, err))
		}
	}
	return errors.Join(failures...)
}

// tidy drops what the provider keeps for claims that are gone.
func (s *Sweeper) tidy(ctx context.Context) error {
	kept, listErr := s.Cloud.Kept(ctx)
	var failures []error
	if !cloud.Usable(listErr) {
		failures = append(failures, listErr)
	}
	var remains []providers.Instance
	for _, ref := range kept {
		remains = append(remains, providers.Instance{Ref: ref})
	}

	remains, err := s.unowned(ctx, remains, hasClaim)
	failures = append(failures, err)
	for _, remain := range remains {
		if err := s.Cloud.Forget(ctx, remain.Ref); !providers.Refused(err, providers.Throttled) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}
