package logtail_test

import (
	"io"
	"strings"
	"testing"

	"github.com/nebula-gitops/nebula/internal/logtail"
)

func TestSeekTail(t *testing.T) {
	long := strings.Repeat("x", 100_000) + "\n"
	for _, tc := range []struct {
		log   string
		lines int
		want  string
	}{
		{"", 1, ""},
		{"a\nb\n", 0, ""},
		{"a\nb\n", 1, "b\n"},
		{"a\nb", 1, "b"},
		{"a\n\n\n", 2, "\n\n"},
		{"a\nb\n", 5, "a\nb\n"},
		{"a\n" + long + long, 2, long + long},
	} {
		log := strings.NewReader(tc.log)
		err := logtail.Seek(log, tc.lines)
		if got, _ := io.ReadAll(log); err != nil || string(got) != tc.want {
			t.Errorf("the last %d lines of %.20q are %.20q, %v", tc.lines, tc.log, got, err)
		}
	}
}
