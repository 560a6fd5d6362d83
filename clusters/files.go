package clusters

import (
	"embed"
	"io/fs"
)

//go:embed base components production workflow.yaml
var files embed.FS

// forEachFile visits each file under root, which may be a single file, and stops at the first error.
func forEachFile(from fs.FS, root string, visit func(name string, data []byte) error) error {
	return fs.WalkDir(from, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(from, name)
		if err != nil {
			return err
		}
		return visit(name, data)
	})
}
