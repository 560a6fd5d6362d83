package apply

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/outcome"
	"github.com/nebula-gitops/nebula/sources"
)

// maxConcurrentWrites is how many objects are sent to the API server at once.
const maxConcurrentWrites = 8

// changeSet is what it takes to bring the cluster to one revision of a source.
// Its prepare method works that out, and commit carries it out.
type changeSet struct {
	cluster  client.Client
	source   *v1alpha1.GitSource
	revision parsedRevision

	// live has the objects in the cluster, by sources.Object.ID.
	live map[string]*unstructured.Unstructured
	// desired has the IDs of the objects in the revision.
	desired sets.Set[string]
	// writes has the desired objects that differ from the live ones.
	writes []write
	// hasConflict means that a desired object belongs to someone else.
	hasConflict bool
}

func newChangeSet(cluster client.Client, source *v1alpha1.GitSource, revision parsedRevision) *changeSet {
	return &changeSet{
		cluster:  cluster,
		source:   source,
		revision: revision,
		live:     map[string]*unstructured.Unstructured{},
		desired:  sets.New[string](),
	}
}

// prepare finds the writes that are needed, and tries each as a dry run. It changes
// nothing in the cluster. The error is a sources.Faults if the revision is to blame.
func (c *changeSet) prepare(ctx context.Context) error {
	if c.revision.parseErr != nil {
		return c.revision.parseErr
	}

	if err := c.listLiveObjects(ctx); err != nil {
		return err
	}
	var gitSources v1alpha1.GitSourceList
	if err := c.cluster.List(ctx, &gitSources); err != nil {
		return err
	}

	faults := c.diff(gitSources.Items)
	rejections, err := c.dryRun(ctx)
	if err != nil {
		return err
	}
	faults = append(faults, rejections...)
	return faults.Err()
}

// listLiveObjects reads every object of the kinds that a source can hold.
func (c *changeSet) listLiveObjects(ctx context.Context) error {
	kinds := []schema.GroupVersionKind{
		v1alpha1.GroupVersion().WithKind("BudgetList"),
		v1alpha1.GroupVersion().WithKind("CostReportList"),
		v1alpha1.GroupVersion().WithKind("NodePoolList"),
		corev1.SchemeGroupVersion.WithKind("ConfigMapList"),
	}
	for _, kind := range kinds {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind)
		if err := c.cluster.List(ctx, &list, client.InNamespace(v1alpha1.Namespace)); err != nil {
			return err
		}
		for _, item := range list.Items {
			id := sources.Object{Unstructured: &item}.ID()
			c.live[id] = &item
		}
	}
	return nil
}

// diff compares the revision with the live objects. It returns a fault for each object
// that belongs to someone else. An object that belongs to nobody is adopted.
func (c *changeSet) diff(gitSources []v1alpha1.GitSource) sources.Faults {
	snapshot := c.revision.snapshot
	objects := slices.Concat(catalogObjects(c.source.Name, snapshot), snapshot.Objects)

	var conflicts sources.Faults
	for _, object := range objects {
		c.desired.Insert(object.ID())
		live := c.live[object.ID()]
		if isLeftAlone(object, live) {
			continue
		}

		if owner := otherOwner(live, c.source.Name, gitSources); owner != "" {
			conflicts = append(conflicts, object.Fault("metadata.name", "it belongs to "+owner))
			c.hasConflict = true
			continue
		}
		if w := newWrite(object, live, c.source.Name, c.revision.name); w.needed() {
			c.writes = append(c.writes, w)
		}
	}
	return conflicts
}

// isLeftAlone reports whether one of Flux's directives keeps an object from being written. The live object may be nil.
func isLeftAlone(desired sources.Object, live *unstructured.Unstructured) bool {
	exists := live != nil
	return sources.IsNotApplied(desired, exists) || (exists && sources.IsUnmanaged(live))
}

// dryRun returns a fault for each write that the API server would reject.
func (c *changeSet) dryRun(ctx context.Context) (sources.Faults, error) {
	results := sendAll(c.writes, func(w write) error { return w.dryRun(ctx, c.cluster) })

	var rejections sources.Faults
	for i, err := range results {
		if err == nil {
			continue
		}
		if !isRejection(err) {
			return nil, fmt.Errorf("try %s: %w", c.writes[i].desired.ID(), err)
		}
		rejections = append(rejections, c.writes[i].desired.Fault("", err.Error()))
	}
	return rejections, nil
}

// isRejection reports whether the API server refused the object, as opposed to failing itself.
func isRejection(err error) bool {
	return apierrors.IsInvalid(err) ||
		apierrors.IsBadRequest(err) ||
		apierrors.IsForbidden(err) ||
		apierrors.IsRequestEntityTooLargeError(err)
}

// commit makes the prepared writes. It prunes only after all of them have succeeded.
func (c *changeSet) commit(ctx context.Context) error {
	if err := c.extendInventory(ctx); err != nil {
		return fmt.Errorf("record the inventory: %w", err)
	}
	if err := c.applyWrites(ctx); err != nil {
		return err
	}
	return c.prune(ctx)
}

// extendInventory stores the desired objects in the source's inventory before they
// are written, so that a crash leaves none of them untracked.
func (c *changeSet) extendInventory(ctx context.Context) error {
	inventory := sets.List(c.desired.Union(sets.New(c.source.Status.Inventory...)))
	if len(inventory) == len(c.source.Status.Inventory) {
		return nil
	}

	extended := c.source.DeepCopy()
	extended.Status.Inventory = inventory
	err := outcome.PatchStatus(ctx, c.cluster, c.source, extended)
	c.source.Status.Inventory = inventory
	return err
}

// applyWrites sends the catalog's ConfigMap first, so that a new pool never launches at an old price.
func (c *changeSet) applyWrites(ctx context.Context) error {
	writes := c.writes
	if len(writes) > 0 && writes[0].desired.GetKind() == "ConfigMap" {
		if err := c.applyBatch(ctx, writes[:1]); err != nil {
			return err
		}
		writes = writes[1:]
	}
	return c.applyBatch(ctx, writes)
}

// applyBatch sends all the writes, and returns the error of the first that failed.
func (c *changeSet) applyBatch(ctx context.Context, writes []write) error {
	results := sendAll(writes, func(w write) error { return w.apply(ctx, c.cluster) })
	for i, err := range results {
		if err != nil {
			return fmt.Errorf("apply %s: %w", writes[i].desired.ID(), err)
		}
	}
	return nil
}

// sendAll calls send for several writes at once, and returns the results in the order of the writes.
func sendAll(writes []write, send func(write) error) []error {
	results := make([]error, len(writes))
	var group errgroup.Group
	group.SetLimit(maxConcurrentWrites)
	for i, w := range writes {
		group.Go(func() error {
			results[i] = send(w)
			return nil
		})
	}
	_ = group.Wait()
	return results
}
