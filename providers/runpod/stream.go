package runpod

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	// openTimeout is how long RunPod may take to answer a request for a log.
	openTimeout = time.Minute
	// firstLinePause is the silence at the start of a stream that shows that there is no backlog.
	firstLinePause = time.Second
	// backlogPause is the silence after a line that shows that the backlog has ended.
	backlogPause = 300 * time.Millisecond

	maxLineBytes = 8 << 20
)

var errStalled = errors.New("RunPod's log has stalled")

// logEvent is a line of a pod's log, or else the notice that the backlog has ended.
type logEvent struct {
	Source string
	Line   string
	Time   time.Time `json:"ts"`

	endOfBacklog bool
}

// logStream is a request for a pod's log that runs in the background.
type logStream struct {
	// opened is closed once RunPod has accepted the request.
	opened chan struct{}
	events chan logEvent
	// done receives the reason why the stream ended, which is nil at its normal end.
	done chan error
}

// readLog visits the last tail lines of a pod's log, then an endOfBacklog event, and then each new line.
// It returns when visit returns false, when the stream ends, or after maxSilence without a new line, unless that is 0.
//
// RunPod does not say where the backlog ends. A pause shows it, and so does a line that is newer than the request.
func (a *api) readLog(ctx context.Context, ref providers.Ref, tail int, maxSilence time.Duration, visit func(logEvent) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream := a.startStream(ctx, ref, tail)
	began := a.clock.Now()
	timer := a.clock.NewTimer(openTimeout)
	defer timer.Stop()

	// opening is set to nil once the stream is open.
	opening := stream.opened
	inBacklog := true
	endBacklog := logEvent{endOfBacklog: true}
	for {
		pause := backlogPause
		select {
		case <-opening:
			opening = nil
			pause = firstLinePause

		case event := <-stream.events:
			opening = nil
			if inBacklog && event.Time.After(began) {
				inBacklog = false
				if !visit(endBacklog) {
					return nil
				}
			}
			if !visit(event) {
				return nil
			}

		case <-timer.C():
			if opening != nil || !inBacklog {
				return errStalled
			}
			inBacklog = false
			if !visit(endBacklog) {
				return nil
			}

		case err := <-stream.done:
			if err == nil && inBacklog {
				visit(endBacklog)
			}
			return err
		}

		if !inBacklog {
			pause = maxSilence
		}
		restart(timer, pause)
	}
}

// restart sets a timer to fire after a wait, or never if the wait is 0.
func restart(timer clock.Timer, wait time.Duration) {
	timer.Stop()
	if wait > 0 {
		timer.Reset(wait)
	}
}

func (a *api) startStream(ctx context.Context, ref providers.Ref, tail int) logStream {
	stream := logStream{
		opened: make(chan struct{}),
		events: make(chan logEvent),
		done:   make(chan error, 1),
	}
	go func() {
		path := fmt.Sprintf("/pods/%s/logs?tail=%d", url.PathEscape(ref.ID), tail)
		body, err := a.open(ctx, http.MethodGet, path, nil)
		if err != nil {
			stream.done <- err
			return
		}
		defer body.Close()
		close(stream.opened)
		stream.done <- decodeEvents(ctx, body, stream.events)
	}()
	return stream
}

// decodeEvents reads server-sent events, each of which has one line of JSON. It skips anything else.
func decodeEvents(ctx context.Context, body io.Reader, events chan<- logEvent) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		data, isData := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if !isData {
			continue
		}
		var event logEvent
		if err := json.Unmarshal(data, &event); err != nil || event.Source == "" {
			continue
		}

		select {
		case events <- event:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return lines.Err()
}
