package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/internal/kube"
)

// clusterFlags find the cluster as kubectl does.
type clusterFlags struct{ clientcmd.ClientConfig }

func newClusterFlags(root *cobra.Command) clusterFlags {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	root.PersistentFlags().StringVar(&rules.ExplicitPath, "kubeconfig", "", "the kubeconfig file (default $KUBECONFIG, or ~/.kube/config)")
	root.PersistentFlags().StringVar(&overrides.CurrentContext, "context", "", "the kubeconfig context")
	return clusterFlags{clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)}
}

func (f clusterFlags) connect() (client.Client, *rest.Config, error) {
	config, err := f.ClientConfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, nil, errors.New("no cluster is configured: pass --kubeconfig, or set KUBECONFIG")
	} else if err != nil {
		return nil, nil, err
	}
	// The API server has its own flow control.
	config.QPS = -1
	cluster, err := kube.NewClient(config)
	return cluster, config, err
}

func withHint(err error) error {
	if apimeta.IsNoMatchError(err) {
		return fmt.Errorf("%w: Nebula is not installed in this cluster; `nebula install` does that", err)
	}
	return err
}

// forEach runs a pass on the named objects of a kind, or on all of them. One that
// fails does not stop the others.
func forEach[T client.Object](ctx context.Context, cluster client.Reader, list client.ObjectList, kind string, names []string, pass func(T) error) error {
	if err := cluster.List(ctx, list); err != nil {
		return err
	}
	items, err := apimeta.ExtractList(list)
	if err != nil {
		return err
	}
	if len(items) == 0 {
		return fmt.Errorf("the cluster has no %s", kind)
	}
	var faults []error
	var found []string
	for _, item := range items {
		if object := item.(T); len(names) == 0 || slices.Contains(names, object.GetName()) {
			found = append(found, object.GetName())
			if err := pass(object); err != nil {
				faults = append(faults, fmt.Errorf("%s %s: %w", kind, object.GetName(), err))
			}
		}
	}
	for _, name := range names {
		if !slices.Contains(found, name) {
			faults = append(faults, fmt.Errorf("there is no %s %q", kind, name))
		}
	}
	return errors.Join(faults...)
}
