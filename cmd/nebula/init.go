package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/clusters"
)

// plainPath matches a path that the scaffold can put in YAML and in shell commands without quotes.
var plainPath = regexp.MustCompile(`^[A-Za-z][\w.-]*(/\w[\w.-]*)*$`)

func initCommand() *cobra.Command {
	scaffold := clusters.Scaffold{Version: release()}
	cmd := &cobra.Command{
		Use:     "init DIR",
		Short:   "Write a new folder that has Flux install Nebula, with pools, a report and a PR workflow",
		Example: "  nebula init clusters/production/gpus",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return writeScaffold(cmd, scaffold, args[0]) },
	}

	manifestFlags(cmd, &scaffold.Install)
	cmd.Flags().StringVar((*string)(&scaffold.Forge), "forge", string(v1alpha1.GitHub), "github or gitea")
	return cmd
}

func writeScaffold(cmd *cobra.Command, scaffold clusters.Scaffold, dir string) error {
	if scaffold.Forge != v1alpha1.GitHub && scaffold.Forge != v1alpha1.Gitea {
		return fmt.Errorf("--forge: %q is neither github nor gitea", scaffold.Forge)
	}
	folder, err := locateNewFolder(dir)
	if err != nil {
		return err
	}

	scaffold.Dir = filepath.ToSlash(folder.path)
	files, err := scaffold.Files()
	if err != nil {
		return err
	}
	if err := writeNewFiles(folder.root, files); err != nil {
		return err
	}

	warnIfNoImage(cmd, scaffold.Install)
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "Wrote, for %s:\n", imageName(scaffold.Install))
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(out, "  %s\n", name)
	}
	fmt.Fprintf(out, "\nNext: edit %s/nebula/pools.yaml, push, and create the Secrets in %[1]s/secrets.example.yaml.\n", scaffold.Dir)
	fmt.Fprintln(out, "Flux applies the folder if it is inside the cluster's. "+
		"If a kustomization.yaml above it lists resources, add the folder there.")
	return nil
}

// locateNewFolder finds the repository of a folder that is empty, or does not exist yet.
func locateNewFolder(dir string) (checkout, error) {
	// The scaffold's kustomization.yaml would hide the folder's other files from Flux, which would then prune their objects.
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return checkout{}, fmt.Errorf("%s is not empty: name a new folder, such as %s", dir, filepath.Join(dir, "gpus"))
	}

	existing := filepath.Clean(dir)
	missing := ""
	for !isDir(existing) && existing != filepath.Dir(existing) {
		missing = filepath.Join(filepath.Base(existing), missing)
		existing = filepath.Dir(existing)
	}

	folder, err := findCheckout(existing)
	if err != nil {
		return checkout{}, err
	}
	if !folder.inRepository() {
		return checkout{}, fmt.Errorf("%s is not inside a Git repository", dir)
	}

	folder.path = filepath.Join(folder.path, missing)
	if !plainPath.MatchString(filepath.ToSlash(folder.path)) {
		return checkout{}, fmt.Errorf("%q must begin with a letter, and have only letters, digits and . _ - in its names", folder.path)
	}
	return folder, nil
}

// writeNewFiles writes none of the files if any of them exists.
func writeNewFiles(root string, files map[string][]byte) error {
	for name := range files {
		if _, err := os.Lstat(filepath.Join(root, name)); err == nil {
			return fmt.Errorf("%s exists, and init replaces nothing", name)
		}
	}

	var errs []error
	for name, data := range files {
		path := filepath.Join(root, name)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o755))
		errs = append(errs, os.WriteFile(path, data, 0o644))
	}
	return errors.Join(errs...)
}
