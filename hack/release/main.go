// Release builds the archives and the image, with no program but Go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// options are the program's flags and arguments.
type options struct {
	// target is "archives" or "image".
	target string
	// platforms are written as in linux/amd64.
	platforms []string
	outDir    string
	// repository is empty unless the image is to be pushed.
	repository string
}

func main() {
	var opts options
	flag.StringVar(&opts.outDir, "out", "dist", "the folder to write to")
	flag.StringVar(&opts.repository, "push", "", "the repository to push the image to, in place of writing it")
	flag.Parse()
	opts.target = flag.Arg(0)
	opts.platforms = strings.Fields(flag.Arg(1))

	if err := run(context.Background(), opts); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options) error {
	knownTarget := opts.target == "archives" || opts.target == "image"
	if !knownTarget || len(opts.platforms) == 0 {
		return errors.New(`usage: release [-out DIR] [-push REPOSITORY] archives|image "linux/amd64 ..."`)
	}

	var binaries []binary
	for _, platform := range opts.platforms {
		built, err := build(ctx, platform)
		if err != nil {
			return fmt.Errorf("build for %s: %w", platform, err)
		}
		binaries = append(binaries, built)
	}

	if err := os.MkdirAll(opts.outDir, 0o755); err != nil {
		return err
	}
	switch {
	case opts.target == "archives":
		return writeArchives(opts.outDir, binaries)
	case opts.repository != "":
		return pushImage(ctx, opts.repository, binaries)
	default:
		return writeImage(filepath.Join(opts.outDir, "nebula-image.tar"), binaries[0])
	}
}
