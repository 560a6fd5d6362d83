package doctor

import (
	"cmp"
	"context"
	"errors"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

func (d *Doctor) checkSources(ctx context.Context) {
	var sources v1alpha1.GitSourceList
	if err := d.Cluster.List(ctx, &sources); err != nil {
		d.record("the GitSources", err, fixRights)
	}
	for _, source := range sources.Items {
		d.checkSource(ctx, &source)
	}
}

// checkSource checks a GitSource, and each optional feature that it uses.
func (d *Doctor) checkSource(ctx context.Context, source *v1alpha1.GitSource) {
	if source.Spec.Suspend {
		d.record("GitSource "+source.Name, errors.New("it is suspended"), "set spec.suspend to false")
	} else {
		d.checkReady("GitSource", source)
	}

	if ref := source.Spec.WebhookSecretRef; ref != nil {
		fix := "kubectl -n nebula-system create secret generic " + ref.Name + " --from-literal token=…, or remove spec.webhookSecretRef"
		d.record("the webhook Secret of "+source.Name, d.webhookSecretFault(ctx, ref.Name), fix)
	}

	lastRefresh := source.Status.LastPriceRefresh
	if source.Spec.PriceRefresh != nil && lastRefresh != nil && lastRefresh.Error != "" {
		fix := "mend that, and run `nebula catalog refresh --source " + source.Name + "`"
		d.record("the price refresh of "+source.Name, errors.New(lastRefresh.Error), fix)
	}

	if forge := source.Spec.Forge; forge != nil {
		fix := "put a token with those rights in the key token of Secret " + forge.SecretRef.Name
		d.record("the forge of "+source.Name, d.Forges.Check(ctx, source), fix)
	}
}

func (d *Doctor) webhookSecretFault(ctx context.Context, name string) error {
	secret, err := d.secret(ctx, name)
	if err != nil {
		return err
	}
	if len(secret.Data["token"]) == 0 {
		return errors.New("it has no key token")
	}
	return nil
}

func (d *Doctor) checkFleet(ctx context.Context) {
	var pools v1alpha1.NodePoolList
	poolsErr := d.Cluster.List(ctx, &pools)
	var budgets v1alpha1.BudgetList
	budgetsErr := d.Cluster.List(ctx, &budgets)
	var reports v1alpha1.CostReportList
	reportsErr := d.Cluster.List(ctx, &reports)

	fault := errors.Join(poolsErr, budgetsErr, reportsErr)
	if fault == nil && len(pools.Items) == 0 {
		fault = errors.New("there is none")
	}
	if fault != nil {
		d.record("the NodePools", fault, "add a GitSource whose folder has one; `nebula init` writes both")
	}

	for _, pool := range pools.Items {
		d.checkReady("NodePool", &pool)
	}
	for _, budget := range budgets.Items {
		d.checkReady("Budget", &budget)
	}
	for _, report := range reports.Items {
		d.checkReady("CostReport", &report)
	}
}

// checkReady reports the object's Ready condition.
func (d *Doctor) checkReady(kind string, object conditions.Getter) {
	var fault error
	if !conditions.IsReady(object) {
		message := conditions.GetMessage(object, meta.ReadyCondition)
		fault = errors.New(cmp.Or(message, "the manager has not looked at it yet"))
	}
	d.record(kind+" "+object.GetName(), fault, notReadyFix(object))
}

// notReadyFix returns the advice for the reason in the object's Ready condition.
func notReadyFix(object conditions.Getter) string {
	switch conditions.GetReason(object, meta.ReadyCondition) {
	case v1alpha1.FetchFailedReason:
		return "check spec.url, spec.ref and spec.secretRef, or the GitRepository that spec.sourceRef names"
	case v1alpha1.InvalidRevisionReason:
		return "run `nebula validate` on the folder, and push the fix"
	case v1alpha1.ConflictReason:
		return "remove the object from one of its two owners"
	case v1alpha1.InvalidSpecReason:
		return "correct that field in Git"
	case v1alpha1.PublishFailedReason:
		return "mend the forge of its GitSource"
	case v1alpha1.ProviderUnavailableReason:
		return "give the provider credentials, and name it in `nebula install --providers`"
	case v1alpha1.PausedReason:
		return "kubectl annotate nodepool " + object.GetName() + " " + v1alpha1.PausedAnnotation + "-"
	case v1alpha1.BudgetExhaustedReason:
		return "raise the budget's usd, or wait for the next period"
	case v1alpha1.LedgerUnavailableReason:
		return "`nebula ledger verify` says what is wrong; after a gap, run `nebula ledger acknowledge`"
	default:
		return "kubectl -n nebula-system logs deploy/nebula-manager"
	}
}
