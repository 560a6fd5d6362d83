package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nebula-gitops/nebula/sources"
)

// formatGitHub prints each fault as a workflow command, which GitHub Actions shows beside the faulty line.
const formatGitHub = "github"

// validateFlags are the flags of `nebula validate`.
type validateFlags struct {
	allowEmpty bool
	fleet      string
	output     *outputFormat
}

func validateCommand() *cobra.Command {
	f := &validateFlags{}
	cmd := &cobra.Command{
		Use:   "validate {PATH | --fleet DIR FILE...}",
		Short: "Check a fleet folder as sync would, or workloads as admission would, with no cluster",
		Example: "  nebula validate clusters/production/nebula -o github\n" +
			"  nebula validate --fleet clusters/production/nebula train.yaml",
		Args: func(cmd *cobra.Command, args []string) error {
			if f.fleet == "" {
				return cobra.ExactArgs(1)(cmd, args)
			}
			return cobra.MinimumNArgs(1)(cmd, args)
		},
		RunE: f.run,
	}

	cmd.Flags().StringVar(&f.fleet, "fleet", "", "judge the workloads in each FILE against this fleet folder; - is standard input")
	cmd.Flags().BoolVar(&f.allowEmpty, "allow-empty", false, "accept a folder with no NodePool, as spec.allowEmpty does")
	f.output = outputFlag(cmd, formatGitHub)
	return cmd
}

func (f *validateFlags) run(cmd *cobra.Command, args []string) error {
	dir := cmp.Or(f.fleet, args[0])
	folder, err := findCheckout(dir)
	if err != nil {
		return err
	}

	snapshot, parseErr := folder.parse(cmd.Context(), f.allowEmpty)
	if parseErr != nil && !isFaults(parseErr) {
		return parseErr
	}
	validation := newValidateResult(snapshot, parseErr)
	verdict := "sync would refuse " + dir
	if f.fleet != "" && validation.Valid {
		verdict = "not every workload would run"
		validation, err = judgeWorkloads(snapshot, args, cmd.InOrStdin())
		if err != nil {
			return err
		}
	}
	if err := validation.print(cmd.OutOrStdout(), cmd.ErrOrStderr(), f.output); err != nil {
		return err
	}

	if !validation.Valid {
		return fmt.Errorf("%s; faults: %d", verdict, len(validation.Faults))
	}
	return nil
}

// validateResult is the output of `nebula validate`.
type validateResult struct {
	Valid bool `json:"valid"`
	// Objects are named as in NodePool/training.
	Objects []string `json:"objects"`
	// Prices are the names of the files of price overrides.
	Prices []string       `json:"prices"`
	Faults sources.Faults `json:"faults"`
	// Warnings name what sync would accept, but is likely a mistake.
	Warnings sources.Faults `json:"warnings,omitempty"`
}

func newValidateResult(snapshot sources.Snapshot, parseErr error) validateResult {
	// The lists start empty, not nil, so that JSON shows [] instead of null.
	validation := validateResult{
		Valid:    parseErr == nil,
		Objects:  []string{},
		Prices:   []string{},
		Faults:   sources.Faults{},
		Warnings: snapshot.Warnings,
	}

	for _, object := range snapshot.Objects {
		validation.Objects = append(validation.Objects, object.ID())
	}
	for _, file := range snapshot.Catalog {
		validation.Prices = append(validation.Prices, file.Name)
	}
	if faults, ok := errors.AsType[sources.Faults](parseErr); ok {
		validation.Faults = append(validation.Faults, faults...)
	}
	return validation
}

// print shows the default format as a compiler would, with one fault a line.
func (r validateResult) print(out, errOut io.Writer, output *outputFormat) error {
	switch output.name {
	case formatTable:
		r.printLines(out, sources.Fault.Error, warningLine)
		return nil
	case formatGitHub:
		r.printLines(out, workflowCommand("error"), workflowCommand("warning"))
		return nil
	case formatCSV:
		// A script takes each row for a fault.
		for _, warning := range r.Warnings {
			fmt.Fprintln(errOut, warningLine(warning))
		}
	}
	return output.print(out, r)
}

func (r validateResult) printLines(out io.Writer, faultLine, warningLine func(sources.Fault) string) {
	if r.Valid {
		fmt.Fprintln(out, "valid:", strings.Join(slices.Concat(r.Objects, r.Prices), ", "))
	}
	for _, fault := range r.Faults {
		fmt.Fprintln(out, faultLine(fault))
	}
	for _, warning := range r.Warnings {
		fmt.Fprintln(out, warningLine(warning))
	}
}

func warningLine(warning sources.Fault) string {
	return "warning: " + warning.Error()
}

// workflowCommand escapes a fault's text, so that a file's name or content cannot start a command of its own.
func workflowCommand(level string) func(sources.Fault) string {
	escapeData := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	escapeSeparators := strings.NewReplacer(":", "%3A", ",", "%2C")

	return func(fault sources.Fault) string {
		message := escapeData.Replace(fault.Message)
		if fault.File == "" {
			return fmt.Sprintf("::%s::%s", level, message)
		}
		file := escapeSeparators.Replace(escapeData.Replace(fault.File))
		return fmt.Sprintf("::%s file=%s,line=%d::%s", level, file, max(fault.Line, 1), message)
	}
}

func (r validateResult) rows(string) [][]string {
	rows := [][]string{{"file", "line", "message"}}
	for _, fault := range r.Faults {
		rows = append(rows, []string{fault.File, strconv.Itoa(fault.Line), fault.Message})
	}
	return rows
}
