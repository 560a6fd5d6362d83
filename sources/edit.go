package sources

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nebula-gitops/nebula/sources/internal/yamlfile"
)

// Edit changes one field of an object.
type Edit struct {
	field string
	apply func(yamlfile.Editor) (string, error)
}

// SetWord gives a field, such as spec.strategy, a plain word as its value.
func SetWord(field, word string) Edit {
	return Edit{field: field, apply: func(editor yamlfile.Editor) (string, error) { return editor.Set(field, word) }}
}

// SetWords gives a field a list of plain words.
func SetWords(field string, words ...string) Edit {
	return Edit{field: field, apply: func(editor yamlfile.Editor) (string, error) { return editor.Set(field, words) }}
}

// AppendNamed adds an item that has only a name to a list.
func AppendNamed(field, name string) Edit {
	item := yamlfile.Pair{Key: "name", Value: name}
	return Edit{field: field, apply: func(editor yamlfile.Editor) (string, error) { return editor.Append(field, item) }}
}

// Remove takes a field away.
func Remove(field string) Edit {
	return Edit{field: field, apply: func(editor yamlfile.Editor) (string, error) { return editor.Remove(field) }}
}

// EditedFile is a file of a repository, before and after a change. Before is nil for a new one.
type EditedFile struct {
	Path   string
	Before []byte
	After  []byte
}

// editedTree lays edited files over a Tree.
type editedTree struct {
	Tree
	files map[string]EditedFile
}

func (t editedTree) read(name string) ([]byte, error) {
	if file, edited := t.files[name]; edited {
		return file.After, nil
	}
	return t.Tree.read(name)
}

// With returns the folder with an edit made in the file that last sets the field: a patch, or else the object's
// definition. All else in that file stays as it is. The object must be from a parse of this folder. Another patch
// may undo the edit, or an anchor may spread it, so parse the result to see what it does.
func (f Folder) With(object Object, edit Edit) (Folder, error) {
	doc := object.lastToSet(edit.field)
	if isKustomization(doc.file) {
		return Folder{}, errors.New("its kustomization does not show which file sets the field")
	}
	before, err := f.Tree.read(doc.file)
	if err != nil {
		return Folder{}, err
	}
	editor, err := yamlfile.NewEditor(before, doc.node)
	if err != nil {
		return Folder{}, fmt.Errorf("%s: %w", doc.file, err)
	}
	after, err := edit.apply(editor)
	if err != nil {
		return Folder{}, fmt.Errorf("%s: %w", doc.file, err)
	}

	edited := editedTree{Tree: f.Tree, files: map[string]EditedFile{}}
	if earlier, wasEdited := f.Tree.(editedTree); wasEdited {
		edited = editedTree{Tree: earlier.Tree, files: maps.Clone(earlier.files)}
	}
	if first, again := edited.files[doc.file]; again {
		before = first.Before
	}
	edited.files[doc.file] = EditedFile{Path: doc.file, Before: before, After: []byte(after)}
	f.Tree = edited
	return f, nil
}

// EditedFiles returns those that With has changed, by their paths.
func (f Folder) EditedFiles() []EditedFile {
	edited, _ := f.Tree.(editedTree)
	var files []EditedFile
	for _, name := range slices.Sorted(maps.Keys(edited.files)) {
		files = append(files, edited.files[name])
	}
	return files
}
