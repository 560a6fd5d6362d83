package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/outcome"
	"github.com/nebula-gitops/nebula/internal/schedule"
)

// ToDate names the period that is still open. Its report is provisional, and closes nothing.
const ToDate = "to-date"

// Reporter is the report pass. Its client must not cache.
type Reporter struct {
	Cluster client.Client
	Forges  *Forges
	Ledger  *accrual.Ledger
	Clock   clock.PassiveClock
}

// Publication is a period's pull request, and what a pass did about it.
type Publication struct {
	Period string
	URL    string
	Action Action
	// Warning says why the reviewers or the labels could not be set.
	Warning string
}

// Ended closes and publishes every period that has ended since the last report,
// oldest first, without waiting for the schedule.
func (r Reporter) Ended(ctx context.Context, report *v1alpha1.CostReport) ([]Publication, error) {
	done, _, err := r.catchUp(ctx, report, false)
	if last := report.Status.LastReport; err == nil && len(done) == 0 && last != nil {
		done = []Publication{{Period: last.Period, URL: last.URL, Action: Unchanged}}
	}
	return done, err
}

// Publish does the same for one period: ToDate, or one that has ended.
func (r Reporter) Publish(ctx context.Context, report *v1alpha1.CostReport, period string) (Publication, error) {
	j, err := r.prepare(ctx, report, true)
	if err != nil {
		return Publication{}, err
	}
	name, d, err := j.named(ctx, period)
	if err != nil {
		return Publication{}, err
	}
	return j.publish(ctx, name, d, period == ToDate)
}

// Files returns what Publish would commit, with no forge. No period means the last that has ended.
func (r Reporter) Files(ctx context.Context, report *v1alpha1.CostReport, period string) ([]File, error) {
	j, err := r.prepare(ctx, report, false)
	if err != nil {
		return nil, err
	}
	name, d, err := j.named(ctx, period)
	return d.files(j.stem(name)), err
}

// catchUp also returns when the next period is due.
func (r Reporter) catchUp(ctx context.Context, report *v1alpha1.CostReport, onSchedule bool) (done []Publication, next time.Time, err error) {
	err = outcome.Record(ctx, r.Cluster, report, &report.Status.ObservedGeneration, func() (string, error) {
		j, err := r.prepare(ctx, report, true)
		for err == nil {
			period := j.unreported(report.Status.LastReport, onSchedule)
			if next = j.due(period); period.To.After(j.now) || onSchedule && next.After(j.now) {
				message := fmt.Sprintf("%s is due at %s", period.Name, next.Format("2006-01-02 15:04 MST"))
				if last := report.Status.LastReport; last != nil && last.Warning != "" {
					message += "; in " + last.Period + ": " + last.Warning
				}
				return message, nil
			}
			var d document
			var p Publication
			if d, err = j.close(ctx, period); err == nil {
				p, err = j.publish(ctx, period.Name, d, false)
			}
			if err == nil {
				done = append(done, p)
				report.Status.LastReport = &v1alpha1.PublishedReport{Period: period.Name, End: metav1.NewTime(period.To), URL: p.URL, Warning: p.Warning}
			}
		}
		return "", err
	})
	return done, next, err
}

// job is one CostReport with all that its spec refers to.
type job struct {
	Reporter
	calendar
	report *v1alpha1.CostReport
	base   string
	forge  forge
}

func (r Reporter) prepare(ctx context.Context, report *v1alpha1.CostReport, connect bool) (*job, error) {
	zone, zoneErr := schedule.LoadZone(report.Spec.TimeZone)
	cadence, scheduleErr := schedule.Parse(report.Spec.Schedule)
	if err := errors.Join(zoneErr, scheduleErr); err != nil {
		return nil, outcome.Failure{Reason: v1alpha1.InvalidSpecReason, Stalled: true, Err: err}
	}
	j := &job{Reporter: r, report: report, calendar: calendar{
		kind: report.Spec.Period, schedule: cadence, created: report.CreationTimestamp.In(zone), now: r.Clock.Now().In(zone),
	}}
	if err := r.Ledger.Read(ctx, func(v accrual.View) (err error) { j.closed, err = v.Closed(report.Name); return err }); err != nil || !connect {
		return j, ledgerFailure(err)
	}
	var source v1alpha1.GitSource
	err := r.Cluster.Get(ctx, client.ObjectKey{Name: report.Spec.SourceRef.Name}, &source)
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("spec.sourceRef names GitSource %q, which does not exist", report.Spec.SourceRef.Name)
	} else if err == nil {
		j.forge, j.base, err = r.Forges.connectForPulls(ctx, &source)
	}
	if err != nil {
		return nil, outcome.Failure{Reason: v1alpha1.PublishFailedReason, Err: err}
	}
	return j, nil
}

func ledgerFailure(err error) error {
	if err == nil {
		return nil
	}
	return outcome.Failure{Reason: v1alpha1.LedgerUnavailableReason, Err: err}
}

// named returns the document of a period, and the name of its files.
func (j *job) named(ctx context.Context, name string) (_ string, d document, err error) {
	if name == ToDate {
		period := j.open()
		d, err = j.preview(ctx, j.report.Name, period, j.now)
		return period.Name + "-" + ToDate, d, err
	}
	target, err := j.ended(name)
	// Periods close in order, so those that the schedule still owes come first.
	for p := j.unreported(j.report.Status.LastReport, false); err == nil && !p.To.After(target.To); p = j.after(p.Name, p.To) {
		if d, err = j.close(ctx, p); p.Name == target.Name {
			return p.Name, d, err
		}
	}
	switch {
	case err != nil:
	case j.isClosed(target.Name):
		d, err = j.close(ctx, target)
	case j.forge == nil:
		// Nothing owes it, and to close it would have every later one published.
		d, err = j.preview(ctx, "", target, target.To)
	default:
		if err = j.hasRuns(ctx, target); err == nil {
			d, err = j.close(ctx, target)
		}
	}
	return target.Name, d, err
}

func (j *job) hasRuns(ctx context.Context, period accrual.Period) error {
	found := false
	if err := j.Ledger.Charges(ctx, period.Span, func(accrual.Charge) { found = true }); err != nil || found {
		return err
	}
	return fmt.Errorf("%s is from before this CostReport, and the ledger has no run in it", period.Name)
}

// preview renders a period, with the adjustments that a report owes, and stores nothing.
func (j *job) preview(ctx context.Context, report string, period accrual.Period, until time.Time) (d document, _ error) {
	f, err := j.begin(ctx, period, until)
	if err != nil {
		return d, err
	}
	err = j.Ledger.Read(ctx, func(v accrual.View) error {
		statement, err := v.Statement(report, period.Span)
		if err == nil {
			d, err = renderFrom(f, v, statement)
		}
		return err
	})
	return d, err
}

// begin brings the ledger up to date, and reads what a report needs of the cluster.
func (j *job) begin(ctx context.Context, period accrual.Period, until time.Time) (f *figures, err error) {
	f = &figures{report: j.report, period: period, until: until}
	if err = j.Ledger.CatchUp(ctx, j.Cluster, until, j.now); err != nil {
		return nil, ledgerFailure(err)
	}
	f.policy, err = currentPolicy(ctx, j.Cluster)
	return f, err
}

func renderFrom(f *figures, v accrual.View, statement accrual.Statement) (document, error) {
	if err := f.gather(v, statement); err != nil {
		return document{}, err
	}
	return render(f)
}

func (j *job) close(ctx context.Context, period accrual.Period) (document, error) {
	f, err := j.begin(ctx, period, period.To)
	if err != nil {
		return document{}, err
	}
	stored, err := j.Ledger.ClosePeriod(ctx, j.report.Name, period, func(v accrual.View, statement accrual.Statement) ([]byte, error) {
		d, err := renderFrom(f, v, statement)
		if err != nil {
			return nil, err
		}
		return d.encode()
	})
	if err != nil {
		return document{}, ledgerFailure(err)
	}
	return decodeDocument(stored)
}

func (j *job) stem(name string) string {
	return strings.TrimPrefix(path.Join("/", cmp.Or(j.report.Spec.Path, "reports/"+j.report.Name), name), "/")
}

func (j *job) publish(ctx context.Context, name string, d document, provisional bool) (Publication, error) {
	p, action, err := propose(ctx, j.forge, proposal{
		base: j.base, branch: "nebula/cost-report/" + j.report.Name + "/" + name, title: truncate(d.Title, 250), body: fit(d.Markdown), files: d.files(j.stem(name)),
	})
	result := Publication{Period: name, Action: action}
	// A closed period comes here again only if its last pass failed. An open one does all the time.
	if err == nil && action != LeftClosed && (action == Opened || !provisional) {
		result.Warning, err = j.decorate(ctx, p.number)
	}
	if err != nil {
		return Publication{}, outcome.Failure{Reason: v1alpha1.PublishFailedReason, Err: fmt.Errorf("%s: %w", name, err)}
	}
	result.URL = p.url
	return result, nil
}

// decorate only warns of what the forge refuses, so that a reviewer who has left stops no report.
func (j *job) decorate(ctx context.Context, number int64) (warning string, _ error) {
	var failures []error
	if labels := j.report.Spec.Labels; len(labels) > 0 {
		failures = append(failures, j.forge.addLabels(ctx, number, labels))
	}
	for _, reviewer := range j.report.Spec.Reviewers {
		// One by one, as a single bad name fails a whole request.
		failures = append(failures, j.forge.requestReview(ctx, number, reviewerOf(reviewer)))
	}
	for _, failure := range failures {
		if _, final := errors.AsType[refused](failure); failure != nil && !final {
			return "", failure
		} else if failure != nil {
			warning = cmp.Or(warning, failure.Error())
		}
	}
	return warning, nil
}
