package report

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
)

const (
	// maxStatements keeps a label with a value for each run from making a commit that no forge takes.
	maxStatements = 500
	// otherOwners stands for all who come after those. Like accrual.Unallocated, it is no label's value.
	otherOwners = "(others)"
)

// statement is one owner's part of a report. Its cost is rounded so that all of a report's statements add up to its total.
type statement struct {
	*figures
	owner string
}

// statements gives each of the period's charges to exactly one owner. The costliest comes first.
func (f *figures) statements() []statement {
	by := f.report.Spec.StatementsBy
	if by == "" {
		return nil
	}

	var statements []statement
	byOwner := map[string]*figures{}
	others := f.part(otherOwners)
	for _, group := range f.sumAll(by).Groups() {
		owner := group.Values[0]
		if len(statements) >= maxStatements && owner != accrual.Unallocated {
			byOwner[owner] = others.figures
			continue
		}
		statements = append(statements, f.part(owner))
		byOwner[owner] = statements[len(statements)-1].figures
	}

	// An owner who only had launches that got no machine has no statement.
	for _, charge := range f.charges {
		if own := byOwner[charge.Dimension(by)]; own != nil {
			own.charges = append(own.charges, charge)
			own.totals.Add(charge)
		}
		if host := byOwner[charge.NamespaceLabels[by]]; host != nil && host != byOwner[charge.Dimension(by)] && !charge.Adjustment {
			host.chargedToOthers += charge.Cost
		}
	}
	for _, charge := range f.previous {
		if own := byOwner[charge.Dimension(by)]; own != nil {
			own.previous = append(own.previous, charge)
		}
	}
	if len(others.charges) > 0 {
		statements = append(statements, others)
	}

	var exact []catalog.Money
	for _, statement := range statements {
		exact = append(exact, statement.totals.Cost)
	}
	for i, rounded := range f.usd.Apportion(exact) {
		statements[i].cost = rounded
	}
	return statements
}

// part returns an owner's statement, with no charges yet.
func (f *figures) part(owner string) statement {
	part := &figures{report: f.report, period: f.period, until: f.until, policy: f.policy, gaps: f.gaps, unused: f.unused, bill: f.bill, usd: f.usd}
	for _, budget := range f.budgets {
		if budget.isOnlyFor(f.report.Spec.StatementsBy, owner) {
			part.budgets = append(part.budgets, budget)
		}
	}
	return statement{figures: part, owner: owner}
}

// isOnlyFor reports whether all that the budget counts has one value in a dimension.
func (b budget) isOnlyFor(dimension, value string) bool {
	switch dimension {
	case "namespace":
		return slices.Equal(b.Selector.Namespaces, []string{value})
	case "pool":
		return slices.Equal(b.Selector.Pools, []string{value})
	default:
		return string(b.Selector.CostLabels[dimension]) == value
	}
}

var (
	unsafeInName = regexp.MustCompile(`^[^a-z0-9]+|[^a-z0-9._-]+`)
	// Windows has no file of these names, whatever its extension.
	deviceName = regexp.MustCompile(`^(con|prn|aux|nul|com[0-9]|lpt[0-9])(\.|$)`)
)

// name returns that of the statement's files, without an extension. No two are the same, even where a file system ignores case.
func (s statement) name() string {
	if s.owner == accrual.Unallocated || s.owner == otherOwners {
		return "_" + strings.Trim(s.owner, "()")
	}
	safe := unsafeInName.ReplaceAllString(strings.ToLower(s.owner), "")
	if safe == s.owner && !isReserved(safe) {
		return safe
	}
	return fmt.Sprintf("%.63s~%.4x", strings.ReplaceAll(safe, ".", "-"), sha256.Sum256([]byte(s.owner)))
}

// isReserved reports whether a CSV file of that name would keep the repository from being checked out, or from being synced.
func isReserved(name string) bool {
	// Sync takes a file that is named after a provider for a price file in the wrong place.
	file := catalog.File{Name: name + ".csv"}
	return deviceName.MatchString(name) || slices.Contains(catalog.Providers(), file.Provider())
}

func (s statement) render() (statementDocument, error) {
	priced, unpriced, err := s.focusFiles()
	title := fmt.Sprintf("Statement of %s %s, %s: %s", s.report.Spec.StatementsBy, s.owner, s.periodTitle(), s.usd.Dollars(s.cost))
	rendered := document{Title: title, Markdown: s.markdown(), CSV: priced, Unpriced: unpriced}
	return statementDocument{Name: s.name(), document: rendered}, err
}

// markdown leaves out what only the platform team can act on, such as failover and edits to pools.
func (s statement) markdown() string {
	waste := s.waste()
	unused := s.unusedVolumes()

	page := &markdown.Page{}
	s.writeSummary(page, waste, unused, nil)
	s.writeBudgets(page)
	for _, dimension := range []string{"workload", "pool", "accelerator"} {
		s.writeBreakdown(page, dimension)
	}
	s.writeIdleGPUs(page)
	s.writeUntouchedGPUs(page)
	s.writeWaste(page, waste)
	s.writeUnusedVolumes(page, unused)
	s.writeCaveats(page, s.name()+".csv", s.name()+unpricedOfStatement)
	return page.String()
}

func (f *figures) writeStatements(page *markdown.Page, statements []statement) {
	if len(statements) == 0 {
		return
	}

	page.Heading("Statements")
	page.Table([]string{f.report.Spec.StatementsBy, "statement"}, []string{"cost", "share"})
	for _, statement := range statements {
		page.Row(statement.owner, f.fileName()+"/"+statement.name()+".md", f.usd.Dollars(statement.cost), format.Share(statement.cost, f.cost))
	}
	page.Row("total", "", f.usd.Dollars(f.cost), "")
}
