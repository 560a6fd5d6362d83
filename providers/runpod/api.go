package runpod

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/settings"
)

// The keys of the provider's Secret.
const (
	keyAPIKey = "RUNPOD_API_KEY"
	keyURL    = "RUNPOD_API_URL"
	keyDisk   = "NEBULA_RUNPOD_DISK_GB"
)

const (
	defaultURL    = "https://api.runpod.io/v2"
	defaultDiskGB = 50

	// maxErrorBytes is how much of an error's body is read.
	maxErrorBytes = 16 << 10
)

// api is a client for version 2 of RunPod's REST API, with one key.
type api struct {
	url      string
	key      string
	diskGB   int32
	download settings.Download
	clock    clock.Clock

	account account

	limiter    limiter
	logAccess  logAccess
	listPrices listPrices
}

func (p *provider) signIn(ctx context.Context, values settings.Values) (*api, error) {
	if err := values.Check(keyAPIKey, keyURL, keyDisk, providers.AgentURLSetting); err != nil {
		return nil, err
	}
	diskGB, err := values.Size(keyDisk, defaultDiskGB)
	if err != nil {
		return nil, err
	}
	a := &api{
		url:      strings.TrimSuffix(cmp.Or(values.Text(keyURL), defaultURL), "/"),
		key:      values.Text(keyAPIKey),
		diskGB:   diskGB,
		download: values.AgentDownload(p.program),
		clock:    p.clock,
		limiter:  limiter{clock: p.clock},
	}
	if a.key == "" {
		return nil, settings.Fault("there is no RunPod key: put %s in the Secret nebula-runpod, or in the environment", keyAPIKey)
	}

	a.account.name, err = a.nameAccount(ctx)
	if err != nil {
		return nil, err
	}
	return a, nil
}

// call sends a request once, as JSON, and decodes the answer into reply. Either of the two may be nil.
func (a *api) call(ctx context.Context, priority priority, method, path string, request, reply any) error {
	var body io.Reader
	if request != nil {
		// This package's request types always encode.
		encoded, _ := json.Marshal(request)
		body = bytes.NewReader(encoded)
	}
	answer, err := a.open(ctx, priority, method, path, body)
	if err != nil {
		return err
	}
	defer answer.Close()

	if reply == nil {
		return nil
	}
	if err := json.NewDecoder(answer).Decode(reply); err != nil {
		return fmt.Errorf("read RunPod's answer: %w", err)
	}
	return nil
}

// open sends a request once, and returns the body of a successful answer. A request that the limiter holds back is Throttled.
func (a *api) open(ctx context.Context, priority priority, method, path string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.url+path, body)
	if err != nil {
		return nil, settings.Fault("%s: %v", keyURL, err)
	}
	request.Header.Set("Authorization", "Bearer "+a.key)
	request.Header.Set("Content-Type", "application/json")

	call, err := a.limiter.admit(priority)
	if err != nil {
		return nil, err
	}
	// An http.Client would follow a redirect, and so turn a DELETE into a GET that succeeds.
	response, err := http.DefaultTransport.RoundTrip(request)
	a.limiter.finish(call, response)
	if err != nil {
		return nil, fmt.Errorf("ask RunPod: %w", err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	return nil, a.handleFailure(response)
}

// handleFailure returns the error for an unsuccessful answer. If the answer is a rate limit, it also pauses all calls.
func (a *api) handleFailure(response *http.Response) error {
	failure := &apiError{status: response.StatusCode}
	// A proxy's error page is not JSON, and leaves the details empty.
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(failure)

	switch failure.status {
	case http.StatusUnauthorized, http.StatusForbidden:
		failure.refusal = &providers.Refusal{Kind: providers.Unauthorized, Message: failure.Error()}
	case http.StatusPaymentRequired:
		failure.refusal = &providers.Refusal{Kind: providers.NoBalance, Message: "the account's balance is too low; " + failure.Error()}
	case http.StatusTooManyRequests:
		pause := a.retryAfter(response.Header.Get("Retry-After"))
		a.limiter.pause(pause)
		failure.refusal = &providers.Refusal{Kind: providers.Throttled, Message: failure.Error(), RetryAfter: pause}
	}
	return failure
}

// retryAfter parses a Retry-After header, which holds a date or a number of seconds.
func (a *api) retryAfter(header string) time.Duration {
	if at, err := http.ParseTime(header); err == nil {
		return max(at.Sub(a.clock.Now()), 0)
	}
	seconds, _ := strconv.ParseUint(header, 10, 31)
	return time.Duration(seconds) * time.Second
}

// apiError is an unsuccessful answer from RunPod. Its exported fields come from the answer's body.
type apiError struct {
	Title  string
	Detail string
	Errors []string

	status int
	// refusal is set if the status alone shows that the call changed nothing.
	refusal error
}

func (e *apiError) Error() string {
	summary := cmp.Or(e.Detail, e.Title, http.StatusText(e.status))
	messages := append([]string{summary}, e.Errors...)
	return fmt.Sprintf("RunPod answered %d: %s", e.status, strings.Join(messages, "; "))
}

func (e *apiError) Unwrap() error { return e.refusal }

// statusOf returns the HTTP status of an apiError, and 0 for any other error.
func statusOf(err error) int {
	if failure, ok := errors.AsType[*apiError](err); ok {
		return failure.status
	}
	return 0
}

// outOfScope reports whether an error means that the key has no access to an optional part of the API.
func outOfScope(err error) bool {
	status := statusOf(err)
	return status == http.StatusForbidden || status == http.StatusNotFound
}
