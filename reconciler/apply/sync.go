// Package apply makes the cluster equal to what each GitSource holds.
package apply

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/manifests"
	"github.com/nebula-gitops/nebula/internal/outcome"
	"github.com/nebula-gitops/nebula/sources"
)

// ErrSuspended means that a source was left as it is.
var ErrSuspended = errors.New("it is suspended")

// Syncer is the sync pass. It is safe for concurrent use.
type Syncer struct {
	// Cluster must not cache.
	Cluster client.Client
	Sources *sources.Client

	mu sync.Mutex
	// last and applied go by the source's name.
	last, applied map[string]parsed
}

// parsed is a source's last revision, kept so that one which has not moved is not fetched again.
type parsed struct {
	// spec is the source's UID and generation.
	spec            string
	name, digest    string
	snapshot        sources.Snapshot
	refusal, behind error
}

// Sync fetches the source, applies the revision whole or not at all, and records
// the result in the source's status.
func (s *Syncer) Sync(ctx context.Context, source *v1alpha1.GitSource) error {
	if source.Spec.Suspend {
		return ErrSuspended
	}
	return outcome.Record(ctx, s.Cluster, source, &source.Status.ObservedGeneration, func() (string, error) {
		if requested, ok := meta.ReconcileAnnotationValue(source.Annotations); ok {
			source.Status.SetLastHandledReconcileRequest(requested)
		}
		revision, err := s.load(ctx, source)
		if err != nil {
			s.hold(ctx, source)
			return "", outcome.Failure{Reason: v1alpha1.FetchFailedReason, Err: err}
		}
		source.Status.LastAttemptedRevision = revision.name
		change := change{cluster: s.Cluster, source: source, revision: revision.name}
		if err = revision.refusal; err == nil {
			err = change.check(ctx, revision.snapshot)
		}
		if _, faulty := errors.AsType[sources.Faults](err); faulty {
			s.hold(ctx, source)
			reason := v1alpha1.InvalidRevisionReason
			if change.conflict {
				reason = v1alpha1.ConflictReason
			}
			return "", outcome.Failure{Reason: reason, Err: fmt.Errorf("refused %s: %w", revision.name, err)}
		} else if err == nil {
			err = change.commit(ctx)
		}
		if err != nil {
			return "", outcome.Failure{Reason: v1alpha1.ApplyFailedReason, Err: err}
		}
		source.Status.LastAppliedRevision, source.Status.OtherInputs = revision.name, revision.snapshot.OtherInputs
		s.remember(&s.applied, source.Name, revision)
		if revision.behind != nil {
			return "", outcome.Failure{Reason: v1alpha1.FetchFailedReason, Err: fmt.Errorf("applied %s, but %w", revision.name, revision.behind)}
		}
		return "applied " + revision.name, nil
	})
}

func (s *Syncer) load(ctx context.Context, source *v1alpha1.GitSource) (parsed, error) {
	s.mu.Lock()
	last := s.last[source.Name]
	s.mu.Unlock()
	if spec := fmt.Sprint(source.UID, "/", source.Generation); last.spec != spec {
		last = parsed{spec: spec}
	}
	revision, err := s.Sources.Fetch(ctx, source.Spec, last.digest)
	if last.behind = revision.Behind; err != nil || revision.Tree == nil {
		return last, err
	}
	last.name, last.digest = revision.Name, revision.Digest
	last.snapshot, last.refusal = manifests.Parse(sources.Folder{Tree: revision.Tree, Path: source.Spec.Path, AllowEmpty: source.Spec.AllowEmpty})
	s.remember(&s.last, source.Name, last)
	return last, nil
}

// hold puts back drift from the revision in force, as far as this process has it. It
// prunes nothing, and its own failure must not hide that of the pass.
func (s *Syncer) hold(ctx context.Context, source *v1alpha1.GitSource) {
	s.mu.Lock()
	applied, known := s.applied[source.Name]
	s.mu.Unlock()
	change := change{cluster: s.Cluster, source: source, revision: applied.name}
	if known && applied.name == source.Status.LastAppliedRevision && change.check(ctx, applied.snapshot) == nil {
		_ = change.write(ctx)
	}
}

func (s *Syncer) remember(in *map[string]parsed, source string, revision parsed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if *in == nil {
		*in = map[string]parsed{}
	}
	(*in)[source] = revision
}

func (s *Syncer) forget(source string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.last, source)
	delete(s.applied, source)
}
