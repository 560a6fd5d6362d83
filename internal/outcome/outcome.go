// Package outcome writes the result of a pass as Flux's conditions.
package outcome

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxMessage keeps a long list of faults from failing the write.
const maxMessage = 4000

// Failure is an error with the reason for its condition.
type Failure struct {
	Reason string
	// Stalled means that only an edit of the spec can help.
	Stalled bool
	Err     error
}

func (f Failure) Error() string { return f.Err.Error() }
func (f Failure) Unwrap() error { return f.Err }

// Record runs a pass, which may change the object's status, and stores that in one
// write with the conditions that follow from its result. Observed points at the
// object's status.observedGeneration. It returns the pass's error.
func Record(ctx context.Context, cluster client.Client, object conditions.Setter, observed *int64, pass func() (message string, err error)) error {
	before := object.DeepCopyObject().(client.Object)
	message, err := pass()
	failure, _ := errors.AsType[Failure](err)
	reason := cmp.Or(failure.Reason, meta.FailedReason)
	if err != nil {
		message = strings.ReplaceAll(err.Error(), "\n", "; ")
		if len(message) > maxMessage {
			message = strings.ToValidUTF8(message[:maxMessage], "") + "…"
		}
		conditions.MarkFalse(object, meta.ReadyCondition, reason, "%s", message)
	}
	switch {
	case err == nil:
		*observed = object.GetGeneration()
		conditions.MarkTrue(object, meta.ReadyCondition, meta.SucceededReason, "%s", message)
		conditions.Delete(object, meta.ReconcilingCondition)
		conditions.Delete(object, meta.StalledCondition)
	case failure.Stalled:
		*observed = object.GetGeneration()
		conditions.MarkStalled(object, reason, "%s", message)
	default:
		conditions.MarkReconciling(object, meta.ProgressingWithRetryReason, "the last pass failed, and will be tried again")
	}
	if equality.Semantic.DeepEqual(before, object) {
		return err
	}
	return errors.Join(err, cluster.Status().Patch(ctx, object, client.MergeFrom(before)))
}
