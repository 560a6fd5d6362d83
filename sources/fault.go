package sources

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Fault is one reason to refuse a revision.
type Fault struct {
	// File is empty, and Line is 0, if the fault has no such location.
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

func (f Fault) Error() string {
	switch {
	case f.File == "":
		return f.Message
	case f.Line == 0:
		return f.File + ": " + f.Message
	default:
		return fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Message)
	}
}

// Faults is an error that holds all of a revision's faults.
type Faults []Fault

func (f Faults) Error() string {
	lines := make([]string, len(f))
	for i, fault := range f {
		lines[i] = fault.Error()
	}
	return strings.Join(lines, "\n")
}

// Err returns the faults sorted by file and line, without repeats, or nil if there are none.
func (f Faults) Err() error {
	if len(f) == 0 {
		return nil
	}
	slices.SortStableFunc(f, func(a, b Fault) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return slices.Compact(f)
}

// locationPrefix matches how the YAML and CSV parsers begin a message, and captures
// the line number. All of it is optional, so it matches every message.
var locationPrefix = regexp.MustCompile(`^\s*(?:yaml: )?(?:line ([0-9]+)[:,] )?`)

// addError adds a fault for each line of an error's text. A line number in the text wins over defaultLine.
func (f *Faults) addError(file string, defaultLine int, err error) {
	messages := strings.TrimPrefix(err.Error(), "yaml: unmarshal errors:\n")
	for message := range strings.Lines(messages) {
		match := locationPrefix.FindStringSubmatch(message)
		// The line is 0 if the message names none.
		line, _ := strconv.Atoi(match[1])
		*f = append(*f, Fault{
			File:    file,
			Line:    cmp.Or(line, defaultLine),
			Message: strings.TrimSpace(strings.TrimPrefix(message, match[0])),
		})
	}
}
