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

// clusterFlags are --kubeconfig and --context, which find the cluster as kubectl does.
type clusterFlags struct {
	kubeconfig clientcmd.ClientConfig
	// arguments returns the flags that would choose the same cluster.
	arguments func() []string
}

func newClusterFlags(root *cobra.Command) clusterFlags {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	overrides := &clientcmd.ConfigOverrides{}

	flags := root.PersistentFlags()
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "the kubeconfig file (default $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&overrides.CurrentContext, "context", "", "the kubeconfig context")
	return clusterFlags{
		kubeconfig: clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides),
		arguments: func() []string {
			return []string{"--kubeconfig=" + rules.ExplicitPath, "--context=" + overrides.CurrentContext}
		},
	}
}

// connect returns a client with no cache, and the configuration that it was made from.
func (f clusterFlags) connect() (client.Client, *rest.Config, error) {
	config, err := f.config()
	if err != nil {
		return nil, nil, err
	}
	cluster, err := kube.NewClient(config)
	return cluster, config, err
}

func (f clusterFlags) config() (*rest.Config, error) {
	config, err := f.kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: pass --kubeconfig, or set KUBECONFIG")
	}
	if err != nil {
		return nil, err
	}

	// The client needs no rate limit, because the API server has its own flow control.
	config.QPS = -1
	return config, nil
}

// withInstallHint explains the error that a cluster without Nebula's CRDs gives.
func withInstallHint(err error) error {
	if apimeta.IsNoMatchError(err) {
		return fmt.Errorf("%w: Nebula is not installed in this cluster; `nebula install` does that", err)
	}
	return err
}

// forEach calls visit with the named objects of a kind, or with all of them if there are no names.
// An object that fails does not stop the others.
func forEach[T client.Object](
	ctx context.Context, cluster client.Reader, list client.ObjectList, kind string, names []string, visit func(T) error,
) error {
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

	var errs []error
	var found []string
	for _, item := range items {
		object := item.(T)
		if len(names) > 0 && !slices.Contains(names, object.GetName()) {
			continue
		}
		found = append(found, object.GetName())
		if err := visit(object); err != nil {
			errs = append(errs, fmt.Errorf("%s %s: %w", kind, object.GetName(), err))
		}
	}

	for _, name := range names {
		if !slices.Contains(found, name) {
			errs = append(errs, fmt.Errorf("there is no %s %q", kind, name))
		}
	}
	return errors.Join(errs...)
}
