package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/providers/local"
)

// installFlags are the flags of `nebula install`.
type installFlags struct {
	cluster clusterFlags
	options clusters.Options
	export  bool
}

func installCommand(cluster clusterFlags) *cobra.Command {
	f := &installFlags{cluster: cluster}
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade Nebula in the cluster",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}

	manifestFlags(cmd, &f.options)
	flags := cmd.Flags()
	flags.StringSliceVar(&f.options.Providers, "providers", nil, "the manager's providers (default modal)")
	flags.StringSliceVar(&f.options.CostLabels, "cost-labels", nil, "the manager's cost labels (default team)")
	flags.BoolVar(&f.export, "export", false, "print the manifests, and change nothing")
	return cmd
}

// manifestFlags adds the flags that `install` and `init` share.
func manifestFlags(cmd *cobra.Command, options *clusters.Options) {
	flags := cmd.Flags()
	flags.StringVar(&options.Image, "image", releasedImage(), "the image to run, with its tag")
	flags.StringSliceVar(&options.Components, "components", nil, "optional parts: "+strings.Join(clusters.Components(), ", "))
}

func (f *installFlags) run(cmd *cobra.Command) error {
	providersErr := checkInstallProviders(f.options.Providers)
	labelsErr := accrual.CheckCostLabels(f.options.CostLabels)
	if err := errors.Join(providersErr, labelsErr); err != nil {
		return err
	}

	if !f.export {
		return f.install(cmd)
	}
	manifests, err := clusters.Render(f.options)
	if err != nil {
		return err
	}
	_, err = cmd.OutOrStdout().Write(manifests)
	return err
}

// checkInstallProviders accepts nil, which means that --providers was not given.
func checkInstallProviders(names []string) error {
	givenEmpty := names != nil && len(names) == 0
	if givenEmpty || slices.Contains(names, local.Name) {
		return errors.New("--providers: name at least one, and not local, which needs `run --standalone`")
	}
	_, err := newProviders(names, localHost{dataDir: "."}, nil)
	return err
}

func (f *installFlags) install(cmd *cobra.Command) error {
	ctx := cmd.Context()
	cluster, _, err := f.cluster.connect()
	if err != nil {
		return err
	}
	installed, isUpgrade, err := clusters.Installed(ctx, cluster)
	if err != nil {
		return err
	}

	options := f.options
	if isUpgrade {
		options = upgradeOptions(options, installed, cmd.Flags().Changed("image"))
		if err := checkRemovedProviders(ctx, cluster, installed.Providers, options.Providers); err != nil {
			return err
		}
	}

	manifests, err := clusters.Render(options)
	if err != nil {
		return err
	}
	if err := clusters.Apply(ctx, cluster, manifests); err != nil {
		return err
	}

	warnIfNoImage(cmd, options)
	fmt.Fprintf(cmd.OutOrStdout(), "Installed %s. `nebula doctor` says what is still missing.\n", imageName(options))
	return nil
}

// upgradeOptions keeps each installed setting that no flag names. The exception is a
// released image, which moves to this program's version if that is a release too.
func upgradeOptions(options, installed clusters.Options, imageGiven bool) clusters.Options {
	followsRelease := options.Image != "" && strings.HasPrefix(installed.Image, clusters.Image+":")
	if !imageGiven && !followsRelease {
		options.Image = installed.Image
	}
	if options.Providers == nil {
		options.Providers = installed.Providers
	}
	if options.CostLabels == nil {
		options.CostLabels = installed.CostLabels
	}
	if options.Components == nil {
		options.Components = installed.Components
	}
	return options
}

// checkRemovedProviders refuses to remove a provider that has NodeClaims, because their instances would leak.
func checkRemovedProviders(ctx context.Context, cluster client.Reader, before, after []string) error {
	var claims v1alpha1.NodeClaimList
	if err := cluster.List(ctx, &claims); err != nil {
		return err
	}

	for _, claim := range claims.Items {
		provider := claim.Spec.Provider
		if slices.Contains(before, provider) && !slices.Contains(after, provider) {
			return fmt.Errorf("--providers leaves out %s, which has NodeClaims: nothing could end their instances", provider)
		}
	}
	return nil
}

func warnIfNoImage(cmd *cobra.Command, options clusters.Options) {
	if options.Image == "" {
		cmd.PrintErrln("warning: this nebula is no release, so it has no published image: name yours with --image")
	}
}

// imageName returns the image that the manifests run.
func imageName(options clusters.Options) string {
	return cmp.Or(options.Image, clusters.Image+":latest")
}
