package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/cmd/nebula/internal/doctor"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/providers"
)

// doctorFlags are the flags of `nebula doctor`.
type doctorFlags struct {
	cluster clusterFlags
	dataDir string
	output  *outputFormat
}

func doctorCommand(cluster clusterFlags) *cobra.Command {
	f := &doctorFlags{cluster: cluster}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the set-up, and say how to mend each fault",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}

	cmd.Flags().StringVar(&f.dataDir, "data-dir", "", "a standalone manager's folder, to verify the ledger's file too")
	f.output = outputFlag(cmd)
	return cmd
}

func (f *doctorFlags) run(cmd *cobra.Command) error {
	config, err := f.cluster.config()
	if err != nil {
		return err
	}
	// Admission's warnings would be about the Pod with which the webhook is tried, and not about the install.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	cluster, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}

	checks := doctor.Doctor{
		Cluster: cluster,
		Core:    core,
		Forges:  forge.NewConnector(newFetcher(cluster)),
		Provider: func(name string) (providers.Provider, error) {
			return newProvider(name, localHost{dataDir: cmp.Or(f.dataDir, ".")}, providerSecret(cluster, name))
		},
		DataDir: f.dataDir,
		Spend:   f.spend,
		Release: doctor.Release{Image: releasedImage(), AgentURL: releasedAgentURL()},
		Clock:   clock.RealClock{},
	}
	return printFindings(cmd.OutOrStdout(), f.output, checks.Examine(cmd.Context()))
}

// spend sums the ledger, wherever that is.
func (f *doctorFlags) spend(ctx context.Context) (doctor.Spend, error) {
	ledger := &ledgerFlags{cluster: f.cluster, dataDir: f.dataDir, container: findManager}
	result, err := query[costResult](ctx, ledger, "cost", "--by="+accrual.Month)
	spend := doctor.Spend{USD: result.TotalUSD}
	if err != nil || len(result.Rows) == 0 {
		return spend, err
	}
	spend.FirstMonth = result.Rows[0].Group[accrual.Month]
	return spend, nil
}

// printFindings returns an error if a check failed, so that the exit code shows it.
func printFindings(out io.Writer, output *outputFormat, findings doctorResult) error {
	if err := findings.print(out, output); err != nil {
		return err
	}

	failed := 0
	for _, finding := range findings {
		if !finding.OK && !finding.Warning {
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("checks that failed: %d", failed)
	}
	return nil
}

// doctorResult is the output of `nebula doctor`.
type doctorResult []doctor.Finding

func (r doctorResult) print(out io.Writer, output *outputFormat) error {
	if output.name != formatTable {
		return output.print(out, r)
	}

	for _, finding := range r {
		if finding.OK {
			fmt.Fprintf(out, "ok    %s\n", finding.Check)
			continue
		}
		verdict := "FAIL"
		if finding.Warning {
			verdict = "warn"
		}
		fmt.Fprintf(out, "%s  %s: %s\n", verdict, finding.Check, finding.Fault)
		fmt.Fprintf(out, "      fix: %s\n", finding.Fix)
	}
	return nil
}

func (r doctorResult) rows(string) [][]string {
	rows := [][]string{{"check", "ok", "fault", "fix"}}
	for _, finding := range r {
		rows = append(rows, []string{finding.Check, strconv.FormatBool(finding.OK), finding.Fault, finding.Fix})
	}
	return rows
}
