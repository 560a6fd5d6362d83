package main

import (
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/mod/module"

	"github.com/nebula-gitops/nebula/clusters"
)

// version returns what Go stamped on the binary: the module's version after `go install`,
// and otherwise the checkout's tag or commit.
func version() string {
	info, _ := debug.ReadBuildInfo()
	return info.Main.Version
}

// cleanVersion matches a version with no build suffix, such as the +dirty of a checkout with changes.
var cleanVersion = regexp.MustCompile(`^v[^+]+$`)

// release returns the version if it is a tagged release, which has a published image. Otherwise it is empty.
func release() string {
	if !cleanVersion.MatchString(version()) || module.IsPseudoVersion(version()) {
		return ""
	}
	return version()
}

// releasedImage is empty unless this is a tagged build.
func releasedImage() string {
	if release() == "" {
		return ""
	}
	return clusters.Image + ":" + release()
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "nebula", version(), runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH)
			return err
		},
	}
}
