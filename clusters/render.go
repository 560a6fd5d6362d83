// Package clusters holds the manifests that install Nebula, and renders and applies them.
// It also holds the example of a production fleet, which `nebula init` copies.
package clusters

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Image is the repository that releases are published to.
const Image = "ghcr.io/nebula-gitops/nebula"

// ManagerDeployment is the name of the manager's Deployment.
const ManagerDeployment = "nebula-manager"

const admissionDeployment = "nebula-admission"

// These are the places of NEBULA_PROVIDERS and NEBULA_COST_LABELS among the manager's variables in base/manager.yaml.
const (
	providersIndex  = 0
	costLabelsIndex = 1
)

// Options are changes to the manifests in base. The zero value makes none.
type Options struct {
	// Image is the image of both Deployments, with its tag or digest.
	Image string
	// Providers are the manager's providers. Nil keeps the default.
	Providers []string
	// CostLabels are the manager's cost labels. Nil keeps the default, and an empty list means none.
	CostLabels []string
	// Components are the optional parts to add, by their names in Components.
	Components []string
}

// Components returns the names of the install's optional parts.
func Components() []string {
	// Reading an embedded folder cannot fail.
	entries, _ := files.ReadDir("components")

	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// Render returns the install as YAML, just as kustomize builds it from the repository.
func Render(options Options) ([]byte, error) {
	overlay, err := options.overlay()
	if err != nil {
		return nil, err
	}

	// The files keep their places in the repository, because base refers to the CRDs by a relative path.
	disk := filesys.MakeFsInMemory()
	if err := copyTo(disk, "/clusters", files); err != nil {
		return nil, err
	}
	if err := copyTo(disk, "/api/v1alpha1", v1alpha1.CRDs()); err != nil {
		return nil, err
	}
	if err := disk.WriteFile("/clusters/kustomization.yaml", overlay); err != nil {
		return nil, err
	}

	// The legacy order puts the namespace and the CRDs first, and the webhook last.
	settings := krusty.MakeDefaultOptions()
	settings.Reorder = krusty.ReorderOptionLegacy
	built, err := krusty.MakeKustomizer(settings).Run(disk, "/clusters")
	if err != nil {
		return nil, err
	}
	return built.AsYaml()
}

// overlay returns a kustomization.yaml that applies the options to base.
func (o Options) overlay() ([]byte, error) {
	overlay := types.Kustomization{Resources: []string{"base"}}

	components := slices.Compact(slices.Sorted(slices.Values(o.Components)))
	for _, name := range components {
		if !slices.Contains(Components(), name) {
			return nil, fmt.Errorf("there is no component %q: use %s", name, strings.Join(Components(), ", "))
		}
		overlay.Components = append(overlay.Components, "components/"+name)
	}

	if o.Image != "" {
		overlay.Patches = append(overlay.Patches, containerPatch("", "image", o.Image))
	}
	if o.Providers != nil {
		overlay.Patches = append(overlay.Patches, managerEnvPatch(providersIndex, o.Providers))
	}
	if o.CostLabels != nil {
		overlay.Patches = append(overlay.Patches, managerEnvPatch(costLabelsIndex, o.CostLabels))
	}
	return yaml.Marshal(overlay)
}

// managerEnvPatch sets one of the manager's variables to a list.
func managerEnvPatch(index int, list []string) types.Patch {
	return containerPatch(ManagerDeployment, fmt.Sprintf("env/%d/value", index), strings.Join(list, ","))
}

// containerPatch replaces a field of a Deployment's container. An empty name means every Deployment.
func containerPatch(deployment, field, value string) types.Patch {
	target := &types.Selector{}
	target.Kind = "Deployment"
	target.Name = deployment
	return types.Patch{
		Target: target,
		Patch:  fmt.Sprintf("- {op: replace, path: /spec/template/spec/containers/0/%s, value: %q}", field, value),
	}
}

func copyTo(disk filesys.FileSystem, dir string, from fs.FS) error {
	return forEachFile(from, ".", func(name string, data []byte) error {
		return disk.WriteFile(path.Join(dir, name), data)
	})
}
