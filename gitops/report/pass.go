package report

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/internal/replay"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/outcome"
	"github.com/nebula-gitops/nebula/internal/schedule"
	"github.com/nebula-gitops/nebula/internal/scopes"
	"github.com/nebula-gitops/nebula/sources"
)

// pass is the work on one CostReport at one moment, with all that its spec refers to.
type pass struct {
	cluster  client.Client
	fetcher  *sources.Client
	ledger   *accrual.Ledger
	report   *v1alpha1.CostReport
	calendar calendar

	// source and repo are nil in a pass that does not publish.
	source *v1alpha1.GitSource
	repo   *forge.Remote
}

// newPass returns a pass that can make documents, but not publish them.
func (r *Reporter) newPass(ctx context.Context, report *v1alpha1.CostReport) (*pass, error) {
	zone, zoneErr := schedule.LoadZone(report.Spec.TimeZone)
	cadence, scheduleErr := schedule.Parse(report.Spec.Schedule)
	if err := errors.Join(zoneErr, scheduleErr); err != nil {
		return nil, outcome.Failure{Reason: v1alpha1.InvalidSpecReason, Stalled: true, Err: err}
	}

	if err := r.checkDimensions(ctx, "spec.groupBy", report.Spec.GroupBy...); err != nil {
		return nil, err
	}
	if by := report.Spec.StatementsBy; by != "" {
		if err := r.checkDimensions(ctx, "spec.statementsBy", by); err != nil {
			return nil, err
		}
	}

	calendar := calendar{
		kind:     report.Spec.Period,
		schedule: cadence,
		created:  report.CreationTimestamp.In(zone),
		now:      r.clock.Now().In(zone),
	}
	err := r.ledger.Read(ctx, func(view accrual.View) error {
		closed, err := view.Closed(report.Name)
		calendar.closed = closed
		return err
	})
	if err != nil {
		return nil, ledgerFailure(err)
	}
	return &pass{cluster: r.cluster, fetcher: r.fetcher, ledger: r.ledger, report: report, calendar: calendar}, nil
}

func (r *Reporter) checkDimensions(ctx context.Context, field string, names ...string) error {
	err := r.ledger.CheckDimensions(ctx, names)
	if _, unknown := errors.AsType[accrual.UnknownDimensionError](err); unknown {
		return outcome.Failure{Reason: v1alpha1.InvalidSpecReason, Stalled: true, Err: fmt.Errorf("%s: %w", field, err)}
	}
	if err != nil {
		return ledgerFailure(err)
	}
	return nil
}

// connect lets the pass publish to the repository of the report's source.
func (p *pass) connect(ctx context.Context, forges *forge.Connector) error {
	var source v1alpha1.GitSource
	err := p.cluster.Get(ctx, client.ObjectKey{Name: p.report.Spec.SourceRef.Name}, &source)
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("spec.sourceRef names GitSource %q, which does not exist", p.report.Spec.SourceRef.Name)
	}
	if err != nil {
		return publishFailure(err)
	}

	p.source = &source
	p.repo, err = forges.ConnectForPulls(ctx, &source)
	if err != nil {
		return publishFailure(err)
	}
	if p.repo.HidesSpend() {
		err := fmt.Errorf("the repository of GitSource %s is public, so no report is opened: make it private, or set forge.publishSpend", source.Name)
		return outcome.Failure{Reason: v1alpha1.PublicRepositoryReason, Err: err}
	}
	return nil
}

func ledgerFailure(err error) error {
	return outcome.Failure{Reason: v1alpha1.LedgerUnavailableReason, Err: err}
}

func publishFailure(err error) error {
	if forge.IsConflict(err) {
		return outcome.Failure{Reason: v1alpha1.ConflictReason, Err: err}
	}
	return outcome.Failure{Reason: v1alpha1.PublishFailedReason, Err: err}
}

// documentFor returns the name of a period's files, and its document. The period is ToDate, or one that has ended.
func (p *pass) documentFor(ctx context.Context, periodName string) (string, document, error) {
	if periodName == ToDate {
		period := p.calendar.current()
		doc, err := p.preview(ctx, p.report.Name, period, p.calendar.now)
		return provisionalName(period), doc, err
	}

	period, err := p.calendar.ended(periodName)
	if err != nil {
		return "", document{}, err
	}
	doc, err := p.endedDocument(ctx, period)
	return period.Name, doc, err
}

// endedDocument returns the document of a period that has ended.
func (p *pass) endedDocument(ctx context.Context, target accrual.Period) (document, error) {
	// Periods close in order, so the unreported ones before the target come first.
	period := p.calendar.unreported(p.report.Status.LastReport, onDemand)
	for !period.To.After(target.To) {
		doc, err := p.close(ctx, period)
		if err != nil || period.Name == target.Name {
			return doc, err
		}
		period = p.calendar.after(period.Name, period.To)
	}
	if p.calendar.isClosed(target.Name) {
		return p.close(ctx, target)
	}

	// The target is a period that the schedule does not owe. Closing it would have every
	// later period published, so a pass that only writes files leaves it open.
	if p.repo == nil {
		return p.preview(ctx, "", target, target.To)
	}
	if err := p.requireRuns(ctx, target); err != nil {
		return document{}, err
	}
	return p.close(ctx, target)
}

func (p *pass) requireRuns(ctx context.Context, period accrual.Period) error {
	found := false
	if err := p.ledger.Charges(ctx, period.Span, func(accrual.Charge) { found = true }); err != nil {
		return err
	}
	if !found {
		return fmt.Errorf("%s is from before this CostReport, and the ledger has no run in it", period.Name)
	}
	return nil
}

// preview renders a period up to a time, and stores nothing. It includes
// the adjustments that the named report owes, or none if the name is empty.
func (p *pass) preview(ctx context.Context, reportName string, period accrual.Period, until time.Time) (document, error) {
	figures, err := p.newFigures(ctx, period, until)
	if err != nil {
		return document{}, err
	}

	var doc document
	err = p.ledger.Read(ctx, func(view accrual.View) error {
		statement, err := view.Statement(reportName, period.Span)
		if err != nil {
			return err
		}
		doc, err = render(figures, view, statement)
		return err
	})
	return doc, err
}

// close closes a period in the ledger, and returns the document that is stored with it.
// A period that is already closed keeps the document that it has.
func (p *pass) close(ctx context.Context, period accrual.Period) (document, error) {
	figures, err := p.newFigures(ctx, period, period.To)
	if err != nil {
		return document{}, err
	}

	stored, err := p.ledger.ClosePeriod(ctx, p.report.Name, period, func(view accrual.View, statement accrual.Statement) ([]byte, error) {
		doc, err := render(figures, view, statement)
		if err != nil {
			return nil, err
		}
		return doc.encode()
	})
	if err != nil {
		return document{}, ledgerFailure(err)
	}
	return decodeDocument(stored)
}

// newFigures brings the ledger up to date, and reads what a report needs of the cluster.
func (p *pass) newFigures(ctx context.Context, period accrual.Period, until time.Time) (*figures, error) {
	if err := p.ledger.CatchUp(ctx, p.cluster, until, p.calendar.now); err != nil {
		return nil, ledgerFailure(err)
	}
	policy, err := currentPolicy(ctx, p.cluster)
	if err != nil {
		return nil, err
	}
	made := &figures{report: p.report, period: period, until: until, policy: policy}
	made.obstacles = p.findObstacles(ctx, made)
	return made, nil
}

// currentPolicy reads the cluster's pools, Budgets, prices and providers.
func currentPolicy(ctx context.Context, cluster client.Reader) (*replay.Policy, error) {
	var list v1alpha1.NodePoolList
	if err := cluster.List(ctx, &list); err != nil {
		return nil, err
	}
	pools := map[string]*v1alpha1.NodePool{}
	for _, pool := range list.Items {
		pools[pool.Name] = &pool
	}

	var budgets v1alpha1.BudgetList
	if err := cluster.List(ctx, &budgets); err != nil {
		return nil, err
	}

	prices, state, err := market.Read(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return &replay.Policy{Pools: pools, Budgets: scopes.OfBudgets(budgets.Items), Prices: prices, State: state}, nil
}
