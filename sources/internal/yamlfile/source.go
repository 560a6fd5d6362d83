package yamlfile

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const byteOrderMark = "\ufeff"

var (
	comment = regexp.MustCompile(`(?:^|\s)(#[^\r\n]*)`)
	// closer matches up to the bracket that ends a collection in flow style.
	closer       = regexp.MustCompile(`^(?:[\s,\[{]|#.*)*[\]}]`)
	doubleQuoted = regexp.MustCompile(`^"(?s:[^"\\]|\\.)*"`)
	singleQuoted = regexp.MustCompile(`^'(?:[^']|'')*'`)
)

// source finds where the nodes of a file begin and end in its text. The parser gives only the line and the column of a beginning.
type source struct {
	text    string
	newline string
	// lines has the offset of each.
	lines []int
}

func newSource(text string) source {
	s := source{text: text, newline: "\n"}
	if strings.Contains(text, "\r\n") {
		s.newline = "\r\n"
	}
	body := strings.TrimPrefix(text, byteOrderMark)
	offset := len(text) - len(body)
	for line := range strings.Lines(body) {
		s.lines = append(s.lines, offset)
		offset += len(line)
	}
	return s
}

func (s source) start(node *yaml.Node) int {
	offset := s.lines[min(node.Line, len(s.lines))-1]
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(s.text[offset:])
		offset += size
	}
	return offset
}

// end is right for collections, and for scalars that are quoted or on one line.
func (s source) end(node *yaml.Node) int {
	from := s.start(node)
	if len(node.Content) > 0 {
		from = s.end(node.Content[len(node.Content)-1])
	}

	switch {
	case isFlow(node):
		return from + len(closer.FindString(s.text[from:]))
	case len(node.Content) > 0:
		return from
	case quoteOf(node) == `"`:
		return from + len(doubleQuoted.FindString(s.text[from:]))
	case quoteOf(node) == "'":
		return from + len(singleQuoted.FindString(s.text[from:]))
	default:
		return min(from+len(node.Value), len(s.text))
	}
}

func (s source) lineStart(offset int) int {
	return max(strings.LastIndexByte(s.text[:offset], '\n')+1, s.lines[0])
}

// lineEnd is before the line's break.
func (s source) lineEnd(offset int) int {
	offset = max(offset, 0)
	if length := strings.IndexAny(s.text[offset:], "\r\n"); length >= 0 {
		return offset + length
	}
	return len(s.text)
}

// commentsIn returns each comment between two offsets, with a text before it and one after it.
func (s source) commentsIn(from, to int, before, after string) string {
	var comments strings.Builder
	for _, match := range comment.FindAllStringSubmatch(s.text[from:max(from, to)], -1) {
		comments.WriteString(before + match[1] + after)
	}
	return comments.String()
}

func (s source) splice(from, to int, text string) string {
	return s.text[:from] + text + s.text[max(from, to):]
}

func (s source) replace(scalar *yaml.Node, text string) string {
	return s.splice(s.start(scalar), s.end(scalar), text)
}
