package sources

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/nebula-gitops/nebula/internal/remote"
)

// maxStaged bounds the files of one build. A base counts each time that it is used.
const maxStaged = 3000

// stage copies a kustomization, and all that it names, to a disk in memory, under
// names of our own. Kustomize would fetch any name that looks remote, and here it sees none.
type stage struct {
	*parser
	disk filesys.FileSystem
	// names pairs each staged name with the real one.
	names []string
	// open has the folders that are being staged, outermost first.
	open               []string
	resources, patches []document

	staged, bytes int
	// added is the most that the steps can add to an object, unless one multiplies it.
	steps, added int
	multiplies   bool
}

// supported lists the fields that neither run a plugin nor make another kind.
func supported() []string {
	return strings.Fields(`apiVersion kind metadata resources bases components namespace namePrefix nameSuffix labels commonLabels
		commonAnnotations patches patchesStrategicMerge patchesJson6902 replacements configurations images replicas sortOptions buildMetadata`)
}

func (s *stage) name(real string) string {
	s.staged++
	name := fmt.Sprintf("staged%05d", s.staged)
	s.names = append(s.names, name, real)
	return name
}

// kustomization stages a folder, and returns its name on the disk.
func (s *stage) kustomization(folder string) (dir string, d document, err error) {
	if slices.Contains(s.open, folder) {
		return "", d, fmt.Errorf("%s includes itself", folder)
	}
	s.open = append(s.open, folder)
	defer func() { s.open = s.open[:len(s.open)-1] }()
	if d.file, err = s.kustomizationFile(folder); err != nil {
		return "", d, err
	}
	dir, before := s.name(folder), len(s.faults)
	documents := s.documents(d.file)
	if len(documents) != 1 {
		if len(s.faults) == before {
			s.faults.add(d.file, 1, errors.New("a kustomization must be one YAML document"))
		}
		return dir, d, nil
	}
	d = documents[0]
	k := s.fields(d)
	s.rewrite(&k, d, dir)
	// It was decoded from JSON.
	data, _ := json.Marshal(k)
	s.added, s.steps = s.added+len(data), s.steps+1+len(k.Labels)
	s.multiplies = s.multiplies || len(k.Replacements)+len(k.Configurations)+len(k.Images)+len(k.Replicas) > 0 ||
		slices.ContainsFunc(k.Labels, func(l types.Label) bool { return len(l.FieldSpecs) > 0 })
	return dir, d, s.disk.WriteFile("/"+dir+"/kustomization.yaml", data)
}

func (s *stage) fields(d document) (k types.Kustomization) {
	content := maps.Clone(d.content)
	for _, field := range slices.Sorted(maps.Keys(content)) {
		if !slices.Contains(supported(), field) {
			s.faults = append(s.faults, d.fault(field, fmt.Sprintf("%q is not a kustomization field that Nebula supports; it runs no generator or plugin", field)))
			delete(content, field)
		}
	}
	data, _ := json.Marshal(content)
	s.faults.add(d.file, d.node.Line, k.Unmarshal(data))
	return k
}

// rewrite stages every path of a kustomization, and puts the staged name in its place.
func (s *stage) rewrite(k *types.Kustomization, d document, dir string) {
	replace := func(list string, index int, written *string, stage func(dir, name string) (string, error)) {
		if *written == "" {
			return
		}
		name, err := s.resolve(path.Dir(d.file), *written)
		if err == nil {
			*written, err = stage(dir, name)
		}
		if err != nil {
			s.faults = append(s.faults, d.fault(fmt.Sprintf("%s[%d]", list, index), err.Error()))
		}
	}
	for _, list := range []struct {
		field string
		paths []string
		stage func(dir, name string) (string, error)
	}{
		{"resources", k.Resources, s.resource}, {"components", k.Components, s.resource}, {"configurations", k.Configurations, s.patch},
		{"bases", k.Bases, s.resource}, //nolint:staticcheck // Deprecated, and still in use.
	} {
		for i := range list.paths {
			replace(list.field, i, &list.paths[i], list.stage)
		}
	}
	for field, patches := range map[string][]types.Patch{"patches": k.Patches, "patchesJson6902": k.PatchesJson6902} { //nolint:staticcheck // As above.
		for i := range patches {
			replace(field, i, &patches[i].Path, s.patch)
			s.inspect(d.file, []byte(patches[i].Patch), false)
		}
	}
	for i := range k.Replacements {
		replace("replacements", i, &k.Replacements[i].Path, s.patch)
	}
	for i, patches := 0, k.PatchesStrategicMerge; i < len(patches); i++ { //nolint:staticcheck // As above.
		if text := string(patches[i]); strings.ContainsAny(text, "{\n") {
			staged, _ := s.write(dir, d.file, []byte(text))
			patches[i] = types.PatchStrategicMerge(staged)
			s.inspect(d.file, []byte(text), false)
		} else {
			replace("patchesStrategicMerge", i, (*string)(&patches[i]), s.patch)
		}
	}
}

// resolve returns the name in the tree of a path that was written in a folder.
func (s *stage) resolve(folder, written string) (string, error) {
	name := path.Join(folder, written)
	switch {
	case strings.ContainsAny(written, ":?") || strings.HasPrefix(strings.ToLower(written), "github.com/"):
		return "", remote.Scrub(fmt.Errorf("%s is remote, and Nebula reads only this repository", written), "")
	case path.IsAbs(written) || name == ".." || strings.HasPrefix(name, "../"):
		return "", fmt.Errorf("%s is outside the repository", written)
	case s.staged > maxStaged || len(s.resources) > maxObjects || s.bytes > maxDownload:
		return "", fmt.Errorf("the build is larger than the limit of %d files, %d objects or 64 MiB", maxStaged, maxObjects)
	default:
		return clean(name), nil
	}
}

func (s *stage) write(dir, real string, data []byte) (string, error) {
	name := s.name(real)
	s.bytes += len(data)
	return name, s.disk.WriteFile("/"+dir+"/"+name, data)
}

// resource stages a file of objects, each marked with its origin, or else a base.
func (s *stage) resource(dir, name string) (string, error) {
	if _, err := s.Tree.read(name); errors.Is(err, fs.ErrNotExist) {
		base, _, err := s.kustomization(name)
		return "../" + base, err
	}
	var text []byte
	for _, d := range s.documents(name) {
		object := objectOf(d)
		if object.GetKind() == "" || object.GetName() == "" {
			s.faults = append(s.faults, d.fault("", "the object needs a kind and a metadata.name"))
		}
		marked := object.DeepCopy()
		// Annotations that are no map lose the mark, and are reported after the build.
		_ = unstructured.SetNestedField(marked.Object, strconv.Itoa(len(s.resources)), "metadata", "annotations", originAnnotation)
		s.resources = append(s.resources, d)
		data, _ := json.Marshal(marked.Object)
		text = slices.Concat(text, []byte("---\n"), data, []byte("\n"))
	}
	return s.write(dir, name, text)
}

// patch stages a file as it is.
func (s *stage) patch(dir, name string) (string, error) {
	data, err := s.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no file %s", name)
	} else if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	s.inspect(name, data, true)
	return s.write(dir, name, data)
}

// inspect checks and weighs a patch. Only in a file of its own can a line be pointed at.
func (s *stage) inspect(file string, data []byte, own bool) {
	weight, faults := s.weight, len(s.faults)
	for _, node := range s.nodes(file, data) {
		s.steps++
		var operations []map[string]any
		if d := (document{file: file, node: node}); node.Decode(&operations) == nil {
			s.steps += len(operations)
			s.multiplies = s.multiplies || slices.ContainsFunc(operations, func(o map[string]any) bool { return o["op"] == "copy" })
		} else if own && d.decode() == nil {
			s.patches = append(s.patches, d)
		}
	}
	s.added += s.weight - weight
	for i := faults; !own && i < len(s.faults); i++ {
		s.faults[i] = Fault{File: file, Message: fmt.Sprintf("line %d of an inline patch: %s", s.faults[i].Line, s.faults[i].Message)}
	}
}
