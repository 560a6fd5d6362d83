package report

import (
	"encoding/csv"
	"errors"
	"strings"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/internal/zipjson"
)

// These end the name of the CSV file of what has no price. No owner's name can end as a statement's does.
const (
	unpricedOfReport    = "-unpriced.csv"
	unpricedOfStatement = "~unpriced.csv"
)

// document is one period's report, rendered. A closed period keeps it in the ledger, as gzipped JSON.
type document struct {
	Title    string `json:"title"`
	Markdown string `json:"markdown"`
	CSV      string `json:"csv"`
	// Unpriced is a second CSV, of the runs that have no price. FOCUS has no way to say that a cost is unknown.
	Unpriced string `json:"unpriced,omitempty"`
	// Statements has one for each owner, if the report asks for them.
	Statements []statementDocument `json:"statements,omitempty"`
	// Billed has what the report has said so far of each period's bill, by the period's name. The next period goes on from it.
	Billed map[string]reportedBill `json:"billed,omitempty"`
}

// statementDocument is one owner's statement, rendered.
type statementDocument struct {
	// Name is that of its files, without an extension.
	Name string `json:"name"`
	document
}

// render fills in the figures from the ledger, and writes their document.
func render(f *figures, view accrual.View, booked accrual.Statement) (document, error) {
	if err := f.gather(view, booked); err != nil {
		return document{}, err
	}
	priced, unpriced, err := f.focusFiles()
	if err != nil {
		return document{}, err
	}

	statements := f.statements()
	doc := document{Title: f.title(), Markdown: f.markdown(statements), CSV: priced, Unpriced: unpriced, Billed: f.bill.reported}
	for _, statement := range statements {
		rendered, err := statement.render()
		if err != nil {
			return document{}, err
		}
		doc.Statements = append(doc.Statements, rendered)
	}
	return doc, nil
}

// focusFiles writes the volumes and the runs that started as two CSV files: those that have a price, and those that do not.
// The second is empty if there are none.
func (f *figures) focusFiles() (string, string, error) {
	var priced, unpriced strings.Builder
	pricedRows := accrual.NewFOCUS(&priced, f.report.Spec.BillingAccounts, f.bill.StatusOf)
	unpricedRows := accrual.NewFOCUS(&unpriced, f.report.Spec.BillingAccounts, f.bill.StatusOf)
	for _, charge := range f.charges {
		if !charge.Started {
			continue
		}
		if charge.Priced() {
			pricedRows.Add(charge)
		} else {
			unpricedRows.Add(charge)
		}
	}

	if err := pricedRows.Flush(); err != nil {
		return "", "", err
	}
	if f.totals.Unpriced+f.totals.UnpricedVolumes == 0 {
		return priced.String(), "", nil
	}
	if err := unpricedRows.Flush(); err != nil {
		return "", "", err
	}
	return priced.String(), unpriced.String(), nil
}

// files returns the document's files. Their paths begin with stem.
func (d document) files(stem string) []forge.File {
	files := d.ownFiles(stem, unpricedOfReport)
	for _, statement := range d.Statements {
		files = append(files, statement.ownFiles(stem+"/"+statement.Name, unpricedOfStatement)...)
	}
	return files
}

// ownFiles leaves out those of the statements.
func (d document) ownFiles(stem, unpricedSuffix string) []forge.File {
	page := "# " + markdown.Escape(d.Title) + "\n\n" + d.Markdown
	files := []forge.File{
		{Path: stem + ".md", Content: []byte(page)},
		{Path: stem + ".csv", Content: []byte(d.CSV)},
	}
	if d.Unpriced != "" {
		files = append(files, forge.File{Path: stem + unpricedSuffix, Content: []byte(d.Unpriced)})
	}
	return files
}

func (d document) encode() ([]byte, error) {
	return zipjson.Marshal(d)
}

func decodeDocument(stored []byte) (document, error) {
	var doc document
	if err := zipjson.Unmarshal(stored, &doc); err != nil {
		return document{}, err
	}
	return doc.madeInert()
}

// madeInert covers a document that an older release stored with users' text as it came. Any other stays as it is.
func (d document) madeInert() (document, error) {
	lines := strings.Split(d.Markdown, "\n")
	for i, line := range lines {
		lines[i] = inert.Text(line)
	}
	priced, pricedErr := inertCSV(d.CSV)
	unpriced, unpricedErr := inertCSV(d.Unpriced)

	shown := d
	shown.Markdown = strings.Join(lines, "\n")
	shown.CSV = priced
	shown.Unpriced = unpriced
	return shown, errors.Join(pricedErr, unpricedErr)
}

func inertCSV(text string) (string, error) {
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil {
		return "", err
	}
	for _, row := range rows {
		for i, cell := range row {
			row[i] = inert.Text(cell)
			// Only an owner's name had no bound, and a cut would break the cells that hold JSON.
			if rows[0][i] == "x_Workload" {
				row[i] = inert.Name(cell)
			}
		}
	}

	var shown strings.Builder
	err = csv.NewWriter(&shown).WriteAll(rows)
	return shown.String(), err
}
