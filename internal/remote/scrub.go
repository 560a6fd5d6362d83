package remote

import (
	"fmt"
	"regexp"
	"strings"
)

// A server or a proxy may quote a request back. The groups of these patterns capture what is safe to keep.
const (
	// authorizationPattern matches an Authorization header, and captures its scheme.
	authorizationPattern = `\b((?:Basic|Bearer|token) )[\w+/=.-]{16,}`
	// urlPattern matches a URL from "://" on, and captures all but its login and its query.
	urlPattern = `(://)(?:[^/@\s]+@)?([^\s"?]*)(?:\?[^\s"]*)?`
)

var quotedRequest = regexp.MustCompile(authorizationPattern + "|" + urlPattern)

// Scrub makes a server's error fit for a status or a log: one short line, with no
// credential in it. The result does not wrap err, and is nil if err is.
func Scrub(err error, credential string) error {
	if err == nil {
		return nil
	}

	text := err.Error()
	if credential != "" {
		text = strings.ReplaceAll(text, credential, "")
	}
	text = quotedRequest.ReplaceAllString(text, "$1$2$3")

	// What follows the first line can be a whole web page.
	firstLine, _, _ := strings.Cut(text, "\n")
	return fmt.Errorf("%.300s", strings.TrimRight(firstLine, ": \r"))
}
