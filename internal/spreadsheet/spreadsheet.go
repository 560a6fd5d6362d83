// Package spreadsheet makes text safe to write to a CSV file that a spreadsheet will open.
package spreadsheet

import (
	"strings"

	"github.com/nebula-gitops/nebula/catalog"
)

// Inert keeps a spreadsheet from taking a cell's text for a formula. A number stays as it is.
func Inert(text string) string {
	if text == "" || !strings.ContainsAny(text[:1], "=+-@\t\r") {
		return text
	}
	if _, err := catalog.ParseMoney(strings.TrimPrefix(text, "-")); err == nil {
		return text
	}
	return "'" + text
}
