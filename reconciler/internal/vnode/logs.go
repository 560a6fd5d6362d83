package vnode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/util/flushwriter"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/runtime"
)

// logOptions are the flags of kubectl logs that a virtual node can honour.
type logOptions struct {
	runtime.LogOptions
	previous bool
	// limitBytes is nil if there is no limit.
	limitBytes *int
}

func parseLogOptions(query url.Values, now time.Time) (logOptions, error) {
	since, err := parseSince(query, now)
	if err != nil {
		return logOptions{}, err
	}
	tail, err := parseCount(query, "tailLines")
	if err != nil {
		return logOptions{}, err
	}
	limitBytes, err := parseCount(query, "limitBytes")
	if err != nil {
		return logOptions{}, err
	}
	return logOptions{
		LogOptions: runtime.LogOptions{
			LogOptions: providers.LogOptions{Tail: tail, Follow: query.Get("follow") == "true"},
			Since:      since,
			Timestamps: query.Get("timestamps") == "true",
		},
		previous:   query.Get("previous") == "true",
		limitBytes: limitBytes,
	}, nil
}

// parseSince returns the zero time if all output is wanted.
func parseSince(query url.Values, now time.Time) (time.Time, error) {
	if query.Has("sinceTime") {
		return time.Parse(time.RFC3339, query.Get("sinceTime"))
	}
	seconds, err := parseCount(query, "sinceSeconds")
	if seconds == nil {
		return time.Time{}, err
	}
	return time.Unix(max(now.Unix()-int64(*seconds), 0), int64(now.Nanosecond())), nil
}

// parseCount returns nil for a parameter that is not given.
func parseCount(query url.Values, name string) (*int, error) {
	if !query.Has(name) {
		return nil, nil
	}
	count, err := strconv.Atoi(query.Get(name))
	if err != nil || count < 0 {
		return nil, fmt.Errorf("%s is not a count", name)
	}
	return &count, nil
}

func (k *Kubelet) serveLogs(w http.ResponseWriter, r *http.Request) {
	// Bad Request is the one status whose text the API server passes on to kubectl.
	options, err := parseLogOptions(r.URL.Query(), k.Clock.Now())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	target, err := k.find(r.Context(), r.PathValue("namespace"), r.PathValue("pod"), r.PathValue("container"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	output, err := k.openLogs(r.Context(), target, options)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	defer output.Close()

	var limited io.Reader = output
	if options.limitBytes != nil {
		limited = io.LimitReader(output, int64(*options.limitBytes))
	}
	w.Header().Set("Content-Type", "text/plain")
	// Once the header is sent, an error can only cut the stream short.
	_ = http.NewResponseController(w).Flush()
	if _, err := io.Copy(flushwriter.Wrap(w), limited); err != nil {
		// The client must not take the part that it has for the whole.
		_, _ = io.WriteString(w, runtime.BrokenOffMark)
	}
}

// openLogs prefers saved output, which is whole and outlasts the machine.
func (k *Kubelet) openLogs(ctx context.Context, target target, options logOptions) (io.ReadCloser, error) {
	if target.live() && target.claim.Spec.Agent == nil && !options.previous {
		return target.runtime.Logs(ctx, target.container, options.LogOptions)
	}
	pod := target.pod
	var err error
	target.container.RestartCount, err = runToShow(pod, target.container.Name, options.previous)
	if err != nil {
		return nil, err
	}

	if !k.Tails.Has(pod.UID, target.container) && target.hasRun() {
		if target.live() {
			return target.runtime.Logs(ctx, target.container, options.LogOptions)
		}
		// The Pod has its result before its output is saved. If this fails too, the next step says so.
		_ = k.Tails.Save(ctx, target.runtime, pod.UID, target.container)
	}
	saved, err := k.Tails.Open(pod.UID, target.container, options.LogOptions)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("Pod %s has no running instance, and no saved output", pod.Name)
	}
	return saved, err
}

// hasRun reports whether the target's machine may be the one that has had the container's run.
func (t target) hasRun() bool {
	return t.claim != nil && (t.claim.Spec.Agent != nil || lifecycle.RestartCount(t.claim) == t.container.RestartCount)
}

// runToShow returns the restart count of the run that the Pod shows, or of the one before, as a kubelet would choose.
func runToShow(pod *corev1.Pod, name string, previous bool) (int32, error) {
	container := ptr.Deref(lifecycle.Container(pod, name), corev1.ContainerStatus{})
	waiting := container.State.Waiting
	switch {
	case waiting != nil && waiting.Reason == crashLoopBackOff:
		// Between two runs, the run that the Pod counts is the previous one.
		return container.RestartCount, nil
	case previous && container.RestartCount == 0:
		return 0, fmt.Errorf("Pod %s has no previous run", pod.Name)
	case waiting != nil && container.RestartCount == 0:
		return 0, fmt.Errorf("container %q in pod %q is waiting to start: %s", name, pod.Name, waiting.Reason)
	case previous || waiting != nil:
		return container.RestartCount - 1, nil
	default:
		return container.RestartCount, nil
	}
}
