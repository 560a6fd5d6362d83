package relay

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// These are the manager's names in the install.
const (
	managerAccount   = "nebula-manager"
	managerContainer = "manager"
)

// Template is what relays take over from the manager, so that they can run wherever it can. With no image, there are none.
type Template struct {
	Image       string
	PullPolicy  corev1.PullPolicy
	PullSecrets []corev1.LocalObjectReference
	Tolerations []corev1.Toleration
}

// ReadTemplate takes the manager's --image, and the name of its Pod. Either may be empty.
// The Pod has the image as it really runs, after whatever a kustomization or a webhook has made of it.
func ReadTemplate(ctx context.Context, cluster client.Reader, image, managerPod string) (Template, error) {
	if managerPod == "" {
		return templateOfAccount(ctx, cluster, image)
	}
	var pod corev1.Pod
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: managerPod}, &pod); err != nil {
		return Template{}, fmt.Errorf("read the manager's own Pod: %w", err)
	}

	template := Template{Image: image, PullSecrets: pod.Spec.ImagePullSecrets, Tolerations: pod.Spec.Tolerations}
	for _, container := range pod.Spec.Containers {
		if container.Name == managerContainer {
			template.Image = cmp.Or(image, container.Image)
			template.PullPolicy = container.ImagePullPolicy
		}
	}
	return template, nil
}

// templateOfAccount is for a manager that runs outside the cluster.
func templateOfAccount(ctx context.Context, cluster client.Reader, image string) (Template, error) {
	if image == "" {
		return Template{}, nil
	}
	var account corev1.ServiceAccount
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: managerAccount}, &account); err != nil {
		return Template{}, fmt.Errorf("read the manager's pull secrets: %w", err)
	}
	return Template{Image: image, PullSecrets: account.ImagePullSecrets}, nil
}
