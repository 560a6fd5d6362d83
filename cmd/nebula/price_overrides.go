package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/nebula-gitops/nebula/catalog"
)

// readOverrides reads the CSV files of --catalog, and reports the faults of all of them.
func readOverrides(dir string) ([]catalog.File, error) {
	if dir == "" {
		return nil, nil
	}
	if inFleetFolder := filepath.Join(dir, "catalog"); isDir(inFleetFolder) {
		dir = inFleetFolder
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}

	var files []catalog.File
	var errs []error
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, ".") || !strings.EqualFold(filepath.Ext(name), ".csv") {
			continue
		}
		file, err := readOverride(filepath.Join(dir, name))
		files = append(files, file)
		errs = append(errs, err)
	}

	if len(files) == 0 {
		return nil, fmt.Errorf("--catalog: there is no <provider>.csv in %s", dir)
	}
	return files, errors.Join(errs...)
}

func readOverride(path string) (catalog.File, error) {
	content, err := os.Open(path)
	if err != nil {
		return catalog.File{}, err
	}
	defer content.Close()

	// One byte over the limit is enough for Check to refuse a file as too large.
	data, err := io.ReadAll(io.LimitReader(content, catalog.MaxFileSize+1))
	if err != nil {
		return catalog.File{}, prefixLines(path, err)
	}

	file := catalog.File{Name: filepath.Base(path), Source: path, Data: data}
	if err := file.Check(); err != nil {
		return catalog.File{}, prefixLines(path, err)
	}
	return file, nil
}
