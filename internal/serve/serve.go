// Package serve answers HTTP requests for as long as a process runs.
package serve

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// drain is how long requests may go on once a server is told to stop. A followed log never ends by itself.
const drain = 2 * time.Second

// Serve answers HTTP requests until the context ends.
func Serve(ctx context.Context, handler http.Handler, listener net.Listener) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return context.WithoutCancel(ctx) },
		// Anyone who finds the port could fill the log with failed handshakes.
		ErrorLog: slog.NewLogLogger(logr.ToSlogHandler(log.FromContext(ctx)), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drain)
	defer cancel()
	_ = server.Shutdown(ctx)
	return server.Close()
}

// AnswerProbes adds /healthz and /readyz. To serve them at all is the answer.
func AnswerProbes(routes *http.ServeMux) {
	for _, path := range []string{"/healthz", "/readyz"} {
		routes.HandleFunc("GET "+path, func(http.ResponseWriter, *http.Request) {})
	}
}
