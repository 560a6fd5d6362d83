package sources

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/sources/internal/yamlfile"
)

// document is one YAML mapping, and where it was written.
type document struct {
	file string
	// node knows the line of each field.
	node    *yaml.Node
	content map[string]any
}

func newDocument(file string, node *yaml.Node) (document, error) {
	maxNodes := maxObjectNodes
	if isKustomization(file) {
		maxNodes = maxKustomizationNodes
	}
	value, err := yamlfile.Value(node, maxNodes)
	if err != nil {
		return document{}, err
	}
	content, isMapping := value.(map[string]any)
	if !isMapping {
		return document{}, errors.New("the document is not a Kubernetes object")
	}
	return document{file: file, node: node, content: content}, nil
}

// fault returns a fault at the line of a field, or of the nearest field around it.
func (d document) fault(field, message string) Fault {
	nearest, _ := yamlfile.Find(d.node, field)
	return Fault{File: d.file, Line: nearest.Line, Message: message}
}

// readDocuments returns a file's objects, without those that have a fault.
func (p *parser) readDocuments(file string) []document {
	data, err := p.readFile(file)
	if err != nil {
		p.faults.addError(file, 0, err)
		return nil
	}
	return p.documentsOf(file, p.parseYAML(file, data))
}

// jsonManifest matches the text of a JSON file that may hold one of Nebula's objects.
var jsonManifest = regexp.MustCompile(`"kind"\s*:\s*"(NodePool|Budget|CostReport)|"apiVersion"\s*:\s*"` + regexp.QuoteMeta(v1alpha1.Group))

// readJSONDocuments is readDocuments for a JSON file, which is skipped if it is some other tool's. One that
// looks like a manifest and cannot be read is a fault, as skipping it would prune its objects.
func (p *parser) readJSONDocuments(file string) []document {
	data, err := p.folder.Tree.read(file)
	p.searchedBytes += len(data)
	if p.searchedBytes > maxSearched {
		p.faults.addError(file, 0, errTooMuchSearched)
		return nil
	}
	tooLarge := errors.Is(err, errFileTooLarge)
	if (err == nil || tooLarge) && !jsonManifest.MatchString(yamlfile.Text(data)) {
		if tooLarge {
			// Its beginning is not proof, so what it held while it was smaller must not be pruned.
			p.snapshot.Ignored = append(p.snapshot.Ignored, file)
		}
		return nil
	}

	data, err = p.readFile(file)
	if err != nil {
		p.faults.addError(file, 0, err)
		return nil
	}
	var manifests []*yaml.Node
	for _, root := range p.parseYAML(file, data) {
		if holdsOurs(root) {
			manifests = append(manifests, root)
		}
	}
	return p.documentsOf(file, manifests)
}

// holdsOurs reports whether the root of a JSON file is one of Nebula's objects, or any kind of list with one in it.
func holdsOurs(root *yaml.Node) bool {
	list := root
	if items, found := yamlfile.Find(root, "items"); found {
		list = items.Value
	}
	isListOfOurs := list.Kind == yaml.SequenceNode && slices.ContainsFunc(list.Content, isOurs)
	return isListOfOurs || isOurs(root)
}

// isOurs is true for an object with a slip in its kind or its apiVersion too, but not for a NodePool of Karpenter's.
func isOurs(node *yaml.Node) bool {
	apiVersion := strings.ToLower(yamlfile.TextAt(node, "apiVersion"))
	_, knownKind := crdSchemas()[yamlfile.TextAt(node, "kind")]
	mayBeOurGroup := !strings.Contains(apiVersion, "/") || strings.Contains(apiVersion, "nebula") || strings.Contains(apiVersion, "inftyai")
	return strings.HasPrefix(apiVersion, v1alpha1.Group) || (knownKind && mayBeOurGroup)
}

// isList is true for a List, as kubectl prints one, and for a list of one kind, as the API server does.
func isList(node *yaml.Node) bool {
	kind, isList := strings.CutSuffix(yamlfile.TextAt(node, "kind"), "List")
	_, knownKind := crdSchemas()[kind]
	return isList && (kind == "" || knownKind)
}

// documentsOf decodes the roots of a file. A list stands for its items.
func (p *parser) documentsOf(file string, roots []*yaml.Node) []document {
	var documents []document
	for _, root := range roots {
		for _, node := range p.objectsIn(file, root) {
			if p.faults.Full() {
				return documents
			}
			doc, err := newDocument(file, node)
			if err != nil {
				p.faults.addError(file, node.Line, err)
				continue
			}
			documents = append(documents, doc)
		}
	}
	return documents
}

func (p *parser) objectsIn(file string, root *yaml.Node) []*yaml.Node {
	if !isList(root) {
		return []*yaml.Node{root}
	}
	if err := yamlfile.CheckKeys(root); err != nil {
		p.faults.addError(file, root.Line, err)
		return nil
	}
	items, found := yamlfile.Find(root, "items")
	if !found || items.Value.Kind != yaml.SequenceNode {
		p.faults.addError(file, items.Line, errors.New("a List needs a list of items"))
		return nil
	}
	return items.Value.Content
}

// parseYAML returns the root node of each document that is well formed and not empty.
func (p *parser) parseYAML(file string, data []byte) []*yaml.Node {
	const leastAllowance = 64 << 10

	text := yamlfile.Text(data)
	if isJSON(file) {
		text = yamlfile.FromJSON(text)
	}
	limit := min(maxYAML, p.yamlSize+leastAllowance+maxExpansion*len(text))

	var roots []*yaml.Node
	err := yamlfile.Documents(text, func(root *yaml.Node) bool {
		p.yamlSize += yamlfile.Size(root, limit-p.yamlSize)
		if p.yamlSize > limit {
			p.faults.addError(file, root.Line, errYAMLTooLarge)
			return false
		}
		if !yamlfile.IsNull(root) {
			roots = append(roots, root)
		}
		return true
	})
	if err != nil {
		// The YAML parser gives no line number for a fault on the first line.
		p.faults.addError(file, 1, err)
	}
	return roots
}

// blameSlips puts the cause, such as a no-break space, in place of the faults that only follow from it.
func (p *parser) blameSlips() {
	slips := map[string][]yamlfile.Slip{}
	for i, fault := range p.faults {
		if _, searched := slips[fault.File]; !searched {
			slips[fault.File] = p.findSlips(fault.File)
		}
		for _, slip := range slips[fault.File] {
			if slip.InStructure || slip.Line == fault.Line {
				p.faults[i] = Fault{File: fault.File, Line: slip.Line, Message: slip.Cause}
				break
			}
		}
	}
}

func (p *parser) findSlips(file string) []yamlfile.Slip {
	if !isManifest(file) && !isJSON(file) && !isKustomization(file) {
		return nil
	}
	data, err := p.folder.Tree.read(file)
	if err != nil {
		return nil
	}
	return yamlfile.FindSlips(yamlfile.Text(data))
}
