// Package remote keeps credentials safe around a Git server: out of its errors, and away from other hosts.
package remote

import (
	"fmt"
	"net/http"
	"time"
)

// APIClient follows no redirect to another host, as GitHub's SDK would send the token along.
func APIClient(through http.RoundTripper) *http.Client {
	return &http.Client{Transport: through, Timeout: time.Minute, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if first := earlier[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme || len(earlier) >= 10 {
			return fmt.Errorf("the forge redirects to %s://%s, which is not trusted with its credentials", next.URL.Scheme, next.URL.Host)
		}
		return nil
	}}
}
