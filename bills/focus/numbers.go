package focus

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/nebula-gitops/nebula/bills"
)

var (
	// decoration is what a spreadsheet's formats for money put around and between the digits.
	decoration = regexp.MustCompile(`(?i)us\$|usd|[$'’+\s\p{Zs}]`)
	// These match a number whose thousands are grouped by one mark, so that only the other can mark its decimals.
	groupedByCommas = regexp.MustCompile(`^-?[1-9][0-9]{0,2}((,[0-9]{3})+\.[0-9]*|(,[0-9]{3}){2,})$`)
	groupedByPoints = regexp.MustCompile(`^-?[1-9][0-9]{0,2}((\.[0-9]{3})+,[0-9]*|(\.[0-9]{3}){2,})$`)
)

// numbers reads the numbers of one file. In a number such as 1,234 the mark may set off decimals or thousands.
// It is read as decimals, and checkMarks refuses the file unless its other numbers bear that out.
type numbers struct {
	// semicolons is set if they part the file's cells, which a spreadsheet does where the comma marks decimals.
	semicolons bool
	point      mark
	comma      mark
}

// mark is what a file has shown of a point or a comma.
type mark struct {
	marksDecimals bool
	// doubt names the first number in which it may not.
	doubt error
}

func (n *numbers) parse(cell string, line int) (bills.Amount, error) {
	if amount, err := bills.ParseAmount(cell); err == nil {
		n.point.observe(cell, ".", line)
		return amount, nil
	}
	if cell == "" {
		return bills.Amount{}, errors.New("the cell is empty")
	}

	text := undecorated(cell)
	switch {
	case text == "-":
		// The format for accounts shows zero as a dash.
		return bills.Amount{}, nil
	case groupedByCommas.MatchString(text):
		n.point.marksDecimals = true
		text = strings.ReplaceAll(text, ",", "")
	case groupedByPoints.MatchString(text):
		n.comma.marksDecimals = true
		text = strings.ReplaceAll(text, ".", "")
	default:
		n.point.observe(text, ".", line)
		n.comma.observe(text, ",", line)
	}
	return bills.ParseAmount(strings.Replace(text, ",", ".", 1))
}

// undecorated also writes a negative number with a dash in front, where accountants have brackets or a minus behind.
func undecorated(cell string) string {
	text := cell
	if strings.ContainsFunc(text, func(char rune) bool { return !strings.ContainsRune("0123456789,-", char) }) {
		text = strings.ReplaceAll(decoration.ReplaceAllString(cell, ""), "−", "-")
	}
	if strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")") {
		return "-" + text[1:len(text)-1]
	}
	if digits, minusLast := strings.CutSuffix(text, "-"); minusLast {
		return "-" + digits
	}
	return text
}

func (m *mark) observe(number, sign string, line int) {
	whole, fraction, found := strings.Cut(strings.TrimPrefix(number, "-"), sign)
	if !found {
		return
	}
	mayGroup := len(fraction) == 3 && whole != "" && len(whole) <= 3 && whole[0] != '0'
	if !mayGroup {
		m.marksDecimals = true
		return
	}
	if m.doubt == nil {
		m.doubt = fmt.Errorf("line %d: %q is ambiguous: save the numbers with more decimals, and with no mark for thousands", line, number)
	}
}

// checkMarks is called at the end of the file.
func (n *numbers) checkMarks() error {
	if n.point.doubt != nil && n.comma.marksDecimals {
		return n.point.doubt
	}
	commaIsDecimal := (n.comma.marksDecimals || n.semicolons) && !n.point.marksDecimals && n.point.doubt == nil
	if !commaIsDecimal {
		return n.comma.doubt
	}
	return nil
}
