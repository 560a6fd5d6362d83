package plan

import (
	"cmp"
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/sources"
)

// FieldChange is a difference in one field of an object. A side that lacks the
// field is empty. With no Field, the object itself is added or removed.
type FieldChange struct {
	Object string `json:"object"`
	Field  string `json:"field,omitempty"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

// fields has an object's values by path, with its defaults. A list is one value.
type fields map[string]string

// jsonToFlow makes JSON read like YAML's flow style.
var jsonToFlow = strings.NewReplacer(`":`, ": ", `,"`, ", ", `,{`, ", {", `"`, "")

// diffObjects lists every field of an added object, and no field of a removed one.
func diffObjects(before, after sources.Snapshot) []FieldChange {
	oldObjects := fieldsByObject(before)
	newObjects := fieldsByObject(after)

	changes := []FieldChange{}
	for _, id := range allKeys(oldObjects, newObjects) {
		if newObjects[id] == nil {
			changes = append(changes, FieldChange{Object: id, Before: "defined"})
			continue
		}
		if oldObjects[id] == nil {
			changes = append(changes, FieldChange{Object: id, After: "defined"})
		}
		changes = append(changes, diffFields(id, oldObjects[id], newObjects[id])...)
	}
	return changes
}

func diffFields(object string, before, after fields) []FieldChange {
	var changes []FieldChange
	for _, path := range allKeys(before, after) {
		if before[path] != after[path] {
			changes = append(changes, FieldChange{Object: object, Field: path, Before: before[path], After: after[path]})
		}
	}
	return changes
}

// allKeys returns the keys that are in either map, sorted.
func allKeys[V any](a, b map[string]V) []string {
	return sets.List(sets.KeySet(a).Union(sets.KeySet(b)))
}

func fieldsByObject(snapshot sources.Snapshot) map[string]fields {
	byID := map[string]fields{}
	for _, object := range snapshot.Objects {
		values := fields{}
		values.add("spec", object.Stored.Object["spec"])
		values.add("metadata", object.Stored.Object["metadata"])
		delete(values, "metadata.name")
		byID[object.ID()] = values
	}
	return byID
}

// add flattens a value into the paths under path.
func (f fields) add(path string, value any) {
	if mapping, ok := value.(map[string]any); ok {
		for key, inner := range mapping {
			f.add(path+"."+key, inner)
		}
		return
	}

	// The value was decoded from JSON, so encoding it cannot fail.
	text, _ := json.Marshal(value)
	// An empty string keeps its quotes, or it would look like a missing field.
	f[path] = cmp.Or(jsonToFlow.Replace(string(text)), `""`)
}
