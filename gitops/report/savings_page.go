package report

import (
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
	"github.com/nebula-gitops/nebula/gitops/savings"
)

// maxSavings is how many savings a report suggests.
const maxSavings = 4

func (f *figures) savings() []savings.Saving {
	return firstN(savings.Find(f.policy, f.charges), maxSavings)
}

func (f *figures) writeSavings(page *markdown.Page, found []savings.Saving) {
	if len(found) == 0 {
		return
	}

	page.Heading("Savings")
	for _, saving := range found {
		byHand := ""
		if obstacle := f.obstacles[saving.Key()]; obstacle != "" {
			byHand = " **Make this edit by hand.** It gets no pull request: " + markdown.Escape(obstacle) + "."
		}
		page.Item("**%s** (%s of NodePool %s): %s. The catch: %s.%s",
			f.usd.Dollars(saving.Amount),
			format.Share(saving.Amount, saving.Baseline),
			markdown.Escape(saving.Pool),
			saving.Edit.Description,
			saving.Edit.Drawback,
			byHand)
	}
	page.Paragraph("Each is these runs placed again with that one edit, at today's prices, and with capacity taken for granted.")
}
