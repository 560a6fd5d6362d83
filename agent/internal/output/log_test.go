package output

import (
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

func streamTo(log *Log) *Stream {
	return &Stream{Log: log, Console: NewConsole(io.Discard, io.Discard), Audience: &Audience{}}
}

func printed(t *testing.T, log *Log, request protocol.LogRequest) string {
	t.Helper()
	var text strings.Builder
	if err := log.Print(t.Context(), &text, request); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestAnyTailOfAnyOutputIsExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		var lines []string
		for i := range random.IntN(300) {
			length := []int{0, 80, 80, 80, 3 * maxLine}[random.IntN(5)]
			lines = append(lines, fmt.Sprint(i, strings.Repeat("x", length), "\n"))
		}
		if random.IntN(2) == 0 {
			lines = append(lines, "no end")
		}
		log := NewLog(t.TempDir())
		stream := streamTo(log)
		for piece := range slices.Chunk([]byte(strings.Join(lines, "")), 1+random.IntN(32<<10)) {
			_, _ = stream.Write(piece)
		}
		stream.Flush()

		for _, tail := range []int{0, 1, random.IntN(300), 1000} {
			want := strings.Join(lines[max(len(lines)-tail, 0):], "")
			if got := printed(t, log, protocol.LogRequest{Tail: &tail}); got != want {
				t.Fatalf("the last %d of %d lines have %d bytes, want %d", tail, len(lines), len(got), len(want))
			}
		}
		if stamps := strings.Count(printed(t, log, protocol.LogRequest{Timestamps: true}), "Z "); stamps != len(lines) {
			t.Fatalf("%d lines have %d timestamps", len(lines), stamps)
		}
	}
}

func TestOneStreamDoesNotCutIntoTheOthersLine(t *testing.T) {
	log := NewLog(t.TempDir())
	stdout := streamTo(log)
	_, _ = io.WriteString(stdout, "begun ")
	_, _ = io.WriteString(streamTo(log), "warning\n")
	_, _ = io.WriteString(stdout, "and ended\n")
	if got := printed(t, log, protocol.LogRequest{}); got != "warning\nbegun and ended\n" {
		t.Errorf("got %q", got)
	}
}

func TestALogKeepsItsEndWithinBounds(t *testing.T) {
	for name, tc := range map[string]struct {
		dir         string
		least, most int
	}{
		"a flood":      {t.TempDir(), 10 << 20, (slots + 1) * chunkBytes},
		"with no disk": {filepath.Join(t.TempDir(), "absent"), 1, chunkBytes},
	} {
		log := NewLog(tc.dir)
		stream := streamTo(log)
		for range 2000 {
			_, _ = io.WriteString(stream, strings.Repeat("0123456789abcde\n", 1000))
		}
		_, _ = io.WriteString(stream, "the end\n")
		got := printed(t, log, protocol.LogRequest{})
		whole := strings.HasPrefix(got, protocol.CutMark+"0123") && strings.HasSuffix(got, "e\nthe end\n")
		if !whole || len(got) < tc.least || len(got) > tc.most {
			t.Errorf("%s: got %d bytes, from %.50q", name, len(got), got)
		}
	}
}

func TestAFollowerGetsEveryLineAndTheEnd(t *testing.T) {
	log := NewLog(t.TempDir())
	followed := make(chan string)
	go func() {
		var text strings.Builder
		_ = log.Print(t.Context(), &text, protocol.LogRequest{Follow: true})
		followed <- text.String()
	}()
	var want strings.Builder
	for i := range 50_000 {
		line := fmt.Sprintln(i)
		want.WriteString(line)
		log.add(time.Now(), []byte(line))
	}
	log.Close()
	if got := <-followed; got != want.String() {
		t.Errorf("got %d bytes, want %d", len(got), want.Len())
	}
}

func TestALogKeepsTenMebibytesWhateverTheSizeOfItsReads(t *testing.T) {
	for _, read := range []string{strings.Repeat("x", 32<<10), strings.Repeat("a line\n", 7000)} {
		log := NewLog(t.TempDir())
		for range 500 {
			log.add(time.Now(), []byte(read))
		}
		var kept strings.Builder
		if err := log.Print(t.Context(), &kept, protocol.LogRequest{}); err != nil {
			t.Fatal(err)
		}
		log.Discard()
		if kept.Len() < 10<<20 || !strings.HasPrefix(kept.String(), protocol.CutMark+read[:7]) {
			t.Errorf("reads of %d bytes left %d, which begin with %.50q", len(read), kept.Len(), kept.String())
		}
	}
}
