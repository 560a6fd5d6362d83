package focus

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/bills"
)

// totalLabel matches the first cell of the row with which a spreadsheet sums the others.
var totalLabel = regexp.MustCompile(`(?i)^((grand |sub)?totals?|summe?|gesamt|ergebnis)\b`)

// rowReader turns the rows of one file into lines.
type rowReader struct {
	header  header
	numbers numbers
	times   times

	// joined counts the times that the header has been repeated.
	joined int

	// cells and line are those of the current row, and fault is the first that was found in it.
	cells []string
	line  int
	fault error
}

func newRowReader(header header) *rowReader {
	return &rowReader{header: header, numbers: numbers{semicolons: header.delimiter == ';'}}
}

// read calls visit with a row's line, unless the row is no charge.
func (r *rowReader) read(cells []string, lineNumber int, visit func(bills.Line) error) error {
	r.cells = cells
	r.line = lineNumber
	if r.repeatsHeader() {
		r.joined++
		return nil
	}
	if r.isNoCharge() {
		return nil
	}
	if len(cells) < r.header.width || !allBlank(cells[r.header.width:]) {
		return fmt.Errorf("the row has %d cells, and the header has %d: the file may be cut off, or a cell may lack its quotes", len(cells), r.header.width)
	}
	if currency := r.cell(billingCurrency); !strings.EqualFold(currency, "USD") {
		return fmt.Errorf("column %s: the currency is %.20q, and Nebula takes only USD", billingCurrency, currency)
	}
	if r.cell(costBasis) == "Estimated" {
		return errors.New("this is Nebula's own estimate, and no bill")
	}

	line := r.parse()
	if r.fault != nil {
		return r.fault
	}
	return visit(line)
}

func (r *rowReader) repeatsHeader() bool {
	start := r.cell(chargePeriodStart)
	// Most times begin with a digit, and need no folding.
	return start != "" && start[0] > '9' && fold(start) == fold(chargePeriodStart.String())
}

// isNoCharge reports whether the row is blank, a comment or a total.
func (r *rowReader) isNoCharge() bool {
	if r.cell(chargePeriodStart) != "" {
		return false
	}
	for _, cell := range r.cells {
		text := strings.TrimSpace(cell)
		if text != "" {
			return strings.HasPrefix(text, "#") || totalLabel.MatchString(text)
		}
	}
	return true
}

// cell is empty for a null, and for a column that the file lacks.
func (r *rowReader) cell(name column) string {
	index := r.header.indexes[name]
	if index < 0 || index >= len(r.cells) {
		return ""
	}
	cell := strings.TrimSpace(r.cells[index])
	if strings.EqualFold(cell, "NULL") {
		return ""
	}
	return cell
}

func (r *rowReader) parse() bills.Line {
	r.times.learnOrder(r.cell(billingPeriodStart), r.cell(billingPeriodEnd))
	line := bills.Line{
		Resource: r.cell(resourceID),
		Install:  tagValue(r.cell(tags), "install"),
		Claim:    tagValue(r.cell(tags), "claim"),
		Service:  r.cell(serviceName),
		Kind:     r.kind(),
		Joined:   r.joined,
		Start:    r.time(chargePeriodStart),
		End:      r.time(chargePeriodEnd),
		Billed:   r.number(billedCost),
	}
	if line.End.Before(line.Start) {
		r.note(chargePeriodEnd, errors.New("the charge ends before it starts"))
	}

	if r.cell(billingPeriodStart) != "" {
		// A month that starts at midnight east of Greenwich starts on the day before in UTC.
		line.Invoiced = r.time(billingPeriodStart).Add(24 * time.Hour)
	}
	line.Effective = line.Billed
	if r.cell(effectiveCost) != "" {
		line.Effective = r.number(effectiveCost)
	}
	if line.Kind.IsMachine() {
		line.Length, line.PerGPU = r.length()
	}
	return line
}

func (r *rowReader) number(name column) bills.Amount {
	amount, err := r.numbers.parse(r.cell(name), r.line)
	r.note(name, err)
	return amount
}

func (r *rowReader) time(name column) time.Time {
	moment, err := r.times.parse(r.cell(name))
	r.note(name, err)
	return moment
}

func (r *rowReader) note(name column, err error) {
	if err != nil {
		r.fault = cmp.Or(r.fault, fmt.Errorf("column %s: %w", name, err))
	}
}

// tagValue returns the value of one of Nebula's tags, from a JSON object. A cloud may put a prefix before
// the key, or change its dash. The rest of the object is not decoded, as that would double the time of an import.
func tagValue(object, name string) string {
	for {
		_, rest, found := strings.Cut(object, "nebula")
		if !found || rest == "" {
			return ""
		}
		object = rest

		rest, isKey := strings.CutPrefix(rest[1:], name+`"`)
		rest, hasValue := strings.CutPrefix(strings.TrimSpace(rest), ":")
		if isKey && hasValue {
			value, _, _ := strings.Cut(strings.TrimLeft(rest, ` "`), `"`)
			return value
		}
	}
}
