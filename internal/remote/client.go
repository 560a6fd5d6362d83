// Package remote keeps the credentials of a Git server or a forge out of error
// messages, and away from other hosts.
package remote

import (
	"fmt"
	"net/http"
	"time"
)

const (
	requestTimeout = time.Minute
	maxRedirects   = 10
)

// APIClient returns an HTTP client for a forge's API. It follows no redirect to
// another host or scheme, because GitHub's SDK would send the token there too.
func APIClient(transport http.RoundTripper) *http.Client {
	return &http.Client{
		Transport:     transport,
		Timeout:       requestTimeout,
		CheckRedirect: checkRedirect,
	}
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	first := earlier[0].URL
	sameOrigin := next.URL.Host == first.Host && next.URL.Scheme == first.Scheme
	if !sameOrigin || len(earlier) >= maxRedirects {
		return fmt.Errorf("the forge redirects to %s://%s, which is not trusted with its credentials", next.URL.Scheme, next.URL.Host)
	}
	return nil
}
