// Package kube holds what all of Nebula needs to talk to the API server.
package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// EventSource is the component that Nebula's Events name as their source.
const EventSource = "nebula"

// NewClient returns a client with no cache, for Kubernetes' kinds and Nebula's.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	scheme := runtime.NewScheme()
	if err := clientgoscheme.AddToScheme(scheme); err != nil {
		return nil, err
	}
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	return client.NewWithWatch(config, client.Options{Scheme: scheme})
}

// InstallID names the cluster by the one object that lasts as long as the cluster does.
func InstallID(ctx context.Context, cluster client.Reader) (string, error) {
	var system corev1.Namespace
	if err := cluster.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return "", fmt.Errorf("identify the cluster: %w", err)
	}
	return string(system.UID), nil
}
