package forge

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

const (
	// maxWaitSeconds bounds the wait that a forge's headers can ask for.
	maxWaitSeconds = 3600
	// maxDoublings bounds the backoff, which starts at a minute, for a forge that names no wait.
	maxDoublings = 5
	// maxErrorBody is how many bytes of a refusal are read.
	maxErrorBody = 64 << 10
)

// rateLimitError means that the forge must be left alone for a time.
type rateLimitError struct {
	until time.Time
}

func (e rateLimitError) Error() string {
	return "the forge's rate limit holds until " + e.until.UTC().Format(time.RFC3339)
}

// RetryAfter returns how long to wait after an error: until the rate limit lifts if that was the cause, or else the usual time.
func RetryAfter(err error, now time.Time, usual time.Duration) time.Duration {
	if limited, ok := errors.AsType[rateLimitError](err); ok {
		return max(limited.until.Sub(now), time.Second)
	}
	return usual
}

// throttledTransport sends nothing while a rate limit holds, because GitHub bans clients that keep asking.
// It stands in for go-github's own handling, which does not cover Gitea, a 429, or a refusal that names no wait.
type throttledTransport struct {
	next  http.RoundTripper
	limit *rateLimit
	clock clock.PassiveClock
}

func (t throttledTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if until := t.limit.blockedUntil(); t.clock.Now().Before(until) {
		return nil, rateLimitError{until}
	}

	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	limited := isRateLimited(response)
	until := t.limit.observe(response.Header, limited, t.clock.Now())
	if limited {
		return nil, rateLimitError{until}
	}

	// With this header, go-github would refuse the next call itself, with another error and by the wall clock.
	response.Header.Del("X-RateLimit-Reset")
	return response, nil
}

// isRateLimited tells a refusal for too many calls from one for a missing permission. GitHub sometimes
// says which it is only in the body, so this reads the body and puts a copy back.
func isRateLimited(response *http.Response) bool {
	if response.StatusCode != http.StatusForbidden && response.StatusCode != http.StatusTooManyRequests {
		return false
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody))
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))

	return response.StatusCode == http.StatusTooManyRequests ||
		response.Header.Get("Retry-After") != "" ||
		response.Header.Get("X-RateLimit-Remaining") == "0" ||
		bytes.Contains(body, []byte("rate limit"))
}

// rateLimit says when one account may next call its forge.
type rateLimit struct {
	mu    sync.Mutex
	until time.Time
	// refusals counts the calls in a row that the rate limit has refused.
	refusals int
}

func (l *rateLimit) blockedUntil() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.until
}

// observe updates the limit from a response, and returns when the next call may be sent.
func (l *rateLimit) observe(header http.Header, limited bool, now time.Time) time.Time {
	// A header that is missing or malformed counts as zero.
	retryAfter, _ := strconv.Atoi(header.Get("Retry-After"))
	reset, _ := strconv.ParseInt(header.Get("X-RateLimit-Reset"), 10, 64)
	exhausted := header.Get("X-RateLimit-Remaining") == "0"

	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case limited && retryAfter > 0:
		l.until = now.Add(time.Duration(min(retryAfter, maxWaitSeconds)) * time.Second)
	case exhausted && reset > now.Unix():
		l.until = time.Unix(min(reset, now.Unix()+maxWaitSeconds), 0)
	case limited:
		l.until = now.Add(time.Minute << min(l.refusals, maxDoublings))
	}

	if limited {
		l.refusals++
	} else {
		l.refusals = 0
	}
	return l.until
}
