package savings

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/sources"
)

var stampPattern = regexp.MustCompile(`<!-- nebula edit: ([0-9a-f]+) ([0-9a-f]+) -->`)

// stamp says what a pull request's branch was made from. Not every forge lets Nebula rebase
// a branch, so this decides whether one can stay once the files have changed on the base.
type stamp struct {
	// files is a hash of the whole files before the edit.
	files string
	// hunks is a hash of the lines that the edit changes, with those next to them. While it holds, Git can merge the branch.
	hunks string
}

func stampOf(edited []sources.EditedFile) stamp {
	files := sha256.New()
	hunks := sha256.New()
	for _, file := range edited {
		fmt.Fprintf(files, "%q %q", file.Path, file.Before)
		before, after := hunkOf(file)
		fmt.Fprintf(hunks, "%q %q %q", file.Path, before, after)
	}
	return stamp{files: fmt.Sprintf("%.8x", files.Sum(nil)), hunks: fmt.Sprintf("%.8x", hunks.Sum(nil))}
}

// hunkOf returns the lines from the one before the first that changes to the one after the last, before the edit and after it.
func hunkOf(file sources.EditedFile) (before, after []string) {
	before = slices.Collect(strings.Lines(string(file.Before)))
	after = slices.Collect(strings.Lines(string(file.After)))
	for len(before) > 2 && len(after) > 2 && slices.Equal(before[:2], after[:2]) {
		before = before[1:]
		after = after[1:]
	}
	for len(before) > 2 && len(after) > 2 && slices.Equal(before[len(before)-2:], after[len(after)-2:]) {
		before = before[:len(before)-1]
		after = after[:len(after)-1]
	}
	return before, after
}

// stampIn is zero if a pull request's body has none.
func stampIn(body string) stamp {
	parts := stampPattern.FindStringSubmatch(body)
	if parts == nil {
		return stamp{}
	}
	return stamp{files: parts[1], hunks: parts[2]}
}

// String is a comment that the forge does not show.
func (s stamp) String() string { return "<!-- nebula edit: " + s.files + " " + s.hunks + " -->" }
