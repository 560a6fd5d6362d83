package ec2

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func TestARequestThatWasCutOffIsNoCall(t *testing.T) {
	s := &Server{t: t, calls: map[string]int{}}
	body := io.MultiReader(strings.NewReader("Action=RunInst"), iotest.ErrReader(io.ErrUnexpectedEOF))
	defer func() {
		if ended, _ := recover().(error); !errors.Is(ended, http.ErrAbortHandler) || len(s.calls) > 0 {
			t.Errorf("it ended with %v, after the calls %v", ended, s.calls)
		}
	}()
	s.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", body))
}

func TestAnInstanceShowsTheTimesThatItIsBilledBy(t *testing.T) {
	launched := time.Date(2026, 1, 2, 15, 4, 5, int(time.Millisecond), time.UTC)
	m := &Machine{ID: "i-1", launchedAt: launched, Started: launched, Ended: launched.Add(66 * time.Second), Reason: userShutdown}
	instance := parse("<item><launchTime>2026-01-02T15:04:04Z</launchTime><reason>User initiated (2026-01-02 15:05:12 UTC)</reason></item>")

	showState(instance, m)

	got := instance.text("launchTime") + " " + instance.text("reason")
	if want := "2026-01-02T15:04:05.000Z User initiated (2026-01-02 15:05:11 GMT)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
