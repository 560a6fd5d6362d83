package clusters

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const managerAccount = "system:serviceaccount:" + v1alpha1.Namespace + ":nebula-manager"

// Objects splits YAML into its objects.
func Objects(manifests []byte) (objects []*unstructured.Unstructured, _ error) {
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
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
	return apply(ctx, cluster, objects...)
}

// Installed returns the options that the cluster's Deployments have, if it has them.
// Of the components, only cert-manager changes those.
func Installed(ctx context.Context, cluster client.Reader) (options Options, found bool, _ error) {
	var manager, admission appsv1.Deployment
	err := cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: "nebula-manager"}, &manager)
	if err != nil {
		return options, false, client.IgnoreNotFound(err)
	}
	container := manager.Spec.Template.Spec.Containers[0]
	options.Image = container.Image
	for _, v := range container.Env {
		if list := map[string]*[]string{"NEBULA_PROVIDERS": &options.Providers, "NEBULA_COST_LABELS": &options.CostLabels}[v.Name]; list != nil {
			*list = strings.Fields(strings.ReplaceAll(v.Value, ",", " "))
		}
	}
	err = cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: "nebula-admission"}, &admission)
	if err == nil && slices.Contains(admission.Spec.Template.Spec.Containers[0].Args, "--external-certificate") {
		options.Components = []string{"cert-manager"}
	}
	return options, true, client.IgnoreNotFound(err)
}

// InstallStandalone applies what a manager outside the cluster needs, but for the
// webhook. It returns the config with which that acts as its own service account.
func InstallStandalone(ctx context.Context, cluster client.Client, config *rest.Config) (*rest.Config, error) {
	if _, installed, err := Installed(ctx, cluster); err != nil {
		return nil, err
	} else if installed {
		return nil, errors.New("this cluster has a manager of its own, the Deployment nebula-manager, which --standalone would replace")
	}
	install := func(name string, data []byte) error {
		if name == "crds/Kustomization" {
			return nil
		}
		return Apply(ctx, cluster, data)
	}
	// Not through kustomize, which would cost the manager tens of megabytes for good.
	if err := errors.Join(each(files, "base/namespace.yaml", install), each(v1alpha1.CRDs(), ".", install), each(files, "base/manager-rbac.yaml", install)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.Impersonate = rest.ImpersonationConfig{UserName: managerAccount}
	// The API server takes a moment to learn of a binding, and this needs the last one.
	return config, poll(ctx, func(ctx context.Context) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: managerAccount, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: "kube-node-lease", Verb: "create", Group: "coordination.k8s.io", Resource: "leases"},
		}}
		err := cluster.Create(ctx, review)
		return review.Status.Allowed, err
	})
}

// PointWebhook applies the webhook, with an address outside the cluster.
func PointWebhook(ctx context.Context, cluster client.Client, url string, ca []byte) error {
	data, _ := fs.ReadFile(files, "base/webhook.yaml")
	objects, err := Objects(data)
	if err != nil {
		return err
	}
	for _, webhook := range objects[0].Object["webhooks"].([]any) {
		webhook.(map[string]any)["clientConfig"] = map[string]any{"url": url, "caBundle": base64.StdEncoding.EncodeToString(ca)}
	}
	return apply(ctx, cluster, objects...)
}

func apply(ctx context.Context, cluster client.Client, objects ...*unstructured.Unstructured) error {
	for _, object := range objects {
		name := object.GetKind() + " " + object.GetName()
		if object.GetAnnotations()["kustomize.toolkit.fluxcd.io/ssa"] == "IfNotPresent" && cluster.Get(ctx, client.ObjectKeyFromObject(object), object.DeepCopy()) == nil {
			continue
		}
		err := cluster.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("nebula-install"), client.ForceOwnership)
		if err == nil && object.GetKind() == "CustomResourceDefinition" {
			err = poll(ctx, func(ctx context.Context) (bool, error) { return served(ctx, cluster, object) })
		}
		if err != nil {
			return fmt.Errorf("install %s: %w", name, err)
		}
	}
	return nil
}

func poll(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, done)
}

func served(ctx context.Context, cluster client.Client, object *unstructured.Unstructured) (bool, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := cluster.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
		return false, err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
		return false, err
	}
	established := slices.ContainsFunc(crd.Status.Conditions, func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
		return c.Type == apiextensionsv1.Established && c.Status == apiextensionsv1.ConditionTrue
	})
	// Discovery follows a moment later.
	_, unknown := cluster.RESTMapper().RESTMapping(v1alpha1.GroupVersion().WithKind(crd.Spec.Names.Kind).GroupKind(), v1alpha1.GroupVersion().Version)
	return established && unknown == nil, nil
}
