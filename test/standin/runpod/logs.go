package runpod

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	logsRoute = "GET /pods/{id}/logs"
	maxTail   = 5000
)

// logLine is one event of a pod's log.
type logLine struct {
	Time   time.Time `json:"ts"`
	Source string    `json:"source"`
	Line   string    `json:"line"`
}

func (p *Pod) addLogLine(source, line string) {
	p.log = append(p.log, logLine{Time: time.Now(), Source: source, Line: line})
}

// Narrate adds lines to a pod's system log.
func (s *Server) Narrate(id string, lines ...string) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	for _, line := range lines {
		s.find(id).addLogLine("system", line)
	}
}

// Print adds a line to a container's output.
func (s *Server) Print(id, line string) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	s.find(id).addLogLine("container", strings.TrimSuffix(line, "\n"))
}

// Logged reports whether a line of a pod's log has a text.
func (s *Server) Logged(id, text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.find(id).log, func(line logLine) bool { return strings.Contains(line.Line, text) })
}

// logRequest is an accepted request for a log.
type logRequest struct {
	pod  *Pod
	past []logLine
	// next is the index of the first line that is not past.
	next  int
	delay time.Duration
	gap   time.Duration
}

// serveLogs sends a pod's past lines, and then follows its log.
func (s *Server) serveLogs(w http.ResponseWriter, r *http.Request) {
	request, fault := s.acceptLogRequest(w, r)
	if fault != nil {
		fault.send(w)
		return
	}

	w.Header().Set("Content-Type", "text/event-stream")
	pause := request.delay
	for _, line := range request.past {
		if pause > 0 {
			_ = http.NewResponseController(w).Flush()
			select {
			case <-time.After(pause):
			case <-r.Context().Done():
				return
			}
		}
		line.send(w)
		pause = request.gap
	}
	s.followLog(r.Context(), w, request.pod, request.next)
}

func (s *Server) acceptLogRequest(w http.ResponseWriter, r *http.Request) (logRequest, *Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fault := s.recordCall(w, r, logsRoute); fault != nil {
		return logRequest{}, fault
	}

	pod := s.find(r.PathValue("id"))
	access := s.settings.LogAccess
	if access == LogsForbidden || access == LogsForbiddenIfFound && pod != nil {
		return logRequest{}, &Fault{Status: http.StatusForbidden, Detail: "this API key does not grant graphql:read"}
	}
	if pod == nil || !pod.Stopped.IsZero() && s.settings.StoppedLog == NoLog {
		return logRequest{}, &Fault{Status: http.StatusNotFound, Detail: "pod not found"}
	}
	past, valid := selectLines(s.keptLines(pod), r)
	if !valid {
		return logRequest{}, &Fault{Status: http.StatusUnprocessableEntity, Detail: "tail or since is not valid"}
	}
	return logRequest{pod: pod, past: past, next: len(pod.log), delay: s.settings.LogDelay, gap: s.settings.LogGap}, nil
}

func (s *Server) keptLines(pod *Pod) []logLine {
	switch {
	case s.settings.RestartWipesLog:
		return slices.DeleteFunc(slices.Clone(pod.log), func(line logLine) bool { return line.Time.Before(pod.Started) })
	case pod.Stopped.IsZero() || s.settings.StoppedLog == WholeLog:
		return pod.log
	case s.settings.StoppedLog == SystemLogOnly:
		return slices.DeleteFunc(slices.Clone(pod.log), func(line logLine) bool { return line.Source != "system" })
	default:
		return nil
	}
}

// selectLines applies a request's since, or else its tail.
func selectLines(lines []logLine, r *http.Request) (selected []logLine, valid bool) {
	if text := r.FormValue("since"); text != "" {
		since, err := time.Parse(time.RFC3339, text)
		return slices.DeleteFunc(slices.Clone(lines), func(line logLine) bool { return !line.Time.After(since) }), err == nil
	}
	tail, err := strconv.Atoi(cmp.Or(r.FormValue("tail"), "100"))
	if err != nil || tail < 0 || tail > maxTail {
		return nil, false
	}
	return lines[max(len(lines)-tail, 0):], true
}

func (l logLine) send(w http.ResponseWriter) {
	data, _ := json.Marshal(l)
	fmt.Fprintf(w, "id: %s\ndata: %s\n\n", l.Time.Format(time.RFC3339), data)
}

// followLog sends each line from an index on, until the pod is deleted.
func (s *Server) followLog(ctx context.Context, w http.ResponseWriter, pod *Pod, next int) {
	for ctx.Err() == nil {
		s.mu.Lock()
		lines := pod.log[next:]
		if s.settings.LogsStall {
			lines = nil
		}
		deleted := !pod.Deleted.IsZero()
		changed := s.changed
		s.mu.Unlock()

		for _, line := range lines {
			line.send(w)
		}
		next += len(lines)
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
