package runtime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/providers"
)

// printed is a runtime whose container has printed what a reader gives.
type printed struct {
	Runtime
	output io.Reader
}

func (p printed) Logs(context.Context, Container, LogOptions) (io.ReadCloser, error) {
	return io.NopCloser(p.output), nil
}

// tailsOn returns a folder on a volume of a size, of which the ledger takes a part.
func tailsOn(t *testing.T, size int64, ledger *int64) *Tails {
	tails := NewTails(t.TempDir())
	tails.volume = func() (int64, int64, error) { return size, size - *ledger - tails.used, nil }
	return tails
}

func save(t *testing.T, tails *Tails, pod types.UID, output string) {
	t.Helper()
	if err := tails.Save(t.Context(), printed{output: strings.NewReader(output)}, pod, Container{}); err != nil {
		t.Fatal(err)
	}
}

func saved(t *testing.T, tails *Tails, pod types.UID) string {
	t.Helper()
	text, err := os.ReadFile(tails.find(pod, Container{}))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAsMuchIsKeptAsAKubeletKeeps(t *testing.T) {
	line := strings.Repeat("x", 1023) + "\n"
	tenMiB := strings.Repeat(line, 10<<10)
	for name, row := range map[string]struct{ output, want string }{
		"nothing":             {"", ""},
		"exactly 10 MiB":      {tenMiB, tenMiB},
		"more, cut at a line": {tenMiB + tenMiB + "end\n", providers.CutMark + tenMiB[len(line):] + "end\n"},
		"one long line":       {strings.Repeat("x", 25<<20) + "\n", providers.CutMark + strings.Repeat("x", 10<<20-1) + "\n"},
	} {
		tails := tailsOn(t, 10<<30, new(int64(0)))
		save(t, tails, "pod", row.output)
		if got := saved(t, tails, "pod"); got != row.want {
			t.Errorf("%s: got %d bytes from %.50q, want %d from %.50q", name, len(got), got, len(row.want), row.want)
		}
	}
}

func TestAnOutputThatBreaksOffIsKeptAndMarked(t *testing.T) {
	tails := NewTails(t.TempDir())
	reset := errors.New("connection reset")
	output := io.MultiReader(strings.NewReader("epoch 1"), iotest.ErrReader(reset))
	if err := tails.Save(t.Context(), printed{output: output}, "pod", Container{}); !errors.Is(err, reset) {
		t.Errorf("got the error %v", err)
	}
	if got := saved(t, tails, "pod"); got != "epoch 1"+BrokenOffMark {
		t.Errorf("got %q", got)
	}
}

func TestTheOldestOutputMakesRoomAndTheLedgerComesFirst(t *testing.T) {
	var ledger int64
	tails := tailsOn(t, 10_000, &ledger)
	output := strings.Repeat("x", 1000)
	pods := []types.UID{"a", "b", "c"}
	for i, pod := range pods {
		save(t, tails, pod, output)
		savedAt := time.Unix(int64(i), 0)
		if err := os.Chtimes(tails.find(pod, Container{}), savedAt, savedAt); err != nil {
			t.Fatal(err)
		}
	}
	check := func(when string, want ...string) {
		t.Helper()
		for i, pod := range pods {
			if got := saved(t, tails, pod); got != want[i] {
				t.Errorf("%s, Pod %s has %.80q, want %.80q", when, pod, got, want[i])
			}
		}
	}
	check("within a quarter of the volume", droppedMark, output, output)

	ledger = 7000
	if err := tails.Prune(sets.New(pods...), time.Time{}); err != nil {
		t.Fatal(err)
	}
	check("once the ledger has grown", droppedMark, droppedMark, output)

	save(t, tails, "large", fmt.Sprint(output, output, "end"))
	if got := saved(t, tails, "large"); len(got) > 1500 || !strings.HasPrefix(got, providers.CutMark) || !strings.HasSuffix(got, "end") {
		t.Errorf("an output larger than all the room has %d bytes: %.80q", len(got), got)
	}
}
