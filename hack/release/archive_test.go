package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAReleasePublishesTheAgentThatEachManagerChecksFor(t *testing.T) {
	t.Chdir("../..")
	cloudAgent := []byte("for amd64")
	arm := binary{os: "linux", arch: "arm64", version: "v1.2.3", agent: []byte("for arm64"), cloudAgent: cloudAgent}
	out := t.TempDir()
	ok(t, writeArchives(out, []binary{arm}))

	published, err := os.ReadFile(filepath.Join(out, "nebula-agent-amd64"))
	ok(t, err)
	checksums, err := os.ReadFile(filepath.Join(out, "checksums.txt"))
	ok(t, err)
	if !slices.Equal(published, cloudAgent) || !strings.Contains(string(checksums), fmt.Sprintf("%x  nebula-agent-amd64\n", sha256.Sum256(cloudAgent))) {
		t.Errorf("it published %q, with the checksums\n%s", published, checksums)
	}

	beside := func(entry tarEntry) bool {
		return entry.name == "nebula-agent-amd64" && slices.Equal(entry.content, published)
	}
	if !slices.ContainsFunc(arm.programs(""), beside) {
		t.Error("a manager for arm64 lacks that agent")
	}

	workflow, err := os.ReadFile(".github/workflows/release.yml")
	ok(t, err)
	if !strings.Contains(string(workflow), " dist/nebula-agent-amd64 ") {
		t.Error("the workflow does not upload it")
	}
}
