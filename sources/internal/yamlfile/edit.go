package yamlfile

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// errLayout is for a file that an edit of its text cannot be trusted with.
var errLayout = errors.New("it is written in a way that Nebula does not edit")

// Pair is a mapping with one key. It can be an item of a list.
type Pair struct {
	Key   string
	Value string
}

// Editor changes one field of one object, and no other byte of its file. The library's encoder would lay the whole file out
// anew. Values must be plain words. An anchor or a merge key can give an edit another meaning, so parse the result again.
type Editor struct {
	source
	object *yaml.Node
}

// NewEditor takes a node from an earlier parse of the same file.
func NewEditor(data []byte, object *yaml.Node) (Editor, error) {
	text := string(data)
	if Text(data) != strings.TrimPrefix(text, byteOrderMark) {
		return Editor{}, errors.New("it is not in UTF-8")
	}
	return Editor{source: newSource(text), object: object}, nil
}

// Set gives a field a word, or a list of words. The mapping around it must exist.
func (e Editor) Set(path string, value any) (string, error) {
	parent, at, err := e.locate(path)
	if err != nil {
		return "", err
	}
	quote := quoteOf(parent)
	if at < 0 {
		return e.appendEntry(parent, quote+lastName(path)+quote+": "+render(value, quote)), nil
	}

	old := parent.Content[at+1]
	words, isList := value.([]string)
	switch {
	case !isList && old.Kind == yaml.ScalarNode:
		return e.replace(old, render(value, quoteOf(old))), nil
	case isList && old.Kind == yaml.SequenceNode && len(old.Content) > 0:
		return e.setList(old, words)
	default:
		return "", errLayout
	}
}

// setList keeps each item that is there with its comment, if the list only gains a first item. Otherwise it only renames items.
func (e Editor) setList(list *yaml.Node, words []string) (string, error) {
	first := list.Content[0]
	if len(words) == len(list.Content)+1 && words[1] == first.Value {
		return e.splice(e.start(first), e.start(first), render(words[0], quoteOf(first))+e.separator(list)), nil
	}
	if len(words) != len(list.Content) {
		return "", errLayout
	}

	// Going backwards leaves the earlier items where they are.
	edited := e.source
	for i := len(words) - 1; i >= 0; i-- {
		edited.text = edited.replace(list.Content[i], render(words[i], quoteOf(list.Content[i])))
	}
	return edited.text, nil
}

// Append adds an item to a list of mappings, in the style of the last.
func (e Editor) Append(path string, item Pair) (string, error) {
	parent, at, err := e.locate(path)
	if err != nil {
		return "", err
	}
	if at < 0 || parent.Content[at+1].Kind != yaml.SequenceNode || len(parent.Content[at+1].Content) == 0 {
		return "", errLayout
	}

	list := parent.Content[at+1]
	last := list.Content[len(list.Content)-1]
	quote := quoteOf(last)
	entry := quote + item.Key + quote + ": " + render(item.Value, quote)
	if isFlow(last) || isFlow(list) {
		entry = "{" + entry + "}"
	}
	return e.appendEntry(list, entry), nil
}

// Remove takes a field out of a mapping that has others too. It keeps the comments on its lines.
func (e Editor) Remove(path string) (string, error) {
	parent, at, err := e.locate(path)
	if err != nil {
		return "", err
	}
	if at < 0 || len(parent.Content) == 2 {
		return "", errLayout
	}

	from := e.start(parent.Content[at])
	to := e.end(parent.Content[at+1])
	indent := e.text[e.lineStart(from):from]
	switch {
	case at == 0 && (isFlow(parent) || strings.TrimSpace(indent) != ""):
		// The next key takes this one's place, as after the dash of a list's item.
		to = e.start(parent.Content[2])
		return e.splice(from, to, e.commentsIn(from, to, "", e.newline+blanked(indent))), nil
	case isFlow(parent):
		from = e.end(parent.Content[at-1])
		return e.splice(from, to, e.commentsIn(from, to, " ", e.newline+blanked(indent))), nil
	default:
		from = e.lineEnd(e.lineStart(from) - len(e.newline))
		to = e.lineEnd(to)
		return e.splice(from, to, e.commentsIn(from, to, e.newline+indent, "")), nil
	}
}

// locate returns the mapping around a field, and the index of the field's key in it, or -1.
func (e Editor) locate(path string) (*yaml.Node, int, error) {
	name := lastName(path)
	around, found := Find(e.object, strings.TrimSuffix(path, name))
	if !found || around.Value.Kind != yaml.MappingNode || len(around.Value.Content) == 0 {
		return nil, 0, errLayout
	}
	for i := 0; i < len(around.Value.Content); i += 2 {
		if around.Value.Content[i].Value == name {
			return around.Value, i, nil
		}
	}
	return around.Value, -1, nil
}

// appendEntry adds the text of a key and its value to a mapping, or that of an item to a list.
func (e Editor) appendEntry(collection *yaml.Node, entry string) string {
	at := e.end(collection.Content[len(collection.Content)-1])
	if !isFlow(collection) {
		at = e.lineEnd(at)
	}
	return e.splice(at, at, e.separator(collection)+entry)
}

// separator returns what stands between two entries of a collection that has at least one.
func (e Editor) separator(collection *yaml.Node) string {
	first := e.start(collection.Content[0])
	before := e.text[e.lineStart(first):first]
	switch {
	case isFlow(collection) && strings.TrimSpace(before) == "":
		return "," + e.newline + before
	case isFlow(collection):
		return ", "
	case collection.Kind == yaml.SequenceNode:
		return e.newline + before
	default:
		return e.newline + blanked(before)
	}
}

func lastName(path string) string {
	return path[strings.LastIndexByte(path, '.')+1:]
}

func blanked(text string) string { return strings.Repeat(" ", len(text)) }

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

// quoteOf returns the quote around a scalar, or around a mapping's first key. JSON needs the same around what is added.
func quoteOf(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode && len(node.Content) > 0:
		return quoteOf(node.Content[0])
	case node.Style&yaml.DoubleQuotedStyle != 0:
		return `"`
	case node.Style&yaml.SingleQuotedStyle != 0:
		return "'"
	default:
		return ""
	}
}

func render(value any, quote string) string {
	if words, isList := value.([]string); isList {
		return "[" + quote + strings.Join(words, quote+", "+quote) + quote + "]"
	}
	return quote + fmt.Sprint(value) + quote
}
