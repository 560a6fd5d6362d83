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

	"k8s.io/apiserver/pkg/util/flushwriter"

	"github.com/nebula-gitops/nebula/internal/logtail"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

type logOptions struct {
	providers.LogOptions
	previous bool
	limit    *int
}

func parseLogOptions(query url.Values) (options logOptions, err error) {
	if query.Get("timestamps") == "true" || query.Has("sinceSeconds") || query.Has("sinceTime") {
		return options, errors.New("a virtual node's output has no timestamps: use --tail instead of --since or --timestamps")
	}
	count := func(name string) *int {
		if !query.Has(name) {
			return nil
		}
		n, parseErr := strconv.Atoi(query.Get(name))
		if parseErr != nil || n < 0 {
			err = fmt.Errorf("%s is not a count", name)
		}
		return &n
	}
	options.Tail, options.limit = count("tailLines"), count("limitBytes")
	options.Follow, options.previous = query.Get("follow") == "true", query.Get("previous") == "true"
	return options, err
}

func (k kubelet) serveLogs(w http.ResponseWriter, r *http.Request) {
	options, err := parseLogOptions(r.URL.Query())
	var output io.ReadCloser
	if err == nil {
		output, err = k.logs(r.Context(), r.PathValue("namespace"), r.PathValue("pod"), options)
	}
	if err != nil {
		// The one status whose text the API server passes on to kubectl.
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	defer output.Close()
	var limited io.Reader = output
	if options.limit != nil {
		limited = io.LimitReader(output, int64(*options.limit))
	}
	w.Header().Set("Content-Type", "text/plain")
	_ = http.NewResponseController(w).Flush()
	_, _ = io.Copy(flushwriter.Wrap(w), limited)
}

func (k kubelet) logs(ctx context.Context, namespace, name string, options logOptions) (io.ReadCloser, error) {
	t, err := k.find(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	if t.provider != nil && !options.previous {
		logger, able := t.provider.(providers.Logger)
		if !able {
			return nil, fmt.Errorf("the provider %s has no logs", t.provider.Name())
		}
		return logger.Logs(ctx, t.ref, options.LogOptions)
	}

	run := lifecycle.Run(t.pod)
	if options.previous || lifecycle.Restarting(t.pod) {
		run--
	}
	if run < 0 {
		return nil, fmt.Errorf("Pod %s has no previous run", name)
	}
	saved, err := k.Tails.Open(t.pod.UID, run)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("Pod %s has no running instance, and no saved output", name)
	} else if err != nil || options.Tail == nil {
		return saved, err
	}
	if err := logtail.Seek(saved, *options.Tail); err != nil {
		return nil, errors.Join(err, saved.Close())
	}
	return saved, nil
}
