package sources

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// Folder is the part of a tree that a source applies.
type Folder struct {
	Tree Tree
	Path string
	// AllowEmpty accepts a folder that is missing or has no NodePool, which otherwise suggests a wrong path.
	AllowEmpty bool
	// Untrusted refuses a kustomization whose build could take unbounded time or memory.
	Untrusted bool

	// ignore has patterns as in a .sourceignore, which win over those in the tree.
	ignore string
}

// parser collects the snapshot and the faults of one Folder.
type parser struct {
	folder   Folder
	snapshot Snapshot
	faults   Faults

	// yamlSize is the size of all YAML so far, with its aliases written out.
	yamlSize int
	// readBytes is the size of all files that were parsed, and searchedBytes that of all JSON files.
	readBytes     int
	searchedBytes int
	// priceBytes is the size of all price files so far. They must fit in one ConfigMap.
	priceBytes int
}

// givenUp reports whether there is a fault after which reading on would only take time.
func (p *parser) givenUp() bool {
	return p.faults.Full() || p.yamlSize > maxYAML || p.readBytes > maxRead || p.searchedBytes > maxSearched
}

// Parse reads a folder's manifests or kustomization, and its catalog/<provider>.csv
// files. It finds every fault that the API server's schema and rules would. If there
// are faults, the snapshot has what could be read, and must not be applied.
func (f Folder) Parse() (Snapshot, Faults) {
	const emptyAdvice = "check the path, or set allowEmpty"

	f.Path = cleanPath(f.Path)
	p := &parser{folder: f}

	entries, err := f.Tree.list(f.Path)
	if err != nil {
		p.faults.addError(f.Path, 0, err)
	}
	if err == nil && len(entries) == 0 && !f.AllowEmpty {
		return Snapshot{}, Faults{{Message: fmt.Sprintf("there is no folder %q: %s", f.Path, emptyAdvice)}}
	}

	inputs := p.withoutIgnored(p.inputsAmong(entries), p.readIgnoreRules(entries))
	objects := p.readEntries(inputs)
	if len(objects) > maxObjects {
		return Snapshot{}, Faults{{Message: fmt.Sprintf("there are more objects than the limit of %d", maxObjects)}}
	}
	p.checkDuplicates(objects)
	for _, object := range objects {
		if p.faults.Full() {
			break
		}
		p.admit(object)
	}
	p.blameSlips()

	if len(p.faults) == 0 && len(p.snapshot.Pools()) == 0 && !f.AllowEmpty {
		advice := emptyAdvice
		if len(p.snapshot.Ignored) > 0 {
			advice = fmt.Sprintf("%s is skipped, by a %s or for its size", p.snapshot.Ignored[0], ignoreFile)
		}
		p.faults = Faults{{Message: fmt.Sprintf("there is no NodePool in folder %q: %s", f.Path, advice)}}
	}

	slices.Sort(p.snapshot.OtherInputs)
	p.snapshot.OtherInputs = slices.Compact(p.snapshot.OtherInputs)
	return p.snapshot, p.faults
}

// inputsAmong returns the files that concern the folder, and the links, behind which such files may be.
func (p *parser) inputsAmong(entries []entry) []entry {
	var inputs []entry
	for _, file := range entries {
		relative, _ := relativeTo(p.folder.Path, file.name)
		if isInput(relative) || (file.link && !isHidden(relative)) {
			inputs = append(inputs, file)
		}
	}
	return inputs
}

// readEntries adds the price files to the snapshot, and returns the objects, unchecked.
// As in Flux, a kustomization decides what is read from its folder and all below it.
func (p *parser) readEntries(entries []entry) []Object {
	var names []string
	hasKustomization := map[string]bool{}
	for _, file := range entries {
		names = append(names, file.name)
		if isKustomization(file.name) {
			hasKustomization[parentOf(file.name)] = true
		}
	}
	prefetch(p.folder.Tree, names)

	var objects []Object
	built := map[string]bool{}
	for _, file := range entries {
		if len(objects) > maxObjects || p.givenUp() {
			break
		}

		relative, _ := relativeTo(p.folder.Path, file.name)
		root, kustomized := p.outermostKustomization(file.name, hasKustomization)
		switch {
		case isPriceFile(relative):
			p.addPriceFile(file.name, strings.TrimPrefix(relative, priceFolder+"/"))
		case file.link && (!kustomized || relative == priceFolder):
			// Skipping the link could prune all that is behind it.
			p.faults.addError(file.name, 0, errSymlink)
		case isNamedForProvider(file.name):
			rightPlace := path.Join(p.folder.Path, priceFolder, path.Base(file.name))
			p.faults.addError(file.name, 0, fmt.Errorf("prices are read only from %s", rightPlace))
		case !kustomized:
			objects = append(objects, p.readManifest(file.name)...)
		case !built[root]:
			built[root] = true
			objects = append(objects, p.kustomize(root)...)
		}
	}
	return objects
}

// readManifest returns the objects of a file that no kustomization covers.
func (p *parser) readManifest(file string) []Object {
	read := p.readDocuments
	if isJSON(file) {
		read = p.readJSONDocuments
	}

	var objects []Object
	for _, doc := range read(file) {
		objects = append(objects, newObject(doc))
	}
	return objects
}

// outermostKustomization returns the highest folder above a file, up to the source's own, that has a kustomization.
func (p *parser) outermostKustomization(name string, hasKustomization map[string]bool) (string, bool) {
	outermost := ""
	found := false
	for name != p.folder.Path && name != "" {
		name = parentOf(name)
		if hasKustomization[name] {
			outermost = name
			found = true
		}
	}
	return outermost, found
}

// readFile reads a file of the tree, and lists it in OtherInputs if it belongs there.
func (p *parser) readFile(name string) ([]byte, error) {
	if !Concerns(p.folder.Path, name) {
		p.snapshot.OtherInputs = append(p.snapshot.OtherInputs, name)
	}
	data, err := p.folder.Tree.read(name)
	p.readBytes += len(data)
	if p.readBytes > maxRead {
		return nil, errTooMuchRead
	}
	return data, err
}

// addPriceFile reads the file at source, whose name within the price folder is name.
func (p *parser) addPriceFile(source, name string) {
	file, err := p.readPriceFile(source, name)
	if err != nil {
		p.faults.addError(source, 0, err)
		return
	}
	p.snapshot.Catalog = append(p.snapshot.Catalog, file)
}

func (p *parser) readPriceFile(source, name string) (catalog.File, error) {
	data, readErr := p.readFile(source)
	p.priceBytes += len(data)
	file := catalog.File{Name: name, Source: source, Data: data}

	for _, earlier := range p.snapshot.Catalog {
		if earlier.Provider() == file.Provider() {
			return catalog.File{}, fmt.Errorf("%s already has this provider's prices", earlier.Source)
		}
	}
	if readErr != nil {
		return catalog.File{}, readErr
	}
	if err := file.Check(); err != nil {
		return catalog.File{}, err
	}
	if p.priceBytes > maxFile {
		return catalog.File{}, errors.New("the price files together are larger than the limit of 1 MiB")
	}
	return file, nil
}

func (p *parser) checkDuplicates(objects []Object) {
	seen := map[string]Object{}
	for _, object := range objects {
		first, duplicate := seen[object.ID()]
		if !duplicate || object.GetName() == "" {
			seen[object.ID()] = object
			continue
		}
		location := first.Fault("metadata.name", "")
		message := fmt.Sprintf("it is already defined at %s:%d", location.File, location.Line)
		p.faults = append(p.faults, object.Fault("metadata.name", message))
	}
}

// admit validates an object. If it is of a kind that a source may apply, it joins the snapshot, with its Stored form.
func (p *parser) admit(object Object) {
	groupVersion := v1alpha1.GroupVersion()
	schema, knownKind := crdSchemas()[object.GetKind()]
	if knownKind && object.GetAPIVersion() == groupVersion.String() {
		p.faults = append(p.faults, schema.admit(&object)...)
		p.snapshot.Objects = append(p.snapshot.Objects, object)
		return
	}

	wrongField := "kind"
	if knownKind {
		wrongField = "apiVersion"
	}
	message := fmt.Sprintf("kind %q of %q is not a NodePool, a Budget or a CostReport of %s", object.GetKind(), object.GetAPIVersion(), groupVersion)
	p.faults = append(p.faults, object.definition().fault(wrongField, message))
}
