package protocol_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// Machines that speak version 1 outlive any upgrade of the manager. So these files may gain fields, and never change one.
func TestVersion1StaysReadable(t *testing.T) {
	for name, message := range map[string]any{"order": &protocol.Order{}, "status": &protocol.Status{}} {
		stored, err := os.ReadFile("testdata/v1-" + name + ".json")
		if err != nil {
			t.Fatal(err)
		}
		decoder := json.NewDecoder(bytes.NewReader(stored))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(message); err != nil {
			t.Fatal(name, err)
		}
		written, _ := json.Marshal(message)
		var want, got any
		if err := errors.Join(json.Unmarshal(stored, &want), json.Unmarshal(written, &got)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-stored +written):\n%s", name, diff)
		}
	}
}

func TestANoticeHasNothingThatAContainerWrote(t *testing.T) {
	exit := &protocol.Exit{Code: 3, Message: "private"}
	status := protocol.Status{
		Boot:       "SHA256:boot",
		Containers: []protocol.ContainerStatus{{Exit: exit, LastExit: exit}},
		Events:     []protocol.Event{{Message: "private"}},
	}
	line := protocol.Notice(status)
	read, isNotice := protocol.ParseNotice(line)
	if bytes.Contains(line, []byte("private")) || !isNotice || read.Containers[0].Exit.Code != 3 || exit.Message != "private" {
		t.Errorf("got %s", line)
	}
	if _, isNotice := protocol.ParseNotice(append([]byte(protocol.CopyMark("main", 0)), line...)); isNotice {
		t.Error("a container's line passes for a notice")
	}
}

func TestTheAgentImportsNoOtherFolder(t *testing.T) {
	const module = "github.com/nebula-gitops/nebula/"
	imports, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"agent").Output()
	if err != nil || !bytes.Contains(imports, []byte(module+"agent/protocol")) {
		t.Fatal(string(imports), err)
	}
	for path := range strings.FieldsSeq(string(imports)) {
		if strings.HasPrefix(path, module) && !strings.HasPrefix(path, module+"agent") || strings.HasPrefix(path, "k8s.io/") {
			t.Error("the agent imports", path)
		}
	}
}
