package sources

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"

	yamlnode "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// document is one YAML mapping, and where it was written.
type document struct {
	file string
	// node knows the line of each field.
	node    *yamlnode.Node
	content map[string]any
}

// newDocument decodes a node as kubectl would, so that "yes" is true, for example.
func newDocument(file string, node *yamlnode.Node) (document, error) {
	if node.Kind != yamlnode.MappingNode {
		return document{}, errors.New("the document is not a Kubernetes object")
	}
	asYAML, err := yamlnode.Marshal(node)
	if err != nil {
		return document{}, err
	}
	asJSON, err := yaml.YAMLToJSON(asYAML)
	if err != nil {
		return document{}, err
	}

	doc := document{file: file, node: node}
	err = json.Unmarshal(asJSON, &doc.content)
	return doc, err
}

// fault returns a fault at the line of a field, or of the nearest field around it.
func (d document) fault(field, message string) Fault {
	line, _ := d.lineOf(field)
	return Fault{File: d.file, Line: line, Message: message}
}

// lineOf returns the line of a field such as spec.providers[0].name, and true. If the
// document lacks the field, it returns the line of the nearest one around it, and false.
func (d document) lineOf(field string) (int, bool) {
	isSeparator := func(r rune) bool { return strings.ContainsRune(".[]", r) }

	node := d.node
	line := node.Line
	for _, name := range strings.FieldsFunc(field, isSeparator) {
		child, found := findChild(node, name)
		if !found {
			return line, false
		}
		node = child.value
		line = child.line
	}
	return line, true
}

// childNode is a value in a mapping or a sequence.
type childNode struct {
	value *yamlnode.Node
	// line is that of the key, if there is one.
	line int
}

// findChild looks up a key of a mapping, or an index of a sequence. It follows aliases and merge keys.
func findChild(node *yamlnode.Node, name string) (childNode, bool) {
	if node.Kind == yamlnode.AliasNode {
		node = node.Alias
	}
	switch node.Kind {
	case yamlnode.SequenceNode:
		return findItem(node, name)
	case yamlnode.MappingNode:
		return findKey(node, name)
	default:
		return childNode{}, false
	}
}

func findItem(sequence *yamlnode.Node, name string) (childNode, bool) {
	index, err := strconv.ParseUint(name, 10, 31)
	if err != nil || int(index) >= len(sequence.Content) {
		return childNode{}, false
	}
	item := sequence.Content[index]
	return childNode{value: item, line: item.Line}, true
}

func findKey(mapping *yamlnode.Node, name string) (childNode, bool) {
	// A mapping's own key wins over a merged one, wherever it stands.
	var merged childNode
	isMerged := false
	for i := 0; i < len(mapping.Content); i += 2 {
		key := mapping.Content[i]
		value := mapping.Content[i+1]
		if key.Value == name {
			return childNode{value: value, line: key.Line}, true
		}
		if key.Tag == "!!merge" {
			merged, isMerged = findChild(value, name)
		}
	}
	return merged, isMerged
}

// readDocuments returns a file's YAML documents, without those that are empty or have a fault.
func (p *parser) readDocuments(file string) []document {
	data, err := p.readFile(file)
	if err != nil {
		p.faults.addError(file, 0, err)
		return nil
	}

	var documents []document
	for _, node := range p.parseYAML(file, data) {
		doc, err := newDocument(file, node)
		if err != nil {
			p.faults.addError(file, node.Line, err)
			continue
		}
		documents = append(documents, doc)
	}
	return documents
}

// parseYAML returns the root node of each document that is well formed and not empty.
func (p *parser) parseYAML(file string, data []byte) []*yamlnode.Node {
	var roots []*yamlnode.Node
	decoder := yamlnode.NewDecoder(bytes.NewReader(data))
	for p.yamlSize <= maxYAML {
		var node yamlnode.Node
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			// The YAML parser gives no line number for a fault on the first line.
			p.faults.addError(file, 1, err)
			break
		}

		root := node.Content[0]
		p.addYAMLSize(root, 0)
		if p.yamlSize > maxYAML {
			p.faults.addError(file, root.Line, errYAMLTooLarge)
			break
		}
		// Only decoding finds faults such as a duplicate key.
		if err := root.Decode(new(any)); err != nil {
			p.faults.addError(file, root.Line, err)
			continue
		}
		if root.Tag != "!!null" {
			roots = append(roots, root)
		}
	}
	return roots
}

// addYAMLSize counts the size that a node has with its aliases written out. It stops at
// the limit, as aliases can multiply a document or refer to themselves.
func (p *parser) addYAMLSize(node *yamlnode.Node, depth int) {
	const overheadPerNode = 8

	p.yamlSize += len(node.Value) + overheadPerNode + depth
	if p.yamlSize > maxYAML {
		return
	}
	if node.Alias != nil {
		p.addYAMLSize(node.Alias, depth+1)
	}
	for _, child := range node.Content {
		p.addYAMLSize(child, depth+1)
	}
}
