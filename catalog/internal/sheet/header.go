package sheet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/catalog/internal/spelling"
)

const (
	// delimiters are tried in this order.
	delimiters = ",;\t|"
	// maxHeaderSearch is how many lines are tried as the header, besides comments and blank lines.
	maxHeaderSearch = 20
)

// header is the row that names a sheet's columns.
type header struct {
	// line counts from 1.
	line      int
	delimiter rune
	names     []string
}

// findHeader returns the first line that has every required column under some
// delimiter. It thereby skips a title, and a line such as "sep=;".
func findHeader(lines []string, columns Columns) (header, error) {
	var closest header
	fewestMissing := columns.Required

	tried := 0
	for i, line := range lines {
		if strings.Trim(line, " "+delimiters) == "" || strings.HasPrefix(line, "#") {
			continue
		}
		if tried == maxHeaderSearch {
			break
		}
		tried++

		for _, delimiter := range delimiters {
			candidate := header{line: i + 1, delimiter: delimiter, names: columns.namesIn(line, delimiter)}
			missing := candidate.missing(columns.Required)
			if len(missing) == 0 {
				return candidate, candidate.check(columns.Known)
			}
			if len(missing) < len(fewestMissing) {
				closest = candidate
				fewestMissing = missing
			}
		}
	}

	if closest.line == 0 {
		return header{}, fmt.Errorf("line 1: there is no header row with the columns %s", listInWords(columns.Required))
	}
	return header{}, fmt.Errorf("line %d: the header has no column %s", closest.line, fewestMissing[0])
}

func listInWords(names []string) string {
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " and " + names[last]
}

// namesIn reads a line as a header row.
func (c Columns) namesIn(line string, delimiter rune) []string {
	// A title need not be valid CSV. It just lacks the required columns.
	names, _ := newReader(line, delimiter).Read()
	for i, heading := range names {
		names[i] = c.nameOf(heading)
	}
	return names
}

// nameOf returns the known column that a heading spells, in any case or spacing, or else the heading.
func (c Columns) nameOf(heading string) string {
	normalized := spelling.Normalize(heading)
	for _, name := range c.Known {
		if strings.ReplaceAll(name, "_", "") == normalized {
			return name
		}
	}
	return strings.TrimSpace(heading)
}

func (h header) missing(required []string) []string {
	var missing []string
	for _, name := range required {
		if !slices.Contains(h.names, name) {
			missing = append(missing, name)
		}
	}
	return missing
}

// check refuses a known column that appears twice or is misspelt, as its values
// would silently be ignored. Other unknown columns are allowed.
func (h header) check(known []string) error {
	for _, name := range known {
		index := slices.Index(h.names, name)
		if index >= 0 {
			if slices.Contains(h.names[index+1:], name) {
				return fmt.Errorf("line %d, column %s: the header has it twice", h.line, name)
			}
			continue
		}

		normalized := spelling.Normalize(name)
		for _, heading := range h.names {
			if spelling.Distance(spelling.Normalize(heading), normalized) == 1 {
				return fmt.Errorf("line %d, column %q: did you mean %s?", h.line, heading, name)
			}
		}
	}
	return nil
}
