package review

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/inputs"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
	"github.com/nebula-gitops/nebula/gitops/plan"
	"github.com/nebula-gitops/nebula/sources"
)

// maxListedNames is where GitHub cuts off its list of a pull request's files: at 3,000, with two names for each.
const maxListedNames = 2 * 3000

// reviewer plans the pull requests of one source. It reads their content in memory, and never sends it to the cluster.
type reviewer struct {
	source  *v1alpha1.GitSource
	repo    *forge.Remote
	fetcher *sources.Client
	planner plan.Planner
}

// verdict is what a review has to say about a pull request.
type verdict struct {
	passed bool
	// summary is plain text for the commit status, and details is Markdown for the comment.
	summary string
	details string
	// retry is set if the review must be made again, though the pull request stays as it is.
	retry error
}

// review sets a pull request's status, and keeps its one comment up to date. Every
// pull request gets the status, as one that lacks a required check can never be merged.
func (r reviewer) review(ctx context.Context, pull *forge.PullRequest) error {
	mergeBase, files, err := r.repo.Changes(ctx, pull)
	if err != nil {
		return err
	}
	marked, err := r.markedComments(ctx, pull)
	if err != nil {
		return err
	}
	// A pull request that no longer touches the source still needs its old plan replaced.
	needsComment := len(marked) > 0 || r.touchesSource(files)

	verdict := verdict{passed: true, summary: "Changes no file that this source reads."}
	if needsComment || r.mayAddLink(files) {
		verdict, err = r.judge(ctx, pull, mergeBase)
		if err != nil {
			return err
		}
	}
	login, err := r.repo.PostStatus(ctx, pull.Head, forge.Status{
		Context:     "nebula/plan/" + r.source.Name,
		Description: verdict.summary,
		URL:         pull.URL,
		Passed:      verdict.passed,
	})
	if err != nil || (verdict.passed && !needsComment) {
		return err
	}

	// Anyone can write the marker, so the comment must also be Nebula's own.
	comment := firstBy(login, marked)
	body := fmt.Sprintf("%s\n## Nebula plan for %s\n\n%s\n<sub>For %.7s, against %.7s where it branched off.</sub>",
		r.marker(), markdown.Escape(r.source.Name), markdown.Fit(verdict.details), pull.Head, mergeBase)
	if comment.Body == body {
		return verdict.retry
	}
	return errors.Join(verdict.retry, r.repo.PutComment(ctx, pull.Number, forge.Comment{ID: comment.ID, Body: body}))
}

// marker begins the source's comment. The forge does not show it.
func (r reviewer) marker() string {
	return "<!-- nebula plan: " + r.source.Name + " -->"
}

func (r reviewer) markedComments(ctx context.Context, pull *forge.PullRequest) ([]forge.Comment, error) {
	comments, err := r.repo.ListComments(ctx, pull.Number)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(comments, func(comment forge.Comment) bool {
		return !strings.HasPrefix(comment.Body, r.marker())
	}), nil
}

// firstBy returns an author's first comment, or an empty one if there is none.
func firstBy(author string, comments []forge.Comment) forge.Comment {
	for _, comment := range comments {
		if comment.Author == author {
			return comment
		}
	}
	return forge.Comment{}
}

// touchesSource reports whether the source may read one of the files. A list that was cut off may hide such a file.
func (r reviewer) touchesSource(files []string) bool {
	if len(files) >= maxListedNames {
		return true
	}
	return slices.ContainsFunc(files, func(name string) bool {
		return sources.Concerns(r.source.Spec.Path, name) || slices.Contains(r.source.Status.OtherInputs, name)
	})
}

// mayAddLink reports whether one of the files may be a symbolic link or a submodule, which sync would refuse.
func (r reviewer) mayAddLink(files []string) bool {
	return slices.ContainsFunc(files, func(name string) bool { return name != "" && sources.MayBeLink(r.source.Spec.Path, name) })
}

// judge fails a pull request that sync would refuse, and plans any other against its merge base.
func (r reviewer) judge(ctx context.Context, pull *forge.PullRequest, mergeBase string) (verdict, error) {
	after, err := inputs.Snapshot(ctx, r.fetcher, r.source, inputs.Commit{ID: pull.Head, Untrusted: pull.Fork})
	if faults, faulty := errors.AsType[sources.Faults](err); faulty {
		return refusal(faults), nil
	}
	if err != nil {
		return verdict{}, err
	}

	before, err := inputs.Snapshot(ctx, r.fetcher, r.source, inputs.Commit{ID: mergeBase})
	_, faultyBase := errors.AsType[sources.Faults](err)
	if err != nil && !faultyBase {
		return verdict{}, err
	}

	var notes []string
	if faultyBase {
		notes = append(notes, "The base has faults, so this compares with what could be read of it.")
	}
	planner := r.planner
	switch {
	case pull.Fork:
		planner.Ledger = nil
		notes = append(notes, "This comes from a fork, so it is shown no spend.")
	case r.repo.HidesSpend():
		planner.Ledger = nil
		notes = append(notes, "The repository is public, so this shows no spend. To show it, set the GitSource's forge.publishSpend.")
	}

	result, err := planner.Plan(ctx, before, after)
	if err != nil {
		// The change can still be checked. Only a guardrail lets a broken ledger block its merge.
		notes = append(notes, "The ledger cannot be read, so the cost of this change is unknown.")
	}
	details := result.Markdown()
	for _, note := range notes {
		details += "\n" + markdown.Escape(note) + "\n"
	}
	planned := verdict{passed: true, summary: result.Summary(), details: details}
	return r.guard(ctx, planned, result.Replay, before, after)
}

// guard fails a change that breaches the source's failPlanAbove. The replay is nil if the plan shows no spend.
func (r reviewer) guard(ctx context.Context, planned verdict, replay *plan.Replay, before, after sources.Snapshot) (verdict, error) {
	limit := r.source.Spec.Forge.FailPlanAbove
	if limit == nil {
		return planned, nil
	}
	guardrail, err := plan.ParseGuardrail(limit.String())
	if err != nil {
		return verdict{}, err
	}
	if replay != nil {
		return planned.failedFor(guardrail.Breach(replay)), nil
	}

	// A fork must not get past the limit, so its change is priced too, and the figures are kept back.
	hidden, err := r.planner.Plan(ctx, before, after)
	switch {
	case len(hidden.Objects) == 0 && len(hidden.Prices) == 0:
		return planned, nil
	case hidden.Replay == nil:
		planned.retry = err
		return planned.failedFor("The ledger cannot be read, so forge.failPlanAbove cannot be checked yet."), nil
	case guardrail.Breach(hidden.Replay) != "":
		return planned.failedFor("Costs more than forge.failPlanAbove allows. The amount is not shown here."), nil
	default:
		return planned, nil
	}
}

// failedFor returns the verdict as it is if there is no reason.
func (v verdict) failedFor(reason string) verdict {
	if reason == "" {
		return v
	}
	details := "> **Stopped by the guardrail.** " + markdown.Escape(reason) + "\n\n" + v.details
	return verdict{summary: reason, details: details, retry: v.retry}
}

func refusal(faults sources.Faults) verdict {
	var page markdown.Page
	page.Paragraph("**Sync would refuse this revision, for %s.**\n", format.Count(len(faults), "fault"))
	for _, fault := range faults[:min(len(faults), markdown.MaxRows)] {
		page.Item("%s", markdown.Escape(fault.Error()))
	}
	page.Paragraph("`nebula validate` finds the same, with no cluster.")

	return verdict{summary: "Sync would refuse this: " + faults[0].Error(), details: page.String()}
}
