package sources

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Tree is the files of a repository. Names are slash-separated, and relative to its root.
type Tree interface {
	// list returns all that is under a folder, at any depth, sorted by name. The root folder is "".
	list(folder string) ([]entry, error)
	// read returns a file's content. For a folder it returns fs.ErrNotExist.
	read(name string) ([]byte, error)
}

// entry is one file of a Tree.
type entry struct {
	name string
	// link is set for a symbolic link or a submodule. Either may stand for a whole folder.
	link bool
}

var errSymlink = errors.New("it is a symbolic link or a submodule, which Nebula does not follow")

// relativeTo returns a name relative to a folder, and whether the folder holds it.
func relativeTo(folder, name string) (string, bool) {
	if folder == "" {
		return name, true
	}
	return strings.CutPrefix(name, folder+"/")
}

// cleanPath returns a path as a Tree names it: clean, with no slash at either end.
func cleanPath(name string) string {
	return strings.TrimPrefix(path.Clean("/"+name), "/")
}

// parentOf returns the folder that holds a file or a folder.
func parentOf(name string) string {
	return cleanPath(path.Dir(name))
}

// readLimited reads and closes a file of at most maxFile bytes.
func readLimited(content io.ReadCloser) ([]byte, error) {
	defer content.Close()
	return io.ReadAll(limitReader(content, maxFile, errFileTooLarge))
}

// memoryTree is a Tree that has a function to read each file. A link has nil instead.
type memoryTree map[string]func() ([]byte, error)

func (t memoryTree) addLink(name string) {
	t[name] = nil
}

func (t memoryTree) list(folder string) ([]entry, error) {
	var entries []entry
	for _, name := range slices.Sorted(maps.Keys(t)) {
		if _, inFolder := relativeTo(folder, name); inFolder {
			entries = append(entries, entry{name: name, link: t[name] == nil})
		}
	}
	return entries, nil
}

func (t memoryTree) read(name string) ([]byte, error) {
	read, found := t[name]
	if !found {
		return nil, fs.ErrNotExist
	}
	if read == nil {
		return nil, errSymlink
	}
	return read()
}

// CommitTree returns the files of a commit.
func CommitTree(commit *object.Commit) (Tree, error) {
	root, err := commit.Tree()
	if err != nil {
		return nil, err
	}
	walker := object.NewTreeWalker(root, true, nil)
	defer walker.Close()

	// Git stores equal folders once, so a small commit can have very many paths.
	tree := memoryTree{}
	nameBytes := 0
	for count := 0; count <= maxEntries && nameBytes <= maxUnpacked; count++ {
		name, entry, err := walker.Next()
		if errors.Is(err, io.EOF) {
			return tree, nil
		}
		if err != nil {
			return nil, err
		}

		nameBytes += len(name)
		switch {
		case entry.Mode == filemode.Symlink || entry.Mode == filemode.Submodule:
			tree.addLink(name)
		case entry.Mode.IsFile():
			tree[name] = func() ([]byte, error) { return readBlob(root, entry) }
		}
	}
	return nil, errRevisionTooLarge
}

func readBlob(root *object.Tree, entry object.TreeEntry) ([]byte, error) {
	file, err := root.TreeEntryFile(&entry)
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		// The fetch asked the server to leave out large files.
		return nil, errFileTooLarge
	}
	if err != nil {
		return nil, err
	}

	content, err := file.Reader()
	if err != nil {
		return nil, err
	}
	return readLimited(content)
}
