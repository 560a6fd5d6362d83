package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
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
		Short: "List the providers' machines and volumes, and who owns them",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}

	providersFlag(cmd, &f.providers)
	flags := cmd.Flags()
	flags.StringVar(&f.dataDir, "data-dir", os.Getenv("NEBULA_DATA_DIR"), "the manager's folder, for the local provider; also $NEBULA_DATA_DIR")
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
	return printInstances(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr(), f.output, cluster, enabled)
}

// printInstances lists a cluster's instances and then its volumes, or every install's if the cluster is nil.
// If one provider fails, it prints the instances of the others and then returns the error.
func printInstances(
	ctx context.Context, out, warnings io.Writer, output *outputFormat, cluster client.Reader, enabled []providers.Provider,
) error {
	instances, listErr := reconciler.Instances(ctx, cluster, enabled)
	volumes, volumesErr := reconciler.Volumes(ctx, cluster, enabled)
	listErr = errors.Join(listErr, volumesErr)
	if listErr != nil && len(instances) == 0 && len(volumes.Volumes) == 0 {
		return listErr
	}
	for _, provider := range volumes.Forbidden {
		fmt.Fprintf(warnings, "warning: the credentials for %s may not list volumes, so any that it has are left out.\n", provider)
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

	for _, volume := range volumes.Volumes {
		rows = append(rows, newVolumeInstanceRow(volume, cluster != nil))
	}
	printErr := output.print(out, rows)
	return errors.Join(printErr, listErr)
}

// instancesResult is the output of `nebula instances`.
type instancesResult []instanceRow

// instanceRow is one instance that has not ended, or one volume, and its owner.
type instanceRow struct {
	Provider  string          `json:"provider"`
	ID        string          `json:"id"`
	State     providers.State `json:"state"`
	CreatedAt time.Time       `json:"createdAt,omitzero"`
	Install   string          `json:"install"`
	// Orphan, Pod, NodeClaim and USDPerHour come from the cluster, so --all leaves them out.
	Orphan     bool   `json:"orphan,omitempty"`
	Pod        string `json:"pod,omitempty"`
	NodeClaim  string `json:"nodeClaim,omitempty"`
	USDPerHour string `json:"usdPerHour,omitempty"`
	// Volume is set if the State is stateVolume.
	Volume *volumeDetails `json:"volume,omitempty"`
}

func (r instancesResult) rows(string) [][]string {
	rows := [][]string{{"provider", "id", "state", "created", "usd_per_hour", "owner"}}
	for _, instance := range r {
		rows = append(rows, []string{
			instance.Provider,
			instance.ID,
			string(instance.State),
			instance.created(),
			instance.USDPerHour,
			instance.owner(),
		})
	}
	return rows
}

// created is empty if the provider does not say.
func (r instanceRow) created() string {
	if r.CreatedAt.IsZero() {
		return ""
	}
	return r.CreatedAt.Format(time.RFC3339)
}

func (r instanceRow) owner() string {
	switch {
	case r.Volume != nil && r.Volume.PersistentVolume != "":
		return r.Volume.owner()
	case r.Orphan:
		return "none (an orphan)"
	case r.Pod == "":
		return "install " + r.Install
	default:
		return r.Pod
	}
}
