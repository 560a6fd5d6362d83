package report

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/savings"
	"github.com/nebula-gitops/nebula/internal/outcome"
)

const (
	lookInterval = time.Hour
	lookRetry    = 5 * time.Minute
)

// concernsSavings is also true while a report that no longer proposes savings may have some open.
func concernsSavings(report *v1alpha1.CostReport) bool {
	return report.Spec.ProposeSavings || report.Status.Savings != nil
}

// ProposeSavings brings a report's pull requests for savings up to date, and records the outcome in its
// status. Once proposeSavings is turned off, it closes them. With an error, it also returns what it had done.
func (r *Reporter) ProposeSavings(ctx context.Context, report *v1alpha1.CostReport) ([]savings.Result, error) {
	if !concernsSavings(report) {
		return nil, nil
	}
	before := report.DeepCopy()
	results, err := r.proposeSavings(ctx, report)

	switch {
	case err != nil && before.Status.Savings != nil:
		report.Status.Savings.Error = format.EventMessage(err)
	case err != nil:
		report.Status.Savings = &v1alpha1.ProposedSavings{Error: format.EventMessage(err)}
	case report.Spec.ProposeSavings:
		report.Status.Savings = &v1alpha1.ProposedSavings{URLs: savings.StillOpen(results)}
	default:
		report.Status.Savings = nil
	}
	return results, errors.Join(err, outcome.PatchStatus(ctx, r.cluster, before, report))
}

func (r *Reporter) proposeSavings(ctx context.Context, report *v1alpha1.CostReport) ([]savings.Result, error) {
	yields, err := r.yields(ctx, report)
	if err != nil || yields {
		return nil, err
	}
	pass, err := r.newPass(ctx, report)
	if err != nil {
		return nil, err
	}
	if err := pass.connect(ctx, r.forges); err != nil {
		return nil, err
	}
	if !report.Spec.ProposeSavings {
		return pass.proposer().WithdrawAll(ctx)
	}
	if pass.source.Spec.Suspend {
		return nil, fmt.Errorf("GitSource %s is suspended", pass.source.Name)
	}

	policy, err := currentPolicy(ctx, r.cluster)
	if err != nil {
		return nil, err
	}
	now := pass.calendar.now
	return pass.proposer().Propose(ctx, savings.Basis{Policy: policy, Last: pass.calendar.periodAt(now).Previous(), Now: now})
}

// yields reports whether another report keeps the source's savings. The first by name does, as two would undo each other's figures.
func (r *Reporter) yields(ctx context.Context, report *v1alpha1.CostReport) (bool, error) {
	var all v1alpha1.CostReportList
	if err := r.cluster.List(ctx, &all); err != nil {
		return false, err
	}
	for _, other := range all.Items {
		competes := other.Name != report.Name && other.Spec.ProposeSavings && other.Spec.SourceRef == report.Spec.SourceRef
		if competes && (other.Name < report.Name || !report.Spec.ProposeSavings) {
			return true, nil
		}
	}
	return false, nil
}

func (p *pass) proposer() *savings.Proposer {
	return &savings.Proposer{Source: p.source, Repo: p.repo, Fetcher: p.fetcher, Ledger: p.ledger}
}

// findObstacles says which of a period's savings must be made by hand. A failure only leaves that unsaid, as the report names each edit anyway.
func (p *pass) findObstacles(ctx context.Context, f *figures) map[string]string {
	if !p.report.Spec.ProposeSavings || p.repo == nil || p.calendar.isClosed(f.period.Name) {
		return nil
	}
	var charges []accrual.Charge
	err := p.ledger.Charges(ctx, f.period.Span, func(charge accrual.Charge) { charges = append(charges, charge) })
	if err != nil {
		return nil
	}
	obstacles, _ := p.proposer().Obstacles(ctx, firstN(savings.Find(f.policy, charges), maxSavings))
	return obstacles
}

// look is one search for savings.
type look struct {
	inputs lookInputs
	// repeatAt is when it is made again with the same inputs, as the ledger and the forge change too.
	repeatAt time.Time
}

type lookInputs struct {
	generation int64
	lastPeriod string
	revision   string
}

// proposeIfDue spares the forge, as the controller passes each minute.
func (r *Reporter) proposeIfDue(ctx context.Context, report *v1alpha1.CostReport) {
	if !concernsSavings(report) {
		return
	}
	var source v1alpha1.GitSource
	if r.cluster.Get(ctx, client.ObjectKey{Name: report.Spec.SourceRef.Name}, &source) != nil {
		return
	}
	inputs := lookInputs{generation: report.Generation, revision: source.Status.LastAppliedRevision}
	if last := report.Status.LastReport; last != nil {
		inputs.lastPeriod = last.Period
	}
	if last := r.lastLooks[report.Name]; last.inputs == inputs && r.clock.Now().Before(last.repeatAt) {
		return
	}

	results, err := r.ProposeSavings(ctx, report)
	for _, result := range results {
		if result.Action == forge.Opened || result.Action == forge.Withdrawn {
			log.FromContext(ctx).Info("Changed a pull request for a saving", "action", result.Action, "url", result.URL)
		}
	}
	wait := lookInterval
	if err != nil {
		log.FromContext(ctx).Error(err, "Savings were not proposed")
		wait = forge.RetryAfter(err, r.clock.Now(), lookRetry)
	}
	r.lastLooks[report.Name] = look{inputs: inputs, repeatAt: r.clock.Now().Add(wait)}
}
