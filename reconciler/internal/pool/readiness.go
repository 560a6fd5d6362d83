package pool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
)

// showReadiness calls a pool Ready while it can launch on at least one of its providers.
func (c *Controller) showReadiness(pool *v1alpha1.NodePool, prices *catalog.Catalog, budget quota.BudgetStatus) {
	if err := c.checkSpec(pool); err != nil {
		conditions.MarkStalled(pool, v1alpha1.InvalidSpecReason, "%v", err)
		conditions.MarkFalse(pool, meta.ReadyCondition, v1alpha1.InvalidSpecReason, "%v", err)
		return
	}
	conditions.Delete(pool, meta.StalledCondition)

	var faults, caveats []string
	for _, entry := range pool.Spec.Providers {
		if fault := c.faultOf(entry, pool, prices); fault != "" {
			faults = append(faults, entry.Name+": "+fault)
			continue
		}
		caveats = append(caveats, regionCaveats(entry, prices)...)
		caveats = append(caveats, c.egressCaveats(entry.Name, pool.Spec.Egress)...)
	}
	usable := len(pool.Spec.Providers) - len(faults)
	count := fmt.Sprintf("%d of %d providers usable", usable, len(pool.Spec.Providers))
	health := strings.Join(slices.Concat([]string{count}, faults, caveats), "; ")

	budgetReason, budgetMessage := budget.PendingReason()
	switch {
	case v1alpha1.Paused(pool.Annotations):
		conditions.MarkFalse(pool, meta.ReadyCondition, v1alpha1.PausedReason,
			"new launches are held by the annotation %s", v1alpha1.PausedAnnotation)
	case budgetReason != "":
		conditions.MarkFalse(pool, meta.ReadyCondition, budgetReason, "%s", budgetMessage)
	case usable == 0:
		conditions.MarkFalse(pool, meta.ReadyCondition, v1alpha1.ProviderUnavailableReason, "%s", health)
	default:
		conditions.MarkTrue(pool, meta.ReadyCondition, meta.SucceededReason, "%s", health)
	}
}

// checkSpec finds what the schema cannot.
func (c *Controller) checkSpec(pool *v1alpha1.NodePool) error {
	if _, err := metav1.LabelSelectorAsSelector(pool.Spec.NamespaceSelector); err != nil {
		return fmt.Errorf("namespaceSelector: %w", err)
	}
	if pool.Spec.Budget == nil {
		return nil
	}
	_, err := accrual.BudgetPeriod(pool.Spec.Budget, c.Clock.Now())
	return err
}

// faultOf says why the pool can launch nothing on a provider, or is empty.
func (c *Controller) faultOf(entry v1alpha1.PoolProvider, pool *v1alpha1.NodePool, prices *catalog.Catalog) string {
	provider, enabled := c.Providers[entry.Name]
	if !enabled {
		if err := catalog.CheckProvider(entry.Name); err != nil {
			return err.Error()
		}
		return "not enabled in the manager's --providers"
	}
	for _, feature := range providers.PoolFeatures(pool.Spec, entry) {
		if !slices.Contains(provider.Capabilities().Features, feature) {
			return "cannot honour " + string(feature)
		}
	}
	if why, sure := providers.WhyNoAgent(provider); why != "" && sure && pool.Spec.Agent == v1alpha1.AgentAlways {
		return "cannot honour " + string(providers.Agent) + " (" + why + ")"
	}
	if err := prices.Fault(entry.Name); err != nil {
		return err.Error()
	}
	for _, block := range pool.Status.Blocked {
		if block.Provider == entry.Name && block.Scope == v1alpha1.BlockAccount {
			return cmp.Or(block.Message, string(block.Reason))
		}
	}
	return ""
}

// regionCaveats names the regions that a provider is not known to have. It stays usable, as it may have a new one.
func regionCaveats(entry v1alpha1.PoolProvider, prices *catalog.Catalog) []string {
	var caveats []string
	for _, region := range entry.Regions {
		if err := prices.CheckRegion(entry.Name, region); err != nil {
			caveats = append(caveats, err.Error())
		}
	}
	return caveats
}

// egressCaveats says where a provider departs from the pool's egress rule. It stays
// usable, as a rule that only needs what the provider allows must go on working.
func (c *Controller) egressCaveats(provider string, egress *v1alpha1.Egress) []string {
	explainer, explains := c.Providers[provider].(providers.EgressExplainer)
	if !explains || egress == nil {
		return nil
	}
	var caveats []string
	for _, caveat := range explainer.EgressCaveats(*egress) {
		caveats = append(caveats, "on "+provider+", "+caveat)
	}
	return caveats
}
