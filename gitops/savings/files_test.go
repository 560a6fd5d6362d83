package savings

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/sources"
)

const poolHead = "apiVersion: nebula.inftyai.com/v1alpha1\nkind: NodePool\nmetadata: {name: training}\n"

var (
	otherPool = strings.Replace(poolHead, "training", "other", 1) + "spec: {providers: [{name: aws}]}\n"
	removed   = regexp.MustCompile(`«[^»]*»`)
	added     = regexp.MustCompile(`‹[^›]*›`)
)

func edit(t *testing.T, change Edit, files map[string]string) ([]sources.EditedFile, error) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		path := filepath.Join(root, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}

	var edited []sources.EditedFile
	var editErr error
	err = sources.Clone(root).ReadWorkingTree(t.Context(), func(tree sources.Tree) {
		edited, editErr = editFolder(sources.Folder{Tree: tree, Path: "fleet"}, Saving{Pool: "training", Edit: change})
	})
	if err != nil {
		t.Fatal(err)
	}
	return edited, editErr
}

// Each case marks what the edit removes as «this», and what it adds as ‹this›.
func TestAnEditChangesNoOtherByte(t *testing.T) {
	anyRegion := dropRegions(0, "modal")
	addRunPod := addProvider("runpod", v1alpha1.Ordered)
	for name, test := range map[string]struct {
		edit Edit
		text string
	}{
		"a list in brackets":    {preferSpot(), "# Ours.\nspec:\n  capacityTypes:   [ ‹Spot, ›OnDemand ]  # For now.\n  providers: [{name: modal}]\n"},
		"a list with dashes":    {preferSpot(), "spec:\n    providers: [{name: modal}]\n    capacityTypes:\n      - ‹'Spot'\n      - ›'OnDemand' # Safe.\n"},
		"another order":         {preferSpot(), "spec: {providers: [{name: modal}], capacityTypes: [«OnDemand»‹Spot›, «Spot»‹OnDemand›]}"},
		"a new field":           {useLowestPrice(), "spec:\n  providers:\n  - name: modal # Ünï.\n    regions: [\n      us, # Near.\n    ] # End.‹\n  strategy: LowestPrice›\n\n# Last.\n"},
		"no last line break":    {useLowestPrice(), "spec:\n  providers: [{name: modal}]‹\n  strategy: LowestPrice›"},
		"a new field in braces": {useLowestPrice(), "spec: {providers: [{name: modal}], limits: {}‹, strategy: LowestPrice›}\n"},
		"a quoted value":        {useLowestPrice(), "spec: {strategy: «\"Ordered\"»‹\"LowestPrice\"›, providers: [{name: modal}]}\n"},
		"a field goes":          {anyRegion, "spec:\n  providers:\n  - name: modal«\n    regions:\n    - uk\n    - eu»\n  - name: aws\n    regions: [us]\n"},
		"its comment stays":     {anyRegion, "spec:\n  providers:\n  - name: modal\n    «regions: [uk] »# By law.\n"},
		"a first field goes":    {anyRegion, "spec:\n  providers:\n  - «regions: [uk]\n    »name: modal\n"},
		"one in braces goes":    {anyRegion, "spec:\n  providers: [{name: modal«, regions: [uk]»}]\n"},
		"a provider":            {addRunPod, "spec:\n  providers:\n    - name: modal\n      regions: [uk] # Near.‹\n    - name: runpod›\n  strategy: «Ordered»‹LowestPrice›\n"},
		"a provider in braces":  {addRunPod, "spec:\n  strategy: LowestPrice\n  providers:\n  - {name: modal}‹\n  - {name: runpod}›\n"},
	} {
		for form, save := range map[string]func(string) string{
			"as it is":         func(text string) string { return poolHead + text },
			"from Windows":     func(text string) string { return "\ufeff" + strings.ReplaceAll(poolHead+text, "\n", "\r\n") },
			"after other pool": func(text string) string { return otherPool + "---\n" + poolHead + text },
		} {
			before, after := bothSides(save(test.text))
			files, err := edit(t, test.edit, map[string]string{"fleet/pools.yaml": before})
			if err != nil || len(files) != 1 {
				t.Errorf("%s, %s: got %v, %v", name, form, files, err)
				continue
			}
			if diff := cmp.Diff(after, string(files[0].After)); diff != "" {
				t.Errorf("%s, %s (-want +got):\n%s", name, form, diff)
			}
		}
	}
}

func bothSides(marked string) (before, after string) {
	before = strings.NewReplacer("«", "", "»", "").Replace(added.ReplaceAllString(marked, ""))
	after = strings.NewReplacer("‹", "", "›", "").Replace(removed.ReplaceAllString(marked, ""))
	return before, after
}

func TestJSONStaysJSON(t *testing.T) {
	before, after := bothSides(`{
  "apiVersion": "nebula.inftyai.com/v1alpha1", "kind": "NodePool",
  "metadata": {"annotations": {"note": "für \"alle\""}, "name": "training"}, "spec": {
    "providers": [{"name": "modal"}‹, {"name": "runpod"}›]‹,
    "strategy": "LowestPrice"›
  }
}`)
	files, err := edit(t, addProvider("runpod", v1alpha1.Ordered), map[string]string{"fleet/pool.json": before})
	if err != nil || string(files[0].After) != after || string(files[0].Before) != before {
		t.Errorf("got %s, %v", files, err)
	}
}

func TestUnderAnOverlayTheFileThatSetsTheFieldIsEditedOrNone(t *testing.T) {
	const base = poolHead + "spec:\n  providers: [{name: modal}]\n  capacityTypes: [OnDemand]\n"
	const onBase = "resources: [../base/pool.yaml]\n"
	const inline = "patches:\n- target: {kind: NodePool}\n  patch: '- {op: replace, path: /spec/capacityTypes, value: [OnDemand]}'\n"
	const twoPools = "{apiVersion: v1, kind: List, items: [\n" +
		"{apiVersion: nebula.inftyai.com/v1alpha1, kind: NodePool, metadata: {name: training}, spec: &spec {providers: [{name: modal}], capacityTypes: [OnDemand]}},\n" +
		"{apiVersion: nebula.inftyai.com/v1alpha1, kind: NodePool, metadata: {name: serving}, spec: *spec}]}"

	for want, files := range map[string]map[string]string{
		"base/pool.yaml":   {"fleet/kustomization.yaml": onBase},
		"fleet/patch.yaml": {"fleet/kustomization.yaml": onBase + "patches: [{path: patch.yaml}]", "fleet/patch.yaml": poolHead + "spec: {capacityTypes: [OnDemand]}"},
		"more or less":     {"fleet/kustomization.yaml": onBase + inline},
		"or an anchor":     {"fleet/pools.yaml": twoPools},
		"does not have":    {"fleet/kustomization.yaml": onBase + "namePrefix: prod-"},
		"has this change":  {"fleet/pool.yaml": strings.Replace(base, "[OnDemand]", "[Spot, OnDemand]", 1)},
	} {
		files["base/pool.yaml"] = base
		edited, err := edit(t, preferSpot(), files)
		switch {
		case err != nil && !strings.Contains(err.Error(), want):
			t.Errorf("got %v, not %s", err, want)
		case err == nil && (len(edited) != 1 || edited[0].Path != want):
			t.Errorf("got %s, not %s", edited, want)
		}
	}
}
