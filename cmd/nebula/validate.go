package main

import (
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
	output     *outputFormat
}

func validateCommand() *cobra.Command {
	f := &validateFlags{}
	cmd := &cobra.Command{
		Use:     "validate PATH",
		Short:   "Check a fleet folder as sync would, with no cluster",
		Example: "  nebula validate clusters/production/nebula -o github",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return f.run(cmd.OutOrStdout(), args[0]) },
	}

	cmd.Flags().BoolVar(&f.allowEmpty, "allow-empty", false, "accept a folder with no NodePool, as spec.allowEmpty does")
	f.output = outputFlag(cmd, formatGitHub)
	return cmd
}

func (f *validateFlags) run(out io.Writer, dir string) error {
	folder, err := findCheckout(dir)
	if err != nil {
		return err
	}

	snapshot, parseErr := folder.parse(folder.workingTree(), f.allowEmpty)
	validation := newValidateResult(snapshot, parseErr)
	if err := validation.print(out, f.output); err != nil {
		return err
	}

	if !validation.Valid {
		return fmt.Errorf("sync would refuse %s; faults: %d", dir, len(validation.Faults))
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
}

func newValidateResult(snapshot sources.Snapshot, parseErr error) validateResult {
	// The lists start empty, not nil, so that JSON shows [] instead of null.
	validation := validateResult{
		Valid:   parseErr == nil,
		Objects: []string{},
		Prices:  []string{},
		Faults:  sources.Faults{},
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
func (r validateResult) print(out io.Writer, output *outputFormat) error {
	if output.name != formatTable && output.name != formatGitHub {
		return output.print(out, r)
	}

	if r.Valid {
		fmt.Fprintln(out, "valid:", strings.Join(slices.Concat(r.Objects, r.Prices), ", "))
	}
	for _, fault := range r.Faults {
		line := fault.Error()
		if output.name == formatGitHub {
			line = workflowCommand(fault)
		}
		fmt.Fprintln(out, line)
	}
	return nil
}

// workflowCommand escapes the fault's text, so that a file's name or content cannot start a command of its own.
func workflowCommand(fault sources.Fault) string {
	escapeData := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	message := escapeData.Replace(fault.Message)
	if fault.File == "" {
		return "::error::" + message
	}

	escapeSeparators := strings.NewReplacer(":", "%3A", ",", "%2C")
	file := escapeSeparators.Replace(escapeData.Replace(fault.File))
	return fmt.Sprintf("::error file=%s,line=%d::%s", file, max(fault.Line, 1), message)
}

func (r validateResult) rows(string) [][]string {
	rows := [][]string{{"file", "line", "message"}}
	for _, fault := range r.Faults {
		rows = append(rows, []string{fault.File, strconv.Itoa(fault.Line), fault.Message})
	}
	return rows
}
