package admission

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// parallelismOf returns how many Pods a Job, or each Job of a CronJob, runs at once. It is zero if the workload does not say.
func parallelismOf(workload *unstructured.Unstructured) int64 {
	var path []string
	switch workload.GetKind() {
	case "Job":
		path = []string{"spec"}
	case "CronJob":
		path = []string{"spec", "jobTemplate", "spec"}
	default:
		return 0
	}

	parallelism, _, _ := unstructured.NestedNumberAsFloat64(workload.Object, append(path, "parallelism")...)
	completions, bounded, _ := unstructured.NestedNumberAsFloat64(workload.Object, append(path, "completions")...)
	if bounded {
		return int64(min(parallelism, completions))
	}
	return int64(parallelism)
}

// judgeParallelism warns of a Job that its limits can never hold whole. Nebula places each Pod by itself, so
// those that fit are bought, and are paid for even if all they do is wait for the others.
func (v *Verdict) judgeParallelism(pod *corev1.Pod, parallelism int64, fleet Fleet) {
	_, request, err := podspec.Request(pod)
	if parallelism < 2 || err != nil || fleet.Pool == nil || fleet.Prices == nil {
		return
	}
	request.Needs = podspec.Needs(pod)

	state := ranking.State{Providers: map[string]ranking.Provider{}, Budgets: fleet.capsOf(pod)}
	for name, node := range fleet.Nodes {
		if selects(pod, node) {
			state.Providers[name] = market.ProviderOf(node)
		}
	}

	candidates := ranking.Rank(request, fleet.Pool.Spec, fleet.Prices, state)
	tightest := scopes.Pool(fleet.Pool.Name)
	most := mostAtOnce(candidates, fleet.Pool.Spec.Limits.UsageLimits)
	for _, budget := range state.Budgets {
		if fits := mostAtOnce(candidates, budget.Limits); fits < most {
			tightest = scopes.Budget(budget.Budget)
			most = fits
		}
	}
	// A Job of which no Pod fits has been told so already.
	if most == 0 || int64(most) >= parallelism {
		return
	}
	v.Notes = append(v.Notes, fmt.Sprintf(
		"the Job's parallelism asks for %d Pods at once, and the limits of %s hold at most %d, "+
			"so part of the Job may run and be billed while the rest waits: lower parallelism, or raise the limits",
		parallelism, tightest, most))
}

func mostAtOnce(candidates []ranking.Candidate, limits v1alpha1.UsageLimits) int {
	var most int
	for _, candidate := range candidates {
		if candidate.Rejection == "" {
			most = max(most, candidate.MostAtOnce(limits))
		}
	}
	return most
}
