package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/nebula-gitops/nebula/internal/manifests"
	"github.com/nebula-gitops/nebula/sources"
)

// checkout is a fleet folder on disk, and the repository around it.
type checkout struct{ root, path string }

// findCheckout lets a folder that is in no repository reach all of its disk.
func findCheckout(dir string) (c checkout, err error) {
	if dir, err = filepath.Abs(dir); err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return c, err
	} else if !isDir(dir) {
		return c, fmt.Errorf("%s is a file: name the folder that a GitSource's path would", dir)
	}
	for c.root = dir; c.root != filepath.Dir(c.root); c.root = filepath.Dir(c.root) {
		if _, err := os.Stat(filepath.Join(c.root, ".git")); err == nil {
			break
		}
	}
	c.path, err = filepath.Rel(c.root, dir)
	return c, err
}

func isDir(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// parse names each fault's file from the repository's root, or else in full.
func (c checkout) parse(tree sources.Tree, allowEmpty bool) (sources.Snapshot, error) {
	snapshot, err := manifests.Parse(sources.Folder{Tree: tree, Path: filepath.ToSlash(c.path), AllowEmpty: allowEmpty})
	faults, _ := errors.AsType[sources.Faults](err)
	for i, fault := range faults {
		if fault.File != "" && c.root == filepath.Dir(c.root) {
			faults[i].File = filepath.Join(c.root, fault.File)
		}
	}
	return snapshot, err
}

// at returns the repository's files at a revision such as main or HEAD~1.
func (c checkout) at(revision string) (sources.Tree, error) {
	repository, err := git.PlainOpenWithOptions(c.root, &git.PlainOpenOptions{EnableDotGitCommonDir: true})
	if err != nil {
		return nil, fmt.Errorf("%q is no folder, and there is no Git repository here to find it in", revision)
	}
	hash, err := repository.ResolveRevision(plumbing.Revision(revision))
	if err != nil {
		return nil, fmt.Errorf("%q is neither a folder nor a revision of the repository in %s: %w", revision, c.root, err)
	}
	commit, err := repository.CommitObject(*hash)
	if err != nil {
		return nil, err
	}
	return sources.CommitTree(commit)
}
