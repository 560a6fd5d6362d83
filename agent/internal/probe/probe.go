// Package probe has the checks that a probe or a hook makes over the network. Each returns nil if it passes.
package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// userAgent begins as a kubelet's does, as servers keep such requests out of their logs.
const userAgent = "kube-probe/nebula"

// maxBody is how much of a reply is read.
const maxBody = 10 << 10

// web is as a kubelet's client: it uses no proxy, trusts any certificate, and follows redirects only within a host.
var web = &http.Client{
	Transport: &http.Transport{
		TLSClientConfig:    &tls.Config{InsecureSkipVerify: true},
		DisableKeepAlives:  true,
		DisableCompression: true,
	},
	CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if next.URL.Hostname() != earlier[0].URL.Hostname() {
			return http.ErrUseLastResponse
		}
		if len(earlier) >= 10 {
			return errors.New("stopped after 10 redirects")
		}
		return nil
	},
}

// StatusError is an HTTP status that fails a probe.
type StatusError int

func (s StatusError) Error() string {
	return fmt.Sprintf("the server answered with the status %d", int(s))
}

// HTTP passes on a status from 200 to 399.
func HTTP(ctx context.Context, get protocol.HTTPGet) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, get.URL, nil)
	if err != nil {
		return err
	}
	request.Header = http.Header{"User-Agent": {userAgent}, "Accept": {"*/*"}}
	for name, values := range get.Headers {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	if request.Header.Get("Accept") == "" {
		request.Header.Del("Accept")
	}
	request.Host = request.Header.Get("Host")

	response, err := web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusBadRequest {
		return StatusError(response.StatusCode)
	}
	// A server that is cut off in the middle of its reply logs an error.
	_, _ = io.CopyN(io.Discard, response.Body, maxBody)
	return nil
}

// TCP passes if the port takes a connection.
func TCP(ctx context.Context, address string) error {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return connection.Close()
}
