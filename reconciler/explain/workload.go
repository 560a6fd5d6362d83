package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/admission"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// KindOf takes the names that kubectl has for a Job and a Deployment.
func KindOf(name string) (schema.GroupVersionKind, bool) {
	switch strings.ToLower(name) {
	case "job", "jobs", "job.batch":
		return schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "Job"}, true
	case "deploy", "deployment", "deployments", "deployment.apps":
		return schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}, true
	default:
		return schema.GroupVersionKind{}, false
	}
}

// Workload explains the one of a workload's Pods that most needs it. If there is none, it judges the template.
func Workload(ctx context.Context, cluster client.Reader, kind schema.GroupVersionKind, key client.ObjectKey) (Explanation, error) {
	workload := &unstructured.Unstructured{}
	workload.SetGroupVersionKind(kind)
	if err := cluster.Get(ctx, key, workload); err != nil {
		return Explanation{}, err
	}
	pods, err := podsOf(ctx, cluster, workload)
	if err != nil {
		return Explanation{}, err
	}
	verdict, optsIn, err := judgeTemplate(ctx, cluster, workload)
	if err != nil {
		return Explanation{}, err
	}
	var cost *Cost
	if optsIn {
		cost = costOfJob(workload, pods)
	}
	if len(pods) == 0 {
		return Explanation{Summary: whyNoPod(workload, verdict, optsIn), Cost: cost}, nil
	}

	pod := slices.MaxFunc(pods, func(a, b corev1.Pod) int {
		return cmp.Or(cmp.Compare(urgency(&a), urgency(&b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	explanation, err := Pod(ctx, cluster, client.ObjectKeyFromObject(&pod))
	explanation.Summary = fmt.Sprintf("Pod %s (1 of %d): %s", pod.Name, len(pods), explanation.Summary)
	explanation.Cost = cost
	if len(verdict.Refusals) > 0 {
		// The Pods that exist are from before a rollout that is stuck.
		explanation.Summary = "Each new Pod is refused: " + strings.Join(verdict.Refusals, "; ") + ". " + explanation.Summary
	}
	return explanation, err
}

// urgency puts a Pod that waits before one that runs, and that before one that has ended.
func urgency(pod *corev1.Pod) int {
	switch {
	case lifecycle.Terminal(pod) || pod.DeletionTimestamp != nil:
		return 0
	case lifecycle.Gated(pod) || lifecycle.AwaitsInstance(pod):
		return 2
	default:
		return 1
	}
}

func podsOf(ctx context.Context, cluster client.Reader, workload *unstructured.Unstructured) ([]corev1.Pod, error) {
	fields, _, _ := unstructured.NestedMap(workload.Object, "spec", "selector")
	var labelSelector metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &labelSelector); err != nil {
		return nil, err
	}
	selector, err := metav1.LabelSelectorAsSelector(&labelSelector)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	err = cluster.List(ctx, &pods, client.InNamespace(workload.GetNamespace()), client.MatchingLabelsSelector{Selector: selector})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !belongsTo(&pod, workload) }), err
}

// belongsTo tells apart workloads that share a selector. It goes by a ReplicaSet's name, so the user need not be able to read that.
func belongsTo(pod *corev1.Pod, workload *unstructured.Unstructured) bool {
	owner := metav1.GetControllerOf(pod)
	replicaSet := workload.GetName() + "-" + pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	return owner != nil && (owner.UID == workload.GetUID() || owner.Name == replicaSet)
}

func judgeTemplate(ctx context.Context, cluster client.Reader, workload *unstructured.Unstructured) (verdict admission.Verdict, optsIn bool, err error) {
	templates := admission.TemplatesOf(workload)
	if len(templates) == 0 {
		return admission.Verdict{}, false, nil
	}
	fleet, err := admission.NewCluster(cluster, cluster).FleetOf(ctx, templates[0].Pod)
	if apierrors.IsForbidden(err) {
		// Without its pool, the template would seem to be refused for selectors that the pool may ignore.
		return admission.Verdict{}, true, nil
	}
	return templates[0].Judge(fleet), true, err
}

func whyNoPod(workload *unstructured.Unstructured, verdict admission.Verdict, optsIn bool) string {
	switch {
	case !optsIn:
		return fmt.Sprintf("Not Nebula's: the Pod template lacks the label %s=true.", v1alpha1.EnabledLabel)
	case len(verdict.Refusals) > 0:
		return "No Pod, as each is refused: " + strings.Join(verdict.Refusals, "; ") + "."
	case len(verdict.Faults)+len(verdict.Waits) > 0:
		return "No Pod, and one would not run: " + strings.Join(slices.Concat(verdict.Faults, verdict.Waits), "; ") + "."
	default:
		return "No Pod, and Nebula would refuse none; `kubectl describe` shows what the " + workload.GetKind() + " does."
	}
}
