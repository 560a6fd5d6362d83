package clusters

import (
	"context"
	"encoding/base64"
	"errors"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// managerUser is the user name of the manager's service account.
const managerUser = "system:serviceaccount:" + v1alpha1.Namespace + ":nebula-manager"

// InstallStandalone applies what a manager outside the cluster needs, except for the webhook, which
// PointWebhook applies. It returns a copy of the config that acts as the manager's service account.
func InstallStandalone(ctx context.Context, cluster client.Client, config *rest.Config) (*rest.Config, error) {
	_, installed, err := Installed(ctx, cluster)
	if err != nil {
		return nil, err
	}
	if installed {
		return nil, errors.New("this cluster has a manager of its own, the Deployment nebula-manager, which --standalone would replace")
	}
	if err := applyStandalone(ctx, cluster); err != nil {
		return nil, err
	}

	config = rest.CopyConfig(config)
	config.Impersonate = rest.ImpersonationConfig{UserName: managerUser}
	return config, awaitManagerRights(ctx, cluster)
}

// applyStandalone applies the namespace, the CRDs, the agents' keys, the StorageClass, the guard and the manager's RBAC.
// It does not use Render, because kustomize would hold tens of megabytes for as long as the manager runs.
func applyStandalone(ctx context.Context, cluster client.Client) error {
	applyFile := func(name string, data []byte) error {
		if name == "crds/Kustomization" {
			return nil
		}
		return Apply(ctx, cluster, data)
	}

	namespaceErr := forEachFile(files, "base/namespace.yaml", applyFile)
	crdErr := forEachFile(v1alpha1.CRDs(), ".", applyFile)
	keysErr := forEachFile(files, "base/agent-keys.yaml", applyFile)
	classErr := forEachFile(files, "base/storageclass.yaml", applyFile)
	guardErr := forEachFile(files, "base/guard.yaml", applyFile)
	rbacErr := forEachFile(files, "base/manager-rbac.yaml", applyFile)
	return errors.Join(namespaceErr, crdErr, keysErr, classErr, guardErr, rbacErr)
}

// awaitManagerRights waits until the API server has learnt of the manager's role bindings.
// It asks for a right that the last of them grants.
func awaitManagerRights(ctx context.Context, cluster client.Client) error {
	return poll(ctx, func(ctx context.Context) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: managerUser,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: "kube-node-lease",
				Verb:      "create",
				Group:     "coordination.k8s.io",
				Resource:  "leases",
			},
		}}
		err := cluster.Create(ctx, review)
		return review.Status.Allowed, err
	})
}

// PointWebhook applies the admission webhooks with a server outside the cluster, in place of their Service.
func PointWebhook(ctx context.Context, cluster client.Client, url string, ca []byte) error {
	// Reading an embedded file cannot fail.
	manifest, _ := files.ReadFile("base/webhook.yaml")
	objects, err := Objects(manifest)
	if err != nil {
		return err
	}

	for _, object := range objects {
		for _, webhook := range object.Object["webhooks"].([]any) {
			fields := webhook.(map[string]any)
			path, _, _ := unstructured.NestedString(fields, "clientConfig", "service", "path")
			fields["clientConfig"] = map[string]any{
				"url":      url + path,
				"caBundle": base64.StdEncoding.EncodeToString(ca),
			}
		}
	}
	return applyObjects(ctx, cluster, objects)
}
