// Package apply makes the cluster equal to what each GitSource holds. It fetches the
// source's revision, tries every write as a dry run, applies the revision whole or not
// at all, and prunes what Git no longer has.
package apply

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/internal/manifests"
	"github.com/nebula-gitops/nebula/internal/outcome"
	"github.com/nebula-gitops/nebula/sources"
)

// ErrSuspended means that a source was left as it is, because spec.suspend is set.
var ErrSuspended = errors.New("it is suspended")

// Syncer runs the sync pass, for the controller and for the sync command. It is safe for concurrent use.
type Syncer struct {
	// Cluster must not cache.
	Cluster client.Client
	Sources *sources.Client

	// fetched spares a download and a parse while a source's ref has not moved.
	fetched revisionCache
}

// Sync fetches the source, applies the revision whole or not at all, and records
// the result in the source's status.
func (s *Syncer) Sync(ctx context.Context, source *v1alpha1.GitSource) error {
	if source.Spec.Suspend {
		return ErrSuspended
	}
	return outcome.Record(ctx, s.Cluster, source, &source.Status.ObservedGeneration, func() (string, error) {
		return s.sync(ctx, source)
	})
}

// sync updates the source's status in memory, and returns the message for its Ready condition.
func (s *Syncer) sync(ctx context.Context, source *v1alpha1.GitSource) (string, error) {
	if requested, ok := meta.ReconcileAnnotationValue(source.Annotations); ok {
		source.Status.SetLastHandledReconcileRequest(requested)
	}

	revision, err := s.fetch(ctx, source)
	if err != nil {
		s.correctDrift(ctx, source)
		return "", outcome.Failure{Reason: v1alpha1.FetchFailedReason, Err: err}
	}
	source.Status.LastAttemptedRevision = revision.name

	if err := s.apply(ctx, source, revision); err != nil {
		return "", err
	}
	kept, err := storeLastGood(ctx, s.Cluster, source, revision.snapshot)
	if err != nil {
		return "", outcome.Failure{Reason: v1alpha1.ApplyFailedReason, Err: err}
	}
	source.Status.LastAppliedRevision = revision.name
	source.Status.OtherInputs = revision.snapshot.OtherInputs

	message := "applied " + revision.name
	if !kept {
		message += ", which is too large to keep: edits by hand stay while Git is down"
	}
	if revision.behind != nil {
		err := fmt.Errorf("%s, but %w", message, revision.behind)
		return "", outcome.Failure{Reason: v1alpha1.FetchFailedReason, Err: err}
	}
	if err := forge.ConflictOf(source); err != nil {
		return "", outcome.Failure{Reason: v1alpha1.ConflictReason, Err: fmt.Errorf("%s, but %w", message, err)}
	}
	return message, nil
}

// fetch returns the source's current revision. It downloads and parses it only if the
// revision or the source's spec has changed since the last call.
func (s *Syncer) fetch(ctx context.Context, source *v1alpha1.GitSource) (parsedRevision, error) {
	revision := s.fetched.get(source.Name)
	if revision.sourceUID != source.UID || revision.sourceGeneration != source.Generation {
		revision = parsedRevision{sourceUID: source.UID, sourceGeneration: source.Generation}
	}

	latest, err := s.Sources.Fetch(ctx, source.Spec, revision.digest, func(folder sources.Folder) {
		revision.snapshot, revision.parseErr = manifests.Parse(folder)
	})
	if _, tooLarge := errors.AsType[sources.Faults](err); tooLarge {
		// It is refused like any other, and so is not downloaded again and again.
		revision.parseErr = err
		err = nil
	}
	if err != nil {
		return parsedRevision{}, err
	}

	revision.behind = latest.Behind
	revision.name = latest.Name
	revision.digest = latest.Digest
	s.fetched.set(source.Name, revision)
	return revision, nil
}

// apply writes the revision to the cluster, unless any part of it is at fault. It returns an outcome.Failure.
func (s *Syncer) apply(ctx context.Context, source *v1alpha1.GitSource, revision parsedRevision) error {
	changes := newChangeSet(s.Cluster, source, revision)
	err := changes.prepare(ctx)
	if _, faulty := errors.AsType[sources.Faults](err); faulty {
		s.correctDrift(ctx, source)
		reason := v1alpha1.InvalidRevisionReason
		if changes.hasConflict {
			reason = v1alpha1.ConflictReason
		}
		return outcome.Failure{Reason: reason, Err: fmt.Errorf("refused %s: %w", revision.name, err)}
	}
	if err != nil {
		return outcome.Failure{Reason: v1alpha1.ApplyFailedReason, Err: err}
	}

	if err := changes.commit(ctx); err != nil {
		return outcome.Failure{Reason: v1alpha1.ApplyFailedReason, Err: err}
	}
	return nil
}

// correctDrift applies the last good revision again. It prunes nothing.
// It drops its own errors, which would hide why the pass failed.
func (s *Syncer) correctDrift(ctx context.Context, source *v1alpha1.GitSource) {
	snapshot, found, _ := readLastGood(ctx, s.Cluster, source)
	if !found {
		return
	}

	changes := newChangeSet(s.Cluster, source, parsedRevision{name: source.Status.LastAppliedRevision, snapshot: snapshot})
	if err := changes.prepare(ctx); err != nil {
		return
	}
	_ = changes.applyWrites(ctx)
}

// forget drops the cached revision of a source that was deleted.
func (s *Syncer) forget(sourceName string) {
	s.fetched.delete(sourceName)
}
