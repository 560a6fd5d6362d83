package remote

import (
	"fmt"
	"regexp"
	"strings"
)

// echoed is what a server or a proxy may quote back: a header, or a URL's login or query.
var echoed = regexp.MustCompile(`\b((?:Basic|Bearer|token) )[\w+/=.-]{16,}|(://)(?:[^/@\s]+@)?([^\s"?]*)(?:\?[^\s"]*)?`)

// Scrub makes an error from a server fit for a status or a log: one short line,
// with no credential in it.
func Scrub(err error, credential string) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	if credential != "" {
		text = strings.ReplaceAll(text, credential, "")
	}
	// The rest can be a whole web page.
	line, _, _ := strings.Cut(echoed.ReplaceAllString(text, "$1$2$3"), "\n")
	return fmt.Errorf("%.300s", strings.TrimRight(line, ": \r"))
}
