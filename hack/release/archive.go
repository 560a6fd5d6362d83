package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// tarEntry is a file in an archive, or a folder if its name ends in a slash.
type tarEntry struct {
	name    string
	mode    int64
	content []byte
	// link makes the entry a symbolic link to this name.
	link string
}

// tarGzip returns a .tar.gz archive. It sets no time and no owner, so the same entries give the same bytes.
func tarGzip(entries ...tarEntry) ([]byte, error) {
	var archive bytes.Buffer
	gzipWriter := gzip.NewWriter(&archive)
	tarWriter := tar.NewWriter(gzipWriter)

	for _, entry := range entries {
		header := &tar.Header{Name: entry.name, Mode: entry.mode, Size: int64(len(entry.content))}
		if entry.link != "" {
			header.Typeflag = tar.TypeSymlink
			header.Linkname = entry.link
		}
		if err := tarWriter.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := tarWriter.Write(entry.content); err != nil {
			return nil, err
		}
	}

	if err := tarWriter.Close(); err != nil {
		return nil, err
	}
	if err := gzipWriter.Close(); err != nil {
		return nil, err
	}
	return archive.Bytes(), nil
}

// writeArchives writes an archive for each binary, the agent that clouds download, and their checksums in the format of sha256sum.
func writeArchives(outDir string, binaries []binary) error {
	licence, err := os.ReadFile("LICENSE")
	if err != nil {
		return err
	}

	var checksums bytes.Buffer
	for _, program := range binaries {
		// Under this name, kubectl finds the program as its plugin.
		plugin := tarEntry{name: "kubectl-nebula", mode: 0o777, link: "nebula"}
		archive, err := tarGzip(append(program.programs(""), plugin, tarEntry{name: "LICENSE", mode: 0o644, content: licence})...)
		if err != nil {
			return err
		}

		name := fmt.Sprintf("nebula_%s_%s_%s.tar.gz", program.version, program.os, program.arch)
		if err := os.WriteFile(filepath.Join(outDir, name), archive, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&checksums, "%x  %s\n", sha256.Sum256(archive), name)
	}

	agent := binaries[0].cloudAgent
	if err := os.WriteFile(filepath.Join(outDir, cloudAgentName), agent, 0o755); err != nil {
		return err
	}
	fmt.Fprintf(&checksums, "%x  %s\n", sha256.Sum256(agent), cloudAgentName)

	fmt.Print(checksums.String())
	return os.WriteFile(filepath.Join(outDir, "checksums.txt"), checksums.Bytes(), 0o644)
}
