package sources

import (
	"io"

	"github.com/nebula-gitops/nebula/sources/internal/yamlfile"
)

// ReadObjects returns the objects of any kind in one YAML or JSON file, under the limits and with the messages of a fleet's files.
// Nothing has checked them against a schema.
func ReadObjects(name string, content io.Reader) ([]Object, Faults) {
	data, err := readLimited(content)
	p := &parser{folder: Folder{Tree: memoryTree{name: func() ([]byte, error) { return data, err }}}}

	var objects []Object
	for _, doc := range p.readDocuments(name) {
		if yamlfile.TextAt(doc.node, "kind") == "" {
			p.faults = append(p.faults, doc.fault("kind", "the document has no kind"))
			continue
		}
		objects = append(objects, newObject(doc))
	}
	// In another kind's fields, a slip such as a no-break space need not lead to any fault, and may hide one.
	for _, slip := range yamlfile.FindSlips(yamlfile.Text(data)) {
		if slip.InStructure && len(p.faults) == 0 {
			p.faults = append(p.faults, Fault{File: name, Line: slip.Line, Message: slip.Cause})
		}
	}
	p.blameSlips()
	return objects, p.faults
}
