package clusters

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const (
	fieldOwner = client.FieldOwner("nebula-install")
	// applyPolicyAnnotation is Flux's. Obeying it here too makes both ways of installing leave the same objects alone.
	applyPolicyAnnotation = "kustomize.toolkit.fluxcd.io/ssa"
)

// Objects splits YAML into its objects.
func Objects(manifests []byte) ([]*unstructured.Unstructured, error) {
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests))

	var objects []*unstructured.Unstructured
	for {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(object)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
}

// Apply applies manifests in their order, and waits until each CRD is served.
func Apply(ctx context.Context, cluster client.Client, manifests []byte) error {
	objects, err := Objects(manifests)
	if err != nil {
		return err
	}
	return applyObjects(ctx, cluster, objects)
}

func applyObjects(ctx context.Context, cluster client.Client, objects []*unstructured.Unstructured) error {
	for _, object := range objects {
		name := object.GetKind() + " " + object.GetName()
		if err := applyObject(ctx, cluster, object); err != nil {
			return fmt.Errorf("install %s: %w", name, err)
		}
	}
	return nil
}

func applyObject(ctx context.Context, cluster client.Client, object *unstructured.Unstructured) error {
	createOnly := object.GetAnnotations()[applyPolicyAnnotation] == "IfNotPresent"
	if createOnly && exists(ctx, cluster, object) {
		return nil
	}

	configuration := client.ApplyConfigurationFromUnstructured(object)
	if err := cluster.Apply(ctx, configuration, fieldOwner, client.ForceOwnership); err != nil {
		return err
	}
	if object.GetKind() != "CustomResourceDefinition" {
		return nil
	}
	return poll(ctx, func(ctx context.Context) (bool, error) {
		return isServed(ctx, cluster, object)
	})
}

// exists is false too if the object cannot be read.
func exists(ctx context.Context, cluster client.Reader, object *unstructured.Unstructured) bool {
	return cluster.Get(ctx, client.ObjectKeyFromObject(object), object.DeepCopy()) == nil
}

// isServed reports whether a client can use the kind that a CRD defines.
func isServed(ctx context.Context, cluster client.Client, object *unstructured.Unstructured) (bool, error) {
	if err := cluster.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
		return false, err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
		return false, err
	}
	established := slices.ContainsFunc(crd.Status.Conditions, func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
		return c.Type == apiextensionsv1.Established && c.Status == apiextensionsv1.ConditionTrue
	})

	// Discovery lists a kind a moment after its CRD is established.
	kind := v1alpha1.GroupVersion().WithKind(crd.Spec.Names.Kind)
	_, mappingErr := cluster.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	return established && mappingErr == nil, nil
}

// poll waits up to a minute for the API server to catch up with a write.
func poll(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, done)
}
