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

// checkout is a fleet folder on disk, and the Git working tree around it.
type checkout struct {
	// root is the top of the working tree. For a folder in no repository it is the
	// root of the file system, so that the folder can refer to any file on its disk.
	root string
	// path is the fleet folder, relative to root.
	path string
}

// findCheckout locates a folder in the working tree that holds it.
func findCheckout(dir string) (checkout, error) {
	dir, err := realPath(dir)
	if err != nil {
		return checkout{}, err
	}
	if !isDir(dir) {
		return checkout{}, fmt.Errorf("%s is a file: name the folder that a GitSource's path would", dir)
	}

	root := dir
	for !isFileSystemRoot(root) && !hasDotGit(root) {
		root = filepath.Dir(root)
	}
	path, err := filepath.Rel(root, dir)
	return checkout{root: root, path: path}, err
}

// hasDotGit accepts a file too, which is what a linked worktree or a submodule has.
func hasDotGit(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, ".git"))
	return err == nil
}

func (c checkout) inRepository() bool {
	return !isFileSystemRoot(c.root)
}

// workingTree returns the files as they are on disk.
func (c checkout) workingTree() sources.Tree {
	return sources.Dir(c.root)
}

// treeAt returns the repository's files at a revision such as main or HEAD~1.
func (c checkout) treeAt(revision string) (sources.Tree, error) {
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

// parse reads the fleet folder from a tree. A fault names its file relative to the
// repository's root, or by its absolute path if there is no repository.
func (c checkout) parse(tree sources.Tree, allowEmpty bool) (sources.Snapshot, error) {
	snapshot, err := manifests.Parse(sources.Folder{Tree: tree, Path: filepath.ToSlash(c.path), AllowEmpty: allowEmpty})
	if c.inRepository() {
		return snapshot, err
	}

	faults, _ := errors.AsType[sources.Faults](err)
	for i, fault := range faults {
		if fault.File != "" {
			faults[i].File = filepath.Join(c.root, fault.File)
		}
	}
	return snapshot, err
}
