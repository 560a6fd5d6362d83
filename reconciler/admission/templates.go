package admission

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// Template is a Pod that a workload would create.
type Template struct {
	// Path is where the workload has it, as in spec.template. It is empty for a Pod.
	Path   string
	Pod    *corev1.Pod
	faults []string
	// parallelism is how many of its Pods a Job runs at once. It is zero for any other workload.
	parallelism int64
}

// TemplatesOf finds the Pod templates anywhere in an object of any kind, and returns those that opt in, or seem meant to.
func TemplatesOf(workload *unstructured.Unstructured) []Template {
	found := map[string]map[string]any{}
	findTemplates(workload.Object, "", found)

	var templates []Template
	for _, path := range slices.Sorted(maps.Keys(found)) {
		template := Template{Path: path, parallelism: parallelismOf(workload)}
		if !hasOurLabel(found[path]) && !hasOurLabel(workload.Object) {
			continue
		}
		template.Pod, template.faults = podOf(workload, found[path])
		if !podspec.OptedIn(template.Pod) && len(template.faults) == 0 {
			template.faults = []string{fmt.Sprintf(`the Pod itself needs the label %s: "true"`, v1alpha1.EnabledLabel)}
		}
		if namespace := workload.GetNamespace(); namespace == metav1.NamespaceSystem || namespace == v1alpha1.Namespace {
			template.faults = append(template.faults, "Pods in "+namespace+" cannot opt in: use another namespace")
		}
		if spansNodes(workload, template.Pod) {
			template.faults = append(template.faults, podspec.SeveralNodes)
		}
		templates = append(templates, template)
	}
	return templates
}

func findTemplates(value any, path string, found map[string]map[string]any) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			findTemplates(item, fmt.Sprintf("%s[%d]", path, i), found)
		}
	case map[string]any:
		_, hasContainers, _ := unstructured.NestedFieldNoCopy(value, "spec", "containers")
		// A slip in the word containers must not hide a template.
		seemsOne := value["kind"] == "Pod" || strings.HasSuffix(path, ".template")
		if hasContainers || seemsOne && hasOurLabel(value) {
			found[strings.TrimPrefix(path, ".")] = value
			return
		}
		for key, item := range value {
			findTemplates(item, path+"."+key, found)
		}
	}
}

// SeemsToOptIn reports whether an object itself has one of Nebula's labels.
func SeemsToOptIn(object *unstructured.Unstructured) bool { return hasOurLabel(object.Object) }

// hasOurLabel leaves out an object that says in so many words that it does not opt in.
func hasOurLabel(object map[string]any) bool {
	value, _, _ := unstructured.NestedFieldNoCopy(object, "metadata", "labels")
	labels, _ := value.(map[string]any)
	return labels[v1alpha1.EnabledLabel] != "false" && cmp.Or(labels[v1alpha1.EnabledLabel], labels[v1alpha1.NodePoolLabel]) != nil
}

// podOf adds what the workload's controller and the API server would, as far as Nebula reads it.
func podOf(workload *unstructured.Unstructured, template map[string]any) (*corev1.Pod, []string) {
	pod := &corev1.Pod{}
	faults, whole := Decode(map[string]any{"metadata": template["metadata"], "spec": template["spec"]}, pod)
	if !whole {
		// To judge what could be read would only add faults that follow from this one.
		return &corev1.Pod{}, faults
	}
	if len(pod.Spec.Containers) == 0 {
		faults = append(faults, "spec.containers is empty")
	}

	pod.Namespace = workload.GetNamespace()
	if workload.GetKind() != "Pod" {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: workload.GetKind(), Name: workload.GetName(), Controller: new(true)}}
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			resources := &containers[i].Resources
			requests := corev1.ResourceList{}
			maps.Copy(requests, resources.Limits)
			maps.Copy(requests, resources.Requests)
			resources.Requests = requests
		}
	}
	addClaimTemplates(pod, workload)
	return pod, faults
}

// Decode fills a typed object from one that a file has, and returns what the API server would refuse in it.
// The object is whole if its only faults are unknown fields.
func Decode[Typed any](object map[string]any, into *Typed) (faults []string, whole bool) {
	// What was read from JSON or YAML always has a JSON form.
	text, _ := json.Marshal(object)
	unknownFields, err := kjson.UnmarshalStrict(text, into)
	if err != nil {
		return []string{explainDecoding(err)}, false
	}
	return linesOf(unknownFields...), true
}

// explainDecoding leaves Go's types and regular expressions out of the commonest slips.
func explainDecoding(err error) string {
	if errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) {
		return "an amount under resources, or a sizeLimit, has a unit that Kubernetes does not know: write it as in 16Gi, 16G or 500m"
	}
	slip, isSlip := errors.AsType[*json.UnmarshalTypeError](err)
	if !isSlip {
		return err.Error()
	}
	switch slip.Type.Kind() {
	case reflect.String:
		return fmt.Sprintf("%s must be text, and has a %s: put it in quotes", slip.Field, slip.Value)
	case reflect.Int32, reflect.Int64:
		return fmt.Sprintf("%s must be a whole number with no quotes, and has a %s", slip.Field, slip.Value)
	case reflect.Slice:
		return fmt.Sprintf("%s must be a list, and has a %s", slip.Field, slip.Value)
	default:
		return err.Error()
	}
}

// addClaimTemplates gives the Pod the volumes that a StatefulSet would.
func addClaimTemplates(pod *corev1.Pod, workload *unstructured.Unstructured) {
	value, _, _ := unstructured.NestedFieldNoCopy(workload.Object, "spec", "volumeClaimTemplates")
	claims, _ := value.([]any)
	for _, claim := range claims {
		var template corev1.PersistentVolumeClaimTemplate
		fields, _ := claim.(map[string]any)
		// The API server refuses a template that cannot be read.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &template)
		// Each Pod gets a new PVC from the template, as it does for an ephemeral volume.
		source := corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &template}}
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == template.Name })
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: template.Name, VolumeSource: source})
	}
}

// Judge gives the verdict that each of the template's Pods would get.
func (t Template) Judge(fleet Fleet) Verdict {
	pod := t.Pod.DeepCopy()
	verdict := Admit(pod, fleet)
	verdict.judgeParallelism(pod, t.parallelism, fleet)
	verdict.Faults = t.faults
	return verdict
}
