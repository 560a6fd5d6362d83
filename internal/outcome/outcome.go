// Package outcome stores the result of a reconcile pass in an object's status, as
// the Ready, Reconciling and Stalled conditions that Flux and kstatus define.
package outcome

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/fluxcd/pkg/runtime/patch"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxMessageBytes keeps a long list of faults from failing the write.
const maxMessageBytes = 4000

// Failure is an error together with the reason that the Ready condition gives for it.
type Failure struct {
	Reason string
	// Stalled means that only an edit of the spec can help.
	Stalled bool
	Err     error
}

func (f Failure) Error() string { return f.Err.Error() }
func (f Failure) Unwrap() error { return f.Err }

// Record runs a pass, which may change the object's status and nothing else of it. It
// stores that status in one write, with the conditions that follow from the result of
// the pass, and writes nothing if the status is as it was. It returns the pass's error,
// joined with the write's.
//
// observedGeneration points at the object's status.observedGeneration.
func Record(
	ctx context.Context,
	cluster client.Client,
	object conditions.Setter,
	observedGeneration *int64,
	pass func() (message string, err error),
) error {
	before := object.DeepCopyObject().(client.Object)

	message, err := pass()
	if err == nil {
		markReady(object, message)
	} else {
		markFailed(object, err)
	}
	// A pass that will be tried again has not finished with this generation.
	if !conditions.IsReconciling(object) {
		*observedGeneration = object.GetGeneration()
	}

	patchErr := PatchStatus(ctx, cluster, before, object)
	return errors.Join(err, patchErr)
}

func markReady(object conditions.Setter, message string) {
	conditions.MarkTrue(object, meta.ReadyCondition, meta.SucceededReason, "%s", message)
	conditions.Delete(object, meta.ReconcilingCondition)
	conditions.Delete(object, meta.StalledCondition)
}

func markFailed(object conditions.Setter, err error) {
	failure, _ := errors.AsType[Failure](err)
	reason := cmp.Or(failure.Reason, meta.FailedReason)
	message := messageOf(err)

	conditions.MarkFalse(object, meta.ReadyCondition, reason, "%s", message)
	if failure.Stalled {
		conditions.MarkStalled(object, reason, "%s", message)
		return
	}
	conditions.MarkReconciling(object, meta.ProgressingWithRetryReason, "the last pass failed, and will be tried again")
}

// messageOf returns the error's text as one line of bounded length.
func messageOf(err error) string {
	message := strings.ReplaceAll(err.Error(), "\n", "; ")
	if len(message) <= maxMessageBytes {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessageBytes], "") + "…"
}

// PatchStatus writes what differs between two versions of an object's status.
//
// The patch helper gets them in unstructured form, because it then makes a single write.
// For a typed object it writes the conditions ahead of the other fields, and stamps them
// with the generation that the API server has by then. Someone who waits for Ready could
// then read the previous revision, or take a spec that no pass has seen for applied.
func PatchStatus(ctx context.Context, cluster client.Client, before, after client.Object) error {
	original, err := toUnstructured(cluster, before)
	if err != nil {
		return err
	}
	modified, err := toUnstructured(cluster, after)
	if err != nil {
		return err
	}

	helper, err := patch.NewHelper(original, cluster)
	if err != nil {
		return err
	}
	err = helper.Patch(ctx, modified)
	// The helper's aggregate would hide the API server's error from errors.As.
	return utilerrors.Reduce(err)
}

// toUnstructured converts an object and fills in its kind, which a typed client leaves empty.
func toUnstructured(cluster client.Client, object client.Object) (*unstructured.Unstructured, error) {
	kind, err := cluster.GroupVersionKindFor(object)
	if err != nil {
		return nil, err
	}
	converted, err := patch.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	converted.SetGroupVersionKind(kind)
	return converted, nil
}
