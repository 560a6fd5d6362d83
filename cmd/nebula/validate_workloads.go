package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/reconciler/admission"
	"github.com/nebula-gitops/nebula/sources"
)

// judgeWorkloads gives admission's verdict on the workloads in some files, for a manager that has every provider and has synced the fleet.
func judgeWorkloads(snapshot sources.Snapshot, files []string, stdin io.Reader) (validateResult, error) {
	enabled, err := newProviders(providerNames(), localHost{dataDir: "."}, nil)
	if err != nil {
		return validateResult{}, err
	}
	objects, faults := readManifests(files, stdin)
	storage, storageFaults := storageAmong(objects)
	faults = append(faults, storageFaults...)
	namespaces := namespacesAmong(objects)
	pvcs := pvcsByNamespace(storage.PVCs)
	pools := snapshot.Pools()
	fleet := admission.Fleet{Budgets: snapshot.Budgets(), Prices: catalog.New(snapshot.Catalog...), Nodes: admission.NodesOf(enabled)}

	result := newValidateResult(sources.Snapshot{}, nil)
	for _, object := range objects {
		if kind, miscased := miscasedKind(object); miscased {
			faults = append(faults, object.Fault("kind", "cannot work: Kubernetes knows this kind only as "+kind))
		}
		templates := admission.TemplatesOf(object.Unstructured)
		if len(templates) == 0 && admission.SeemsToOptIn(object.Unstructured) {
			result.Warnings = append(result.Warnings, object.Fault("metadata.labels", "was not checked: it has Nebula's labels, and no Pod template"))
		}
		namespace := cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
		fleet.Namespace = namespaces[namespace]
		fleet.Storage = &admission.Storage{PVCs: pvcs[namespace], PVs: storage.PVs, Classes: storage.Classes}
		for _, template := range templates {
			fleet.Pool = pools[template.Pod.Labels[v1alpha1.NodePoolLabel]]
			verdict := template.Judge(fleet)
			at := func(prefix string, lines []string) sources.Faults {
				var found sources.Faults
				for _, line := range lines {
					found = append(found, object.Fault(template.Path, prefix+line))
				}
				return found
			}
			faults = append(faults, at("cannot work: ", verdict.Faults)...)
			faults = append(faults, at("would be refused: ", verdict.Refusals)...)
			faults = append(faults, at("would not run: ", verdict.Waits)...)
			result.Warnings = append(result.Warnings, at("", verdict.Notes)...)
			result.Objects = append(result.Objects, inert.Name(object.ID()))
		}
	}
	if len(result.Objects) == 0 && len(faults) == 0 {
		faults = sources.Faults{{Message: fmt.Sprintf(`no Pod or Pod template in these files has the label %s: "true"`, v1alpha1.EnabledLabel)}}
	}

	result.Objects = slices.Compact(result.Objects)
	result.Faults = append(result.Faults, faults.Tidy()...)
	result.Warnings = result.Warnings.Tidy()
	result.Valid = len(faults) == 0
	return result, nil
}

// miscasedKind returns the built-in kind that an object's differs from only by its capitals.
func miscasedKind(object sources.Object) (string, bool) {
	for kind := range scheme.Scheme.KnownTypes(object.GroupVersionKind().GroupVersion()) {
		if kind != object.GetKind() && strings.EqualFold(kind, object.GetKind()) {
			return kind, true
		}
	}
	return "", false
}

// readManifests takes a dash for standard input.
func readManifests(files []string, stdin io.Reader) ([]sources.Object, sources.Faults) {
	var objects []sources.Object
	var faults sources.Faults
	for _, name := range files {
		found, fileFaults := readManifest(name, stdin)
		objects = append(objects, found...)
		faults = append(faults, fileFaults...)
	}
	return objects, faults
}

func readManifest(name string, stdin io.Reader) ([]sources.Object, sources.Faults) {
	if name == "-" {
		return sources.ReadObjects("stdin.yaml", stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, sources.Faults{{Message: err.Error()}}
	}
	defer file.Close()
	return sources.ReadObjects(name, file)
}

// namespacesAmong returns the namespaces that the files define, by name. The labels of any other are unknown.
func namespacesAmong(objects []sources.Object) map[string]*corev1.Namespace {
	namespaces := map[string]*corev1.Namespace{}
	for _, object := range objects {
		name := object.GetName()
		if object.ID() != "Namespace/"+name || namespaces[name] != nil {
			continue
		}
		all := labels.Merge(object.GetLabels(), labels.Set{corev1.LabelMetadataName: name})
		namespaces[name] = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: all}}
	}
	return namespaces
}
