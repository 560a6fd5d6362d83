package admission

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// The paths of the two webhooks.
const (
	podPath      = "/mutate-pod"
	workloadPath = "/warn-workload"
)

// Each webhook's reads end well within its timeoutSeconds.
const (
	podReadTimeout      = 3 * time.Second
	workloadReadTimeout = 1500 * time.Millisecond
)

// Routes serves both webhooks.
func (c *Cluster) Routes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.Handle(podPath, &admission.Webhook{Handler: admission.HandlerFunc(c.mutatePod)})
	routes.Handle(workloadPath, &admission.Webhook{Handler: admission.HandlerFunc(c.warnWorkload)})
	return routes
}

func (c *Cluster) mutatePod(ctx context.Context, request admission.Request) admission.Response {
	pod := &corev1.Pod{}
	if err := json.Unmarshal(request.Object.Raw, pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if !podspec.OptedIn(pod) {
		return admission.Allowed("")
	}
	pod.Namespace = request.Namespace
	// These would only make the comparison slower.
	pod.ManagedFields = nil
	// The patch is made between two encodings of ours, so it leaves alone the fields of a newer Kubernetes. A Pod always has one.
	before, _ := json.Marshal(pod)

	ctx, cancel := context.WithTimeout(ctx, podReadTimeout)
	defer cancel()
	fleet, err := c.FleetOf(ctx, pod)
	if err != nil {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	verdict := Admit(pod, fleet)
	warnings := verdict.warnings("the Pod will wait")
	if len(verdict.Refusals) > 0 {
		return admission.Denied(strings.Join(verdict.Refusals, "; ")).WithWarnings(warnings...)
	}
	after, _ := json.Marshal(pod)
	return admission.PatchResponseFromRaw(before, after).WithWarnings(warnings...)
}

// warnWorkload never refuses, as a workload's creation must not depend on Nebula.
func (c *Cluster) warnWorkload(ctx context.Context, request admission.Request) admission.Response {
	workload := &unstructured.Unstructured{}
	if workload.UnmarshalJSON(request.Object.Raw) != nil {
		return admission.Allowed("")
	}
	workload.SetNamespace(request.Namespace)
	ctx, cancel := context.WithTimeout(ctx, workloadReadTimeout)
	defer cancel()

	var warnings []string
	for _, template := range TemplatesOf(workload) {
		// A fleet that cannot be read gets a note of its own.
		fleet, _ := c.FleetOf(ctx, template.Pod)
		verdict := template.Judge(fleet)
		warnings = slices.Concat(warnings, prefixed("its Pods will be refused: ", verdict.Refusals), verdict.warnings("its Pods will wait"))
	}
	return admission.Allowed("").WithWarnings(warnings...)
}

// warnings has the notes last, as the API server drops what is past its limit.
func (v Verdict) warnings(willWait string) []string {
	return slices.Concat(prefixed("it cannot work: ", v.Faults), prefixed(willWait+": ", v.Waits), prefixed("", v.Notes))
}

func prefixed(prefix string, lines []string) []string {
	var warnings []string
	for _, line := range lines {
		warnings = append(warnings, inert.Message("Nebula: "+prefix+line))
	}
	return warnings
}
