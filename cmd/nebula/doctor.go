package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/cmd/nebula/internal/doctor"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/providers"
)

type doctorResult []doctor.Finding

func doctorCommand(flags clusterFlags) *cobra.Command {
	d := doctor.Doctor{Clock: clock.RealClock{}}
	cmd := &cobra.Command{Use: "doctor", Short: "Check the set-up, and say how to mend each fault", Args: cobra.NoArgs}
	cmd.Flags().StringVar(&d.DataDir, "data-dir", "", "a standalone manager's folder, to verify the ledger's file too")
	output := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if d.Cluster, _, err = flags.connect(); err != nil {
			return err
		}
		d.Forges = forge.NewConnector(newFetcher(d.Cluster))
		d.Provider = func(name string) (providers.Provider, error) {
			return newProvider(name, cmp.Or(d.DataDir, "."), secretOf(d.Cluster, name))
		}
		findings, failed := doctorResult(d.Examine(cmd.Context())), 0
		for _, f := range findings {
			if !f.OK {
				failed++
			}
			if output.is("table") && f.OK {
				fmt.Fprintf(cmd.OutOrStdout(), "ok    %s\n", f.Check)
			} else if output.is("table") {
				fmt.Fprintf(cmd.OutOrStdout(), "FAIL  %s: %s\n      fix: %s\n", f.Check, f.Fault, f.Fix)
			}
		}
		if !output.is("table") {
			err = output.print(cmd.OutOrStdout(), findings)
		}
		if err == nil && failed > 0 {
			err = fmt.Errorf("checks that failed: %d", failed)
		}
		return err
	}
	return cmd
}

func (r doctorResult) rows(bool) grid {
	g := grid{{"check", "ok", "fault", "fix"}}
	for _, f := range r {
		g = append(g, []string{f.Check, fmt.Sprint(f.OK), f.Fault, f.Fix})
	}
	return g
}
