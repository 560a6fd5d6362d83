package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler"
)

// instancesFlags are the flags of `nebula instances`.
type instancesFlags struct {
	cluster   clusterFlags
	providers []string
	dataDir   string
	all       bool
	output    *outputFormat
}

func instancesCommand(cluster clusterFlags) *cobra.Command {
	f := &instancesFlags{cluster: cluster}
	cmd := &cobra.Command{
		Use:   "instances",
		Short: "List what the providers are running, and who owns it",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}

	providersFlag(cmd, &f.providers)
	flags := cmd.Flags()
	flags.StringVar(&f.dataDir, "data-dir", "", "the manager's folder, for the local provider")
	flags.BoolVar(&f.all, "all", false, "show the instances of every install, and ask no cluster")
	f.output = outputFlag(cmd)
	return cmd
}

func (f *instancesFlags) run(cmd *cobra.Command) error {
	var cluster client.Reader
	if !f.all {
		connected, _, err := f.cluster.connect()
		if err != nil {
			return err
		}
		cluster = connected
	}

	enabled, err := newProviders(f.providers, localHost{dataDir: f.dataDir}, cluster)
	if err != nil {
		return err
	}
	return printInstances(cmd.Context(), cmd.OutOrStdout(), f.output, cluster, enabled)
}

// printInstances lists a cluster's instances, or every install's if the cluster is nil.
// If one provider fails, it prints the instances of the others and then returns the error.
func printInstances(
	ctx context.Context, out io.Writer, output *outputFormat, cluster client.Reader, enabled []providers.Provider,
) error {
	instances, listErr := reconciler.Instances(ctx, cluster, enabled)
	if listErr != nil && len(instances) == 0 {
		return listErr
	}

	rows := instancesResult{}
	for _, instance := range instances {
		row := instanceRow{
			Provider:  instance.Provider,
			ID:        inert.Name(instance.ID),
			State:     instance.State,
			CreatedAt: instance.CreatedAt.UTC(),
			Install:   inert.Name(instance.Install),
			Orphan:    cluster != nil && instance.Owner == nil,
		}
		if claim := instance.Owner; claim != nil {
			row.Pod = inert.Name(claim.Spec.PodRef.Namespace + "/" + claim.Spec.PodRef.Name)
			row.NodeClaim = claim.Name
			row.USDPerHour = claim.Price()
		}
		rows = append(rows, row)
	}

	printErr := output.print(out, rows)
	return errors.Join(printErr, listErr)
}

// instancesResult is the output of `nebula instances`.
type instancesResult []instanceRow

// instanceRow is one instance that has not ended, and its owner.
type instanceRow struct {
	Provider  string          `json:"provider"`
	ID        string          `json:"id"`
	State     providers.State `json:"state"`
	CreatedAt time.Time       `json:"createdAt"`
	Install   string          `json:"install"`
	// Orphan, Pod, NodeClaim and USDPerHour come from the cluster, so --all leaves them out.
	Orphan     bool   `json:"orphan,omitempty"`
	Pod        string `json:"pod,omitempty"`
	NodeClaim  string `json:"nodeClaim,omitempty"`
	USDPerHour string `json:"usdPerHour,omitempty"`
}

func (r instancesResult) rows(string) [][]string {
	rows := [][]string{{"provider", "id", "state", "created", "usd_per_hour", "owner"}}
	for _, instance := range r {
		rows = append(rows, []string{
			instance.Provider,
			instance.ID,
			string(instance.State),
			instance.CreatedAt.Format(time.RFC3339),
			instance.USDPerHour,
			instance.owner(),
		})
	}
	return rows
}

func (r instanceRow) owner() string {
	switch {
	case r.Orphan:
		return "none (an orphan)"
	case r.Pod == "":
		return "install " + r.Install
	default:
		return r.Pod
	}
}
