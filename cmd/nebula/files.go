package main

import (
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// realPath returns the absolute path of a file that exists, with its symbolic links resolved.
func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isFileSystemRoot(path string) bool {
	return path == filepath.Dir(path)
}

// replaceFile writes a file atomically, so a failure leaves the old one whole. It makes any missing folders.
func replaceFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// A file that is made in its own folder inherits that folder's group and ACL.
	return renameio.WriteFile(path, data, 0o644, renameio.WithTempDir(dir))
}
