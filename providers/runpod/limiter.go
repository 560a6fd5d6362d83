package runpod

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
)

// priority says how soon a call is held back. It is the number of shares of each window that the call must leave to others.
type priority int

const (
	// forDeleting is for the calls that end a pod's bill.
	forDeleting priority = iota
	// forResults is for the last reads of a log that is about to be deleted.
	forResults
	// forListing is for reading pods' records.
	forListing
	// forLogs is for opening any other log.
	forLogs
	// canWait is for launches, and for calls that only tidy up.
	canWait
	// forBills is for reading the bill, which must not take a launch's place.
	forBills
)

const (
	// A share is a tenth of a window's quota, up to maxShare calls.
	sharesPerWindow = 10
	maxShare        = 2000
	// maxPause is the longest that lists and deletions are held back without asking RunPod again.
	maxPause = time.Minute
)

// limiter keeps calls within RunPod's rate limits, which all routes and all of an account's keys share.
// It goes by what the latest answer said was left, so it allows for the account's other clients.
type limiter struct {
	clock clock.PassiveClock

	mu      sync.Mutex
	windows map[string]window
	// pausedUntil is the end of the last Retry-After, which applies to every call.
	pausedUntil time.Time
	// Calls are numbered as they are sent, and heard is the last of them that has told of the windows.
	sent     uint64
	heard    uint64
	sentAt   time.Time
	inFlight []uint64
}

// window is one of RunPod's limits, such as that for a minute or a day.
type window struct {
	quota   int
	left    int
	resetAt time.Time
	// sent is the last call that had been sent when RunPod said so.
	sent uint64
}

// admit numbers a call that may be sent now, which must then be passed to finish. Its error is a Throttled refusal.
func (l *limiter) admit(priority priority) (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if refusal := l.refusal(priority); refusal != nil {
		return 0, refusal
	}
	l.sent++
	l.sentAt = l.clock.Now()
	l.inFlight = append(l.inFlight, l.sent)
	return l.sent, nil
}

// allows reports whether a call would be admitted now.
func (l *limiter) allows(priority priority) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refusal(priority) == nil
}

func (l *limiter) refusal(priority priority) *providers.Refusal {
	now := l.clock.Now()
	if l.pausedUntil.After(now) {
		return &providers.Refusal{Kind: providers.Throttled, Message: "RunPod has asked for a pause", RetryAfter: l.pausedUntil.Sub(now)}
	}
	if priority <= forListing && now.Sub(l.sentAt) >= maxPause {
		// Only an answer can show that a limit was raised.
		return nil
	}

	// RunPod had most likely counted any earlier call, however long its answer takes.
	counted, _ := slices.BinarySearch(l.inFlight, l.heard)
	if priority >= forLogs {
		// Calls that are sent together may arrive in any order, as when a new manager opens every log.
		counted = 0
	}
	uncounted := len(l.inFlight) - counted

	var refusal *providers.Refusal
	for name, window := range l.windows {
		wait := window.resetAt.Sub(now)
		if wait <= 0 {
			window.left = window.quota
			// The window is full again, so only the calls in flight can be in the way.
			wait = time.Second
		}
		reserve := int(priority) * min(window.quota/sharesPerWindow, maxShare)
		if window.left-uncounted > reserve || refusal != nil && refusal.RetryAfter >= wait {
			continue
		}
		refusal = &providers.Refusal{
			Kind:       providers.Throttled,
			Message:    fmt.Sprintf("RunPod allows %d more calls this %s, which are kept for the pods that exist", window.left, name),
			RetryAfter: wait,
		}
	}
	return refusal
}

// finish takes in the answer to a call, which is nil if none came.
func (l *limiter) finish(call uint64, response *http.Response) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inFlight = slices.DeleteFunc(l.inFlight, func(other uint64) bool { return other == call })
	if response == nil {
		return
	}
	now := l.clock.Now()
	windows := parseWindows(response.Header, now)
	if len(windows) == 0 {
		return
	}

	for name, told := range windows {
		told.sent = l.sent
		// Of calls that overlap, the one that RunPod counted last has the fewest left.
		if known := l.windows[name]; call <= known.sent && known.left < told.left && known.resetAt.After(now) {
			told = known
		}
		windows[name] = told
	}
	l.windows = windows
	l.heard = max(l.heard, call)
}

// pause holds back every call for the time that RunPod has asked for.
func (l *limiter) pause(wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pausedUntil = l.clock.Now().Add(min(wait, maxPause))
}

// parseWindows joins a RateLimit header, as in "minute";r=57;t=12, with its RateLimit-Policy, as in "minute";q=180;w=60.
// It leaves out a window of which either says too little. A 429 still pauses the calls then.
func parseWindows(header http.Header, now time.Time) map[string]window {
	policies := parseItems(header.Values("RateLimit-Policy"))
	windows := map[string]window{}
	for name, state := range parseItems(header.Values("RateLimit")) {
		quota := policies[name]["q"]
		left, hasLeft := state["r"]
		seconds, hasReset := state["t"]
		if quota > 0 && hasLeft && hasReset {
			windows[name] = window{quota: quota, left: left, resetAt: now.Add(time.Duration(seconds) * time.Second)}
		}
	}
	return windows
}

// parseItems returns the numeric parameters of each item in a header's list, by the item's name.
func parseItems(lines []string) map[string]map[string]int {
	items := map[string]map[string]int{}
	for item := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		name, parameters, _ := strings.Cut(item, ";")
		numbers := map[string]int{}
		for parameter := range strings.SplitSeq(parameters, ";") {
			key, value, _ := strings.Cut(strings.TrimSpace(parameter), "=")
			if number, err := strconv.ParseUint(value, 10, 31); err == nil {
				numbers[key] = int(number)
			}
		}
		items[strings.Trim(name, `" `)] = numbers
	}
	return items
}
