package gitops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/manifests"
	"github.com/nebula-gitops/nebula/sources"
)

// mostFiles is where GitHub's list of a pull request's files stops. Each has two names here.
const mostFiles = 2 * 3000

// review plans the pull requests of one source. What they hold is read in memory,
// and never sent to the cluster.
type review struct {
	planner Planner
	sources *sources.Client
	source  *v1alpha1.GitSource
	forge   forge
}

// marker begins the source's comment. The forge does not show it.
func (r review) marker() string { return "<!-- nebula plan: " + r.source.Name + " -->" }

func (r review) touches(name string) bool {
	return sources.Concerns(r.source.Spec.Path, name) || slices.Contains(r.source.Status.OtherInputs, name)
}

// pull sets a pull request's status, and keeps its one comment up to date.
func (r review) pull(ctx context.Context, p *pull) error {
	mergeBase, files, err := r.forge.changes(ctx, p)
	if err != nil {
		return err
	}
	comments, err := r.forge.comments(ctx, p.number)
	if err != nil {
		return err
	}
	comments = slices.DeleteFunc(comments, func(c comment) bool { return !strings.HasPrefix(c.body, r.marker()) })
	if len(comments) == 0 && len(files) < mostFiles && !slices.ContainsFunc(files, r.touches) {
		return nil
	}
	result, text, err := r.judge(ctx, p, mergeBase)
	if err != nil {
		return err
	}
	result.context, result.url = "nebula/plan/"+r.source.Name, p.url
	self, err := r.forge.setStatus(ctx, p.head, result)
	if err != nil {
		return err
	}
	body := fmt.Sprintf("%s\n## Nebula plan for %s\n\n%s\n<sub>For %.7s, against %.7s where it branched off.</sub>",
		r.marker(), escape(r.source.Name), fit(text), p.head, mergeBase)
	// Anyone can write the marker, so the author counts too.
	var ours comment
	if at := slices.IndexFunc(comments, func(c comment) bool { return c.author == self }); at >= 0 {
		ours = comments[at]
	}
	if ours.body == body {
		return nil
	}
	return r.forge.putComment(ctx, p.number, comment{id: ours.id, body: body})
}

func (r review) snapshot(ctx context.Context, commit string, untrusted bool) (sources.Snapshot, error) {
	tree, err := r.sources.FetchCommit(ctx, r.source.Spec, commit)
	if err != nil {
		return sources.Snapshot{}, err
	}
	return manifests.Parse(sources.Folder{Tree: tree, Path: r.source.Spec.Path, AllowEmpty: r.source.Spec.AllowEmpty, Untrusted: untrusted})
}

func (r review) judge(ctx context.Context, p *pull, mergeBase string) (status, string, error) {
	after, err := r.snapshot(ctx, p.head, p.fork)
	if faults, faulty := errors.AsType[sources.Faults](err); faulty {
		return status{description: "Sync would refuse this: " + faults[0].Error()}, refusal(faults), nil
	} else if err != nil {
		return status{}, "", err
	}
	var notes []string
	before, err := r.snapshot(ctx, mergeBase, false)
	if _, faulty := errors.AsType[sources.Faults](err); faulty {
		notes = append(notes, "The base has faults, so this compares with what could be read of it.")
	} else if err != nil {
		return status{}, "", err
	}
	if !r.source.Spec.Prune {
		for _, old := range before.Objects {
			if !slices.ContainsFunc(after.Objects, func(o sources.Object) bool { return o.ID() == old.ID() }) {
				after.Objects = append(after.Objects, old)
				notes = append(notes, old.ID()+" would stay in the cluster, because the source does not prune.")
			}
		}
	}
	planner := r.planner
	if p.fork {
		planner.Ledger, notes = nil, append(notes, "This comes from a fork, so it is shown no spend.")
	}
	plan, err := planner.Plan(ctx, before, after)
	if err != nil {
		// The change can still be checked, and a broken ledger must not block its merge.
		notes = append(notes, "The ledger cannot be read, so the cost of this change is unknown.")
	}
	text := plan.Markdown()
	for _, note := range notes {
		text += "\n" + escape(note) + "\n"
	}
	return status{passed: true, description: plan.Summary()}, text, nil
}

func refusal(faults sources.Faults) string {
	var page page
	page.paragraph("**Sync would refuse this revision, for %s.**\n", count(len(faults), "fault"))
	for _, fault := range faults[:min(len(faults), planRows)] {
		page.item("%s", escape(truncate(fault.Error(), 500)))
	}
	page.paragraph("`nebula validate` finds them all, with no cluster.")
	return page.String()
}
