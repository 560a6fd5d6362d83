package forge

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

func TestEachKindOfRateLimitIsWaitedOut(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Unix(1000, 0))
	var answer http.HandlerFunc
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { answer(w, r) }))
	defer server.Close()

	client := &http.Client{Transport: throttledTransport{next: http.DefaultTransport, limit: &rateLimit{}, clock: clock}}
	call := func() time.Duration {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
		response, err := client.Do(request)
		if err == nil {
			_ = response.Body.Close()
		}
		return RetryAfter(err, clock.Now(), 0)
	}

	for _, tc := range []struct {
		status     int
		body       string
		retryAfter int64
		reset      int64
		want       time.Duration
	}{
		{status: 403, body: "You have exceeded a secondary rate limit", want: time.Minute},
		{status: 429, want: 2 * time.Minute},
		{status: 429, retryAfter: 7, reset: 900, want: 7 * time.Second},
		{status: 403, reset: 900, want: 15 * time.Minute},
		{status: 200, body: "the last one that is allowed", reset: 30, want: 30 * time.Second},
		{status: 403, body: "Resource not accessible", want: 0},
	} {
		answer = func(w http.ResponseWriter, _ *http.Request) {
			if tc.retryAfter > 0 {
				w.Header().Set("Retry-After", fmt.Sprint(tc.retryAfter))
			}
			if tc.reset > 0 {
				w.Header().Set("X-RateLimit-Remaining", "0")
				w.Header().Set("X-RateLimit-Reset", fmt.Sprint(clock.Now().Unix()+tc.reset))
			}
			http.Error(w, tc.body, tc.status)
		}
		call()

		// The forge would now answer, so any wait comes from the limit that was remembered.
		answer = func(http.ResponseWriter, *http.Request) {}
		if got := call(); got != tc.want {
			t.Errorf("%+v: the wait is %s", tc, got)
		}
		clock.Step(tc.want)
	}
}
