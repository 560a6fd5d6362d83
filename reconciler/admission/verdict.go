package admission

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/placement"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
)

// Verdict is all that Nebula has to say about a Pod before it exists. Each entry names a field, and what to do.
type Verdict struct {
	// Refusals keep the Pod from being created.
	Refusals []string
	// Waits keep it from being placed.
	Waits []string
	// Faults are those of a template as written, or of its workload. Any of them means that it cannot work.
	Faults []string
	// Notes say what was changed, and where the Pod will run other than on a kubelet.
	Notes []string
}

func (v *Verdict) wait(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(v.Waits, line) {
		v.Waits = append(v.Waits, line)
	}
}

// judge looks past the first obstacle, so that one round of edits is enough. The Pod has been through admission.
func (v *Verdict) judge(pod *corev1.Pod, request ranking.Request, fleet Fleet) {
	for _, need := range podspec.Needs(pod) {
		if need.Fix == "" {
			request.Needs = append(request.Needs, need)
			continue
		}
		v.wait("no provider can honour %s: %s", need.Feature, need.Fix)
	}
	v.judgeVolumes(pod, &request, fleet)
	if err := podspec.CheckNonRoot(pod, nil); err != nil {
		v.wait("%v", err)
	}
	v.Notes = slices.Concat(v.Notes, calledServices(pod, fleet), podspec.Caveats(pod))

	poolName := pod.Labels[v1alpha1.NodePoolLabel]
	switch {
	case fleet.Prices == nil:
		v.Notes = append(v.Notes, "Nebula could not read the pool's offers just now; if the Pod waits, `nebula explain` says why")
	case fleet.Pool == nil:
		if poolName != "" {
			v.wait("NodePool %q does not exist: create it, or change the label %s", poolName, v1alpha1.NodePoolLabel)
		}
		v.judgeSelectors(pod, slices.Collect(maps.Values(fleet.Nodes)))
	default:
		v.judgePool(fleet)
		v.judgeBudgets(pod, fleet)
		v.judgeProviders(pod, request, fleet)
		v.judgeGPUTypes(request, fleet)
	}
}

// judgeVolumes adds what the Pod's PVCs ask of a provider to the request.
func (v *Verdict) judgeVolumes(pod *corev1.Pod, request *ranking.Request, fleet Fleet) {
	if fleet.Storage == nil {
		return
	}
	found, obstacles := fleet.Storage.Of(pod)
	volumes.AddTo(request, found)
	for _, obstacle := range obstacles {
		if obstacle.Lasts() {
			v.wait("%s", obstacle.Message)
		}
		if obstacle.Missing {
			// It may be the next object of the same file.
			v.Notes = append(v.Notes, obstacle.Message)
		}
	}
}

// judgeGPUTypes warns of a slip in a list, which would otherwise narrow the Pod's choice in silence.
func (v *Verdict) judgeGPUTypes(request ranking.Request, fleet Fleet) {
	if unoffered := slices.DeleteFunc(slices.Clone(request.GPUTypes), fleet.offers); len(unoffered) > 0 {
		v.Notes = append(v.Notes, fmt.Sprintf("NodePool %q has no offer of the GPU type %s", fleet.Pool.Name, strings.Join(unoffered, " or ")))
	}
}

func (v *Verdict) judgePool(fleet Fleet) {
	pool := fleet.Pool
	if v1alpha1.Paused(pool.Annotations) {
		v.wait("NodePool %q is paused: remove its annotation %s", pool.Name, v1alpha1.PausedAnnotation)
	}
	if conditions.GetReason(pool, meta.ReadyCondition) == v1alpha1.BudgetExhaustedReason {
		// What the pool has spent is not for everyone to see.
		v.wait("NodePool %q has spent its budget: raise it, or wait for its next period", pool.Name)
	}
	switch {
	case pool.Spec.NamespaceSelector == nil:
	case fleet.Namespace == nil:
		v.Notes = append(v.Notes, fmt.Sprintf("NodePool %q has a namespaceSelector, and the labels of the Pod's namespace are not known", pool.Name))
	default:
		if err := placement.CheckNamespace(pool, fleet.Namespace); err != nil {
			v.wait("%v: label the namespace, or use another pool", err)
		}
	}
}

// judgeProviders says nothing if one of the pool's providers would do. Otherwise it says all that stands against each.
func (v *Verdict) judgeProviders(pod *corev1.Pod, request ranking.Request, fleet Fleet) {
	pool := fleet.Pool.Spec
	state := ranking.State{Providers: map[string]ranking.Provider{}, Budgets: fleet.capsOf(pod)}
	var nodes []*corev1.Node
	for _, entry := range pool.Providers {
		if node := fleet.Nodes[entry.Name]; node != nil {
			state.Providers[entry.Name] = market.ProviderOf(node)
			nodes = append(nodes, node)
		}
	}
	// A selector that fits no Node is said once, and must not hide what else is wrong.
	if !v.judgeSelectors(pod, nodes) {
		pod = pod.DeepCopy()
		pod.Spec.NodeSelector = nil
		pod.Spec.Affinity = nil
	}

	var against []string
	for _, entry := range pool.Providers {
		if node := fleet.Nodes[entry.Name]; node != nil && !selects(pod, node) {
			continue
		}
		fit := ranking.FitOf(request, pool, entry, state)
		reasons := obstacles(pod, request, entry, fit, fleet, state)
		if len(reasons) == 0 {
			if len(fit.Forgone) > 0 {
				v.Notes = append(v.Notes, placement.Forgoes(entry.Name, fit))
			}
			if fit.Agent && ranking.BlocksEgress(pool) {
				v.Notes = append(v.Notes, "the pool blocks egress, but the Pod gets the agent, whose way in lets DNS queries out")
			}
			return
		}
		for _, reason := range reasons {
			against = append(against, entry.Name+": "+reason)
		}
	}
	v.Waits = append(v.Waits, against...)
}

// obstacles lists what keeps one provider from ever taking the Pod. Refusals that pass, and limits that are only full, are not among them.
func obstacles(pod *corev1.Pod, request ranking.Request, entry v1alpha1.PoolProvider, fit ranking.Fit, fleet Fleet, state ranking.State) []string {
	node := fleet.Nodes[entry.Name]
	if node == nil {
		return []string{"the provider is not enabled: add it to the manager's --providers"}
	}
	var reasons []string
	if why := lifecycle.Obstacle(pod, node); why != "" {
		reasons = append(reasons, why)
	}
	if len(fit.Missing) > 0 {
		reasons = append(reasons, fit.Rejection()+": "+remedy(fit))
	}

	// The offers are ranked as if the provider could do all that, for a pool that asks nothing of it.
	alone := fleet.Pool.Spec
	alone.Providers = []v1alpha1.PoolProvider{{Name: entry.Name, Regions: entry.Regions}}
	alone.Agent = ""
	alone.Egress = nil
	bare := ranking.Request{Shape: request.Shape, GPUTypes: request.GPUTypes}
	candidates := ranking.Rank(bare, alone, fleet.Prices, state)
	if len(candidates) > 0 && !ranking.AnyUsable(candidates) {
		return append(reasons, candidates[0].Rejection+" (`nebula price` lists the offers: ask for one of them, or change the pool)")
	}
	bare.Volumes = request.Volumes
	candidates = ranking.Rank(bare, alone, fleet.Prices, state)
	if len(candidates) > 0 && !ranking.AnyUsable(candidates) {
		// Of a provider's offers, only those that the pool allows get as far as the volumes.
		nearest := max(slices.IndexFunc(candidates, func(candidate ranking.Candidate) bool { return candidate.Elsewhere }), 0)
		return append(reasons, candidates[nearest].Rejection+": change the Pod's volumes, or the pool")
	}
	return reasons
}

func remedy(fit ranking.Fit) string {
	if fit.LacksOnlyAgent() && !slices.Equal(fit.Missing, []providers.Feature{providers.PublicPorts}) {
		return "do without, or use a pool and a provider with the agent"
	}
	return "do without, or use another provider"
}

// judgeSelectors reports whether one of the Nodes fits the Pod's selectors. If none does, it names each requirement that none meets.
func (v *Verdict) judgeSelectors(pod *corev1.Pod, nodes []*corev1.Node) bool {
	fitsAny := func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return selects(pod, node) })
	}
	if len(nodes) == 0 || fitsAny(pod) {
		return true
	}

	named := false
	for _, requirement := range requirementsOf(pod) {
		alone := &corev1.Pod{}
		lifecycle.Confine(alone)
		lifecycle.RequiredTerms(alone)[0].MatchExpressions[0] = requirement
		if fitsAny(alone) {
			continue
		}
		named = true
		fix := "remove it, or add its key to the pool's ignoreNodeSelectors and create the Pod again"
		if matches(ownKeys, requirement.Key) {
			fix = "remove it, or use another pool"
		}
		v.wait("no Node of the pool matches the node selector %s: %s", describe(requirement), fix)
	}
	if !named {
		v.wait("no Node of the pool matches the Pod's node selectors together, or its matchFields: remove them")
	}
	return false
}

func selects(pod *corev1.Pod, node *corev1.Node) bool {
	fits, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	return fits
}

// linesOf splits an error that errors.Join has made.
func linesOf(errs ...error) []string {
	if err := errors.Join(errs...); err != nil {
		return strings.Split(err.Error(), "\n")
	}
	return nil
}
