package chaos_test

import (
	"bytes"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"
)

// spell is a fault that lasts for a while.
type spell struct{ until atomic.Int64 }

func (s *spell) cast(length time.Duration) { s.until.Store(time.Now().Add(length).UnixNano()) }

func (s *spell) left() time.Duration { return time.Until(time.Unix(0, s.until.Load())) }

// hits is true for a third of the calls, while the spell lasts.
func (s *spell) hits() bool { return s.left() > 0 && rand.IntN(3) == 0 }

// proxy stands between the manager and a server.
type proxy struct {
	url string
	// failing answers 500, losing drops the reply to a call that took effect, and stale holds up watches.
	failing, losing, stale spell
	written                atomic.Int64
}

func newProxy(t *testing.T, next http.Handler) *proxy {
	p := &proxy{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case p.failing.hits():
			http.Error(w, "says the proxy", http.StatusInternalServerError)
		case r.URL.Query().Has("watch"):
			next.ServeHTTP(delayed{w, &p.stale}, r)
		case r.Method == http.MethodGet:
			next.ServeHTTP(w, r)
		case p.losing.hits():
			next.ServeHTTP(httptest.NewRecorder(), r)
			p.written.Add(1)
			panic(http.ErrAbortHandler)
		default:
			next.ServeHTTP(w, r)
			p.written.Add(1)
		}
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *proxy) writes() int { return int(p.written.Load()) }

func forwardTo(address string, transport http.RoundTripper) http.Handler {
	target, _ := url.Parse(address)
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
}

type delayed struct {
	http.ResponseWriter
	stale *spell
}

// Write lets each watch fall behind by its own amount, so that the caches disagree.
func (d delayed) Write(data []byte) (int, error) {
	if left := d.stale.left(); left > 0 {
		<-time.After(rand.N(left))
	}
	return d.ResponseWriter.Write(data)
}

func (d delayed) Unwrap() http.ResponseWriter { return d.ResponseWriter }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// peek returns a request's body, and leaves it there to be sent.
func peek(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, err
}
