package clusters

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Remove deletes all that any install has outside its namespace. The guard goes before the CRDs. It can be repeated.
func Remove(ctx context.Context, cluster client.Client) error {
	// The components add some objects, and take others away.
	base, baseErr := Render(Options{})
	full, fullErr := Render(Options{Components: Components()})
	forFlux, fluxErr := files.ReadFile("production/install/artifacts.yaml")
	if err := errors.Join(baseErr, fullErr, fluxErr); err != nil {
		return err
	}
	objects, err := Objects(bytes.Join([][]byte{forFlux, full, base}, []byte("---\n")))
	if err != nil {
		return err
	}

	deleted := sets.New[string]()
	for _, object := range slices.Backward(objects) {
		key := object.GetKind() + " " + client.ObjectKeyFromObject(object).String()
		if object.GetNamespace() == v1alpha1.Namespace || object.GetKind() == "Namespace" || deleted.Has(key) {
			continue
		}
		deleted.Insert(key)
		if err := DeleteGuarded(ctx, cluster, object); err != nil {
			return fmt.Errorf("delete %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// DeleteGuarded deletes an object if it exists. The API server goes on refusing that for a moment after the guard has gone.
func DeleteGuarded(ctx context.Context, cluster client.Writer, object client.Object) error {
	var err error
	// The last refusal says more than the end of the wait.
	_ = poll(ctx, func(ctx context.Context) (bool, error) {
		err = cluster.Delete(ctx, object)
		return !apierrors.IsForbidden(err), nil
	})
	if apimeta.IsNoMatchError(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
