package runpod

import (
	"encoding/json"
	"net/http"
	"strings"
)

const (
	basePath     = "/v2"
	maxBodyBytes = 100 << 10
)

// object is any JSON that the stand-in sends.
type object = map[string]any

// handler answers a call. It runs under the lock.
type handler func(*http.Request) (status int, body any)

func (s *Server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	add := func(route string, serve http.HandlerFunc) {
		method, path, _ := strings.Cut(route, " ")
		mux.HandleFunc(method+" "+basePath+path, serve)
	}

	handlers := map[string]handler{
		"POST /pods":                   s.createPod,
		"GET /pods":                    s.listPods,
		"GET /pods/{id}":               s.getPod,
		"DELETE /pods/{id}":            s.deletePod,
		"GET /account":                 s.account,
		"GET /billing/pods":            s.billPods,
		"GET /billing/network-volumes": s.billVolumes,
		"GET /catalog/gpus":            s.gpus,
		"GET /catalog/datacenters":     listDataCenters,
		"GET /catalog/gpus/{id}":       s.getGPU,
		"POST /network-volumes":        s.createVolume,
		"GET /network-volumes":         s.listVolumes,
		"GET /network-volumes/{id}":    s.getVolume,
		"DELETE /network-volumes/{id}": s.deleteVolume,
		"POST /registries":             s.addRegistry,
		"GET /registries":              s.listRegistries,
		"DELETE /registries/{id}":      s.deleteRegistry,
	}
	for route, handle := range handlers {
		add(route, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, route, handle) })
	}
	add(logsRoute, s.serveLogs)
	return mux
}

// serve answers a call with its handler, or with a fault.
func (s *Server) serve(w http.ResponseWriter, r *http.Request, route string, handle handler) {
	var status int
	var body any
	s.mu.Lock()
	fault := s.recordCall(w, r, route)
	if fault == nil || fault.After {
		status, body = handle(r)
	}
	if r.Method != http.MethodGet {
		s.notify()
	}
	s.mu.Unlock()

	if fault != nil {
		fault.send(w)
		return
	}
	send(w, status, body)
}

// recordCall counts a call, and returns the fault that replaces its answer, if any. A wrong key is such a fault.
func (s *Server) recordCall(w http.ResponseWriter, r *http.Request, route string) *Fault {
	s.calls[route]++
	s.calls[""]++
	if authorization := r.Header.Get("Authorization"); authorization != "Bearer "+Key && authorization != "Bearer "+SecondKey {
		return &Fault{Status: http.StatusUnauthorized, Detail: "invalid API key"}
	}
	if fault := s.limit(w.Header()); fault != nil {
		s.calls[OverLimit]++
		return fault
	}

	queue := s.faults[route]
	if len(queue) == 0 {
		return nil
	}
	s.faults[route] = queue[1:]
	if queue[0].Pass {
		return nil
	}
	return &queue[0]
}

func (f Fault) send(w http.ResponseWriter) {
	if f.Status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Retry-After", f.RetryAfter)
	status, body := problem(f.Status, f.Detail)
	send(w, status, body)
}

func send(w http.ResponseWriter, status int, body any) {
	w.WriteHeader(status)
	if body != nil {
		_ = json.NewEncoder(w).Encode(body)
	}
}

// problem returns an error answer in RunPod's format.
func problem(status int, detail string) (int, any) {
	return status, object{"title": http.StatusText(status), "status": status, "detail": detail}
}

// decode reads a request as RunPod does, which takes no unknown field and no large body.
// It returns the answer that refuses the request, or a status of 0.
func decode(r *http.Request, into any) (status int, body any) {
	if r.ContentLength > maxBodyBytes {
		return problem(http.StatusRequestEntityTooLarge, "the body is too large")
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return problem(http.StatusUnprocessableEntity, err.Error())
	}
	return 0, nil
}
