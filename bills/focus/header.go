package focus

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
)

// column is one of those that are read.
type column int

const (
	billedCost column = iota
	billingCurrency
	chargePeriodStart
	chargePeriodEnd
	resourceID

	// A file may lack the rest.
	billingPeriodStart
	billingPeriodEnd
	chargeCategory
	commitmentDiscountID
	consumedQuantity
	consumedUnit
	costBasis
	effectiveCost
	pricingCategory
	pricingQuantity
	pricingUnit
	serviceCategory
	serviceName
	tags

	columnCount
)

const lastRequired = resourceID

var columnNames = [columnCount]string{
	billedCost:           "BilledCost",
	billingCurrency:      "BillingCurrency",
	chargePeriodStart:    "ChargePeriodStart",
	chargePeriodEnd:      "ChargePeriodEnd",
	resourceID:           "ResourceId",
	billingPeriodStart:   "BillingPeriodStart",
	billingPeriodEnd:     "BillingPeriodEnd",
	chargeCategory:       "ChargeCategory",
	commitmentDiscountID: "CommitmentDiscountId",
	consumedQuantity:     "ConsumedQuantity",
	consumedUnit:         "ConsumedUnit",
	costBasis:            "x_CostBasis",
	effectiveCost:        "EffectiveCost",
	pricingCategory:      "PricingCategory",
	pricingQuantity:      "PricingQuantity",
	pricingUnit:          "PricingUnit",
	serviceCategory:      "ServiceCategory",
	serviceName:          "ServiceName",
	tags:                 "Tags",
}

func (c column) String() string { return columnNames[c] }

// maxTitleLines is how many lines may stand above the header.
const maxTitleLines = 50

var (
	errEmpty    = errors.New("the file is empty")
	errNoHeader = errors.New("it is no FOCUS file: there is no header row with BilledCost")
	errCUR      = errors.New("it is an AWS Cost and Usage Report: export the table FOCUS 1.0 or 1.2 instead")
)

// header says where a file has its columns.
type header struct {
	line      int
	delimiter rune
	width     int
	// indexes has -1 for a column that the file lacks.
	indexes [columnCount]int
}

// findHeader reads up to the end of the header row.
func findHeader(text *bufio.Reader) (header, error) {
	failure := errEmpty
	for number := 1; number <= maxTitleLines; number++ {
		line, err := text.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return header{}, err
		}
		if strings.Contains(fold(line), "lineitemunblendedcost") {
			return header{}, errCUR
		}
		if names, delimiter, found := splitHeader(line); found {
			return newHeader(names, delimiter, number)
		}

		if strings.TrimSpace(line) != "" {
			failure = errNoHeader
		}
		if err != nil {
			return header{}, failure
		}
	}
	return header{}, errNoHeader
}

// splitHeader returns a line's folded names, if it is the header row.
func splitHeader(line string) (names []string, delimiter rune, found bool) {
	for _, delimiter := range ",;\t|" {
		cells, err := newCSVReader(strings.NewReader(line), delimiter).Read()
		if err != nil {
			continue
		}
		for i, cell := range cells {
			cells[i] = fold(cell)
		}
		if slices.Contains(cells, fold(billedCost.String())) {
			return cells, delimiter, true
		}
	}
	return nil, 0, false
}

func newHeader(names []string, delimiter rune, line int) (header, error) {
	for names[len(names)-1] == "" {
		names = names[:len(names)-1]
	}

	found := header{line: line, delimiter: delimiter, width: len(names)}
	for wanted := range columnCount {
		name := fold(wanted.String())
		at := slices.Index(names, name)
		if at < 0 && wanted <= lastRequired {
			return header{}, fmt.Errorf("line %d: the header lacks the column %s", line, wanted)
		}
		if slices.Contains(names[at+1:], name) {
			return header{}, fmt.Errorf("line %d: the header has the column %s twice", line, wanted)
		}
		found.indexes[wanted] = at
	}
	return found, nil
}

// fold returns what all spellings of a name have in common, such as BilledCost, billed_cost and Billed Cost.
func fold(name string) string {
	keepLetters := func(char rune) rune {
		if !unicode.IsLetter(char) && !unicode.IsDigit(char) {
			return -1
		}
		return unicode.ToLower(char)
	}
	return strings.Map(keepLetters, name)
}
