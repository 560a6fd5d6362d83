package plan

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
)

// Summary returns the plan in one line, which begins with its gravest effect.
func (p Plan) Summary() string {
	if len(p.Effects) == 0 {
		return p.Changes()
	}
	return p.Effects[0] + " " + p.Changes()
}

// Changes says in one line how much changes, and what that would have cost.
func (p Plan) Changes() string {
	objects := sets.New[string]()
	for _, change := range p.Objects {
		objects.Insert(change.Object)
	}
	if objects.Len() == 0 && len(p.Prices) == 0 {
		return "No pool, report or price changes."
	}

	summary := fmt.Sprintf("Changes %s and %s.", format.Count(objects.Len(), "object"), format.Count(len(p.Prices), "price"))
	if p.Replay == nil {
		return summary
	}
	if unfit := len(p.Replay.Unfit); unfit > 0 {
		summary += fmt.Sprintf(" %s would no longer fit.", format.Count(unfit, "workload"))
	}
	return summary + " " + p.Replay.costSummary()
}

func (r *Replay) costSummary() string {
	if r.Runs == 0 {
		return "No run of the last 7 days can be compared."
	}
	if r.ChangeUSD == 0 {
		return "The last 7 days would have cost the same."
	}

	direction := "less"
	if r.ChangeUSD > 0 {
		direction = "more"
	}
	amount := r.precision().Dollars(r.ChangeUSD.Abs())
	return fmt.Sprintf("The last 7 days would have cost %s %s (%s).", amount, direction, format.Growth(r.BeforeUSD, r.AfterUSD))
}

// Markdown renders the plan for a pull request.
func (p Plan) Markdown() string {
	var page markdown.Page
	for _, effect := range p.Effects[:min(len(p.Effects), markdown.MaxRows)] {
		page.Paragraph("**%s**", markdown.Escape(effect))
	}
	if len(p.Effects) > markdown.MaxRows {
		page.Paragraph("And %d more effects, which `nebula plan` lists.", len(p.Effects)-markdown.MaxRows)
	}
	page.Paragraph("**%s**", markdown.Escape(p.Changes()))
	for _, warning := range p.Warnings[:min(len(p.Warnings), markdown.MaxRows)] {
		page.Paragraph("> %s", markdown.Escape(warning))
	}

	for _, table := range p.Tables() {
		table.write(&page)
	}

	if len(p.Caveats) > 0 {
		page.Heading("What a replay cannot know")
	}
	for _, caveat := range p.Caveats {
		page.Item("%s", markdown.Escape(caveat))
	}
	return page.String()
}

func (t Table) write(page *markdown.Page) {
	firstNumber := len(t.Header) - t.numbers
	page.Heading(t.Title)
	page.Table(t.Header[:firstNumber], t.Header[firstNumber:])

	for _, row := range t.Rows[:min(len(t.Rows), markdown.MaxRows)] {
		page.Row(row...)
	}
	if len(t.Rows) > markdown.MaxRows {
		page.Paragraph("And %d more, which `nebula plan` lists.", len(t.Rows)-markdown.MaxRows)
	}
}
