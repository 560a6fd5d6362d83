package runpod

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const logsRoute = "GET /pods/{id}/logs"

func (p *Pod) addLogLine(source, line string) {
	p.log = append(p.log, object{"ts": time.Now(), "source": source, "line": line})
}

// serveLogs sends the tail of a pod's log, and then follows it.
func (s *Server) serveLogs(w http.ResponseWriter, r *http.Request) {
	tail, _ := strconv.Atoi(cmp.Or(r.FormValue("tail"), "100"))

	s.mu.Lock()
	fault := s.recordCall(r, logsRoute)
	pod := s.find(r.PathValue("id"))
	skipped := 0
	if pod != nil {
		skipped = max(len(pod.log)-tail, 0)
	}
	s.mu.Unlock()

	switch {
	case fault != nil:
		fault.send(w)
	case pod == nil:
		w.WriteHeader(http.StatusNotFound)
	default:
		s.followLog(r.Context(), w, pod, skipped)
	}
}

// followLog sends each line from an index on as a server-sent event, until the pod is deleted.
func (s *Server) followLog(ctx context.Context, w http.ResponseWriter, pod *Pod, next int) {
	w.Header().Set("Content-Type", "text/event-stream")
	for ctx.Err() == nil {
		s.mu.Lock()
		events := pod.log[next:]
		deleted := !pod.Deleted.IsZero()
		changed := s.changed
		s.mu.Unlock()

		for _, event := range events {
			next++
			data, _ := json.Marshal(event)
			fmt.Fprintf(w, "id: %d\ndata: %s\n\n", next, data)
		}
		_ = http.NewResponseController(w).Flush()
		if deleted {
			return
		}

		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
