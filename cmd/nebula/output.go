package main

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/internal/spreadsheet"
)

// format is the value of -o.
type format struct {
	name    string
	allowed []string
}

// formatFlag takes the formats that the command prints by itself, beside the usual.
func formatFlag(cmd *cobra.Command, own ...string) *format {
	f := &format{"table", append([]string{"table", "json", "yaml", "csv"}, own...)}
	cmd.Flags().VarP(f, "output", "o", strings.Join(f.allowed, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.allowed, cobra.ShellCompDirectiveNoFileComp))
	return f
}

func (f *format) String() string      { return f.name }
func (f *format) Type() string        { return "format" }
func (f *format) is(name string) bool { return f.name == name }

func (f *format) Set(value string) error {
	if !slices.Contains(f.allowed, value) {
		return errors.New("use one of " + strings.Join(f.allowed, ", "))
	}
	f.name = value
	return nil
}

// grid is a result as rows, the first being the header.
type grid [][]string

// result is what a command prints. JSON and YAML show its fields.
type result interface {
	// rows is for a person to read, or else for CSV.
	rows(human bool) grid
}

func (f *format) print(out io.Writer, r result) error {
	switch f.name {
	case "json":
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	case "yaml":
		text, err := yaml.Marshal(r)
		if err == nil {
			_, err = out.Write(text)
		}
		return err
	case "csv":
		rows := r.rows(false)
		for _, row := range rows {
			for i, cell := range row {
				row[i] = spreadsheet.Inert(cell)
			}
		}
		return csv.NewWriter(out).WriteAll(rows)
	default:
		return r.rows(true).print(out)
	}
}

func (g grid) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for i, row := range g {
		for j, cell := range row {
			if row[j] = cmp.Or(strings.Join(strings.Fields(cell), " "), "-"); i == 0 {
				row[j] = strings.ToUpper(row[j])
			}
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}
