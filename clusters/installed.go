package clusters

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Installed reads the options back from the cluster's Deployments, and reports whether it has the manager's.
// Of the components it finds only cert-manager, as no other changes a Deployment.
func Installed(ctx context.Context, cluster client.Reader) (Options, bool, error) {
	manager, err := containerOf(ctx, cluster, ManagerDeployment)
	if err != nil {
		return Options{}, false, client.IgnoreNotFound(err)
	}

	options := Options{Image: manager.Image}
	for _, variable := range manager.Env {
		switch variable.Name {
		case "NEBULA_PROVIDERS":
			options.Providers = splitList(variable.Value)
		case "NEBULA_COST_LABELS":
			options.CostLabels = splitList(variable.Value)
		}
	}

	admission, err := containerOf(ctx, cluster, admissionDeployment)
	if err != nil {
		return options, true, client.IgnoreNotFound(err)
	}
	if slices.Contains(admission.Args, "--external-certificate") {
		options.Components = []string{"cert-manager"}
	}
	return options, true, nil
}

// ManagerVariable returns the value that the manager's Deployment gives an environment variable. It is empty if that cannot be told.
func ManagerVariable(ctx context.Context, cluster client.Reader, name string) string {
	manager, _ := containerOf(ctx, cluster, ManagerDeployment)
	at := slices.IndexFunc(manager.Env, func(variable corev1.EnvVar) bool { return variable.Name == name })
	if at < 0 {
		return ""
	}
	return manager.Env[at].Value
}

func containerOf(ctx context.Context, cluster client.Reader, name string) (corev1.Container, error) {
	var deployment appsv1.Deployment
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: name}, &deployment); err != nil {
		return corev1.Container{}, err
	}
	return deployment.Spec.Template.Spec.Containers[0], nil
}

// splitList never returns nil, so an upgrade keeps an empty list and does not put the default back.
func splitList(value string) []string {
	return strings.Fields(strings.ReplaceAll(value, ",", " "))
}
