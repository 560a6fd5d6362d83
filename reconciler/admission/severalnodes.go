package admission

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
)

// spansNodes reports whether a workload has several Pods that work together over the network.
func spansNodes(workload *unstructured.Unstructured, pod *corev1.Pod) bool {
	spec, _ := workload.Object["spec"].(map[string]any)
	switch workload.GetKind() {
	case "RayCluster", "RayJob", "RayService":
		// Even a head with no workers is reached through a Service.
		return true
	case "LeaderWorkerSet":
		return countAt(spec["leaderWorkerTemplate"], "size") > 1
	case "Job":
		return pod.Spec.Subdomain != "" && countAt(spec, "parallelism") > 1
	}

	// Kubeflow's kinds have their roles in a field such as pytorchReplicaSpecs.
	pods := 0.0
	for key, value := range spec {
		if roles, _ := value.(map[string]any); strings.HasSuffix(key, "ReplicaSpecs") {
			for _, role := range roles {
				pods += countAt(role, "replicas")
			}
		}
	}
	return pods > 1
}

// countAt returns 1 for a field that is not set, as each of these kinds does.
func countAt(object any, field string) float64 {
	fields, _ := object.(map[string]any)
	// A number's Go type depends on what has read it, and its JSON form does not.
	text, _ := json.Marshal(fields[field])
	var count *float64
	_ = json.Unmarshal(text, &count)
	return ptr.Deref(count, 1)
}
