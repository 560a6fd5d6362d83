// Package report closes a CostReport's periods in the ledger, renders each as Markdown and
// FOCUS CSV, and proposes the files to a repository as a pull request.
package report

import (
	"context"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/internal/outcome"
	"github.com/nebula-gitops/nebula/sources"
)

// ToDate names the period that is still open. Its report is provisional, and closes nothing.
const ToDate = "to-date"

// Reporter makes and publishes cost reports, for a command or as a controller.
type Reporter struct {
	cluster client.Client
	fetcher *sources.Client
	forges  *forge.Connector
	ledger  *accrual.Ledger
	clock   clock.PassiveClock

	// lastLooks goes by the report's name. Only the controller's one worker uses it.
	lastLooks map[string]look
}

// Publication is a period's pull request, and what a pass did about it.
type Publication struct {
	Period string
	URL    string
	Action forge.Action
	// Warning says why the reviewers or the labels could not be set.
	Warning string
}

// NewReporter returns a Reporter. The cluster's client must not cache.
func NewReporter(cluster client.Client, fetcher *sources.Client, forges *forge.Connector, ledger *accrual.Ledger, clock clock.PassiveClock) *Reporter {
	return &Reporter{cluster: cluster, fetcher: fetcher, forges: forges, ledger: ledger, clock: clock, lastLooks: map[string]look{}}
}

// PublishEnded closes and publishes every period that has ended since the last report, oldest first,
// without waiting for the schedule. If there is none, it returns the last report as unchanged.
func (r *Reporter) PublishEnded(ctx context.Context, report *v1alpha1.CostReport) ([]Publication, error) {
	progress, err := r.catchUp(ctx, report, onDemand)
	last := report.Status.LastReport
	if err == nil && len(progress.published) == 0 && last != nil {
		return []Publication{{Period: last.Period, URL: last.URL, Action: forge.Unchanged}}, nil
	}
	return progress.published, err
}

// Publish publishes one period: ToDate, or one that has ended, which it closes.
func (r *Reporter) Publish(ctx context.Context, report *v1alpha1.CostReport, period string) (Publication, error) {
	pass, err := r.newPass(ctx, report)
	if err != nil {
		return Publication{}, err
	}
	if err := pass.connect(ctx, r.forges); err != nil {
		return Publication{}, err
	}
	name, doc, err := pass.documentFor(ctx, period)
	if err != nil {
		return Publication{}, err
	}
	return pass.publish(ctx, name, doc, period == ToDate)
}

// Files returns what Publish would commit, and calls no forge. An empty period means the last that has ended.
func (r *Reporter) Files(ctx context.Context, report *v1alpha1.CostReport, period string) ([]forge.File, error) {
	pass, err := r.newPass(ctx, report)
	if err != nil {
		return nil, err
	}
	name, doc, err := pass.documentFor(ctx, period)
	if err != nil {
		return nil, err
	}
	return doc.files(pass.stem(name)), nil
}

// progress is how far a CostReport has caught up.
type progress struct {
	published []Publication
	// nextDue is when the schedule turns to the first period that is not published.
	nextDue time.Time
}

// catchUp publishes every period that is due, and records the outcome in the report's status.
// With an error, it also returns what it had published by then.
func (r *Reporter) catchUp(ctx context.Context, report *v1alpha1.CostReport, trigger trigger) (progress, error) {
	var result progress
	err := outcome.Record(ctx, r.cluster, report, &report.Status.ObservedGeneration, func() (string, error) {
		pass, err := r.newPass(ctx, report)
		if err != nil {
			return "", err
		}
		// What will stop the next report is told early, but an outage matters only once that is due.
		connectErr := pass.connect(ctx, r.forges)
		if connectErr != nil && !forge.IsUnreachable(connectErr) {
			return "", connectErr
		}

		for {
			period := pass.calendar.unreported(report.Status.LastReport, trigger)
			result.nextDue = pass.calendar.dueAt(period)
			if !pass.calendar.isDue(period, trigger) {
				return readyMessage(report, period, result.nextDue), nil
			}

			if connectErr != nil {
				return "", connectErr
			}
			publication, err := pass.closeAndPublish(ctx, period)
			if err != nil {
				return "", err
			}
			result.published = append(result.published, publication)
		}
	})
	return result, err
}

// readyMessage is the message of the Ready condition of a report that has caught up.
func readyMessage(report *v1alpha1.CostReport, next accrual.Period, due time.Time) string {
	message := next.Name + " is due at " + due.Format("2006-01-02 15:04 MST")
	if last := report.Status.LastReport; last != nil && last.Warning != "" {
		message += "; in " + last.Period + ": " + last.Warning
	}
	return message
}
