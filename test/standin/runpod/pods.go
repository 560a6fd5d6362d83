package runpod

import (
	"cmp"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// Request is the body of POST /pods.
type Request struct {
	Name          string
	Image         string
	Registry      string
	Cloud         string
	Entrypoint    []string
	Cmd           []string
	Ports         []string
	DataCenterIDs []string
	Env           map[string]string
	Disk          int
	GPU           struct {
		ID                 string
		Count              int
		MinVcpuCountPerGpu int
		MinRAMPerGpu       int
	}
	Mounts struct {
		Persistent struct {
			Size int
			Path string
		}
	}
}

// Pod is the stand-in's own record of a pod.
type Pod struct {
	ID         string
	Status     string
	DataCenter string
	Request    Request
	Cost       float64
	Created    time.Time
	Started    time.Time
	Deleted    time.Time
	// Starts counts how often its container was started.
	Starts int
	// Dir holds its volume, and a file with the arguments that runpodctl was called with.
	Dir string

	pid int
	log []object
}

// Pods returns every pod that was ever created, oldest first.
func (s *Server) Pods() []Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Pod
	for _, pod := range s.pods {
		all = append(all, *pod)
	}
	return all
}

// Disturb kills a pod's container, which RunPod starts again if the new status is RUNNING.
func (s *Server) Disturb(id, status string) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	if pod := s.find(id); pod != nil {
		pod.Status = status
		pod.kill()
	}
}

func (p *Pod) remove() {
	p.Status = "TERMINATED"
	p.Deleted = cmp.Or(p.Deleted, time.Now())
	p.kill()
}

// view returns the pod as the API shows it.
func (p *Pod) view() object {
	view := object{
		"id":        p.ID,
		"name":      p.Request.Name,
		"status":    p.Status,
		"cost":      p.Cost,
		"ports":     p.Request.Ports,
		"env":       p.Request.Env,
		"createdAt": p.Created,
		"startedAt": nil,
	}
	if !p.Started.IsZero() {
		view["startedAt"] = p.Started
	}
	if p.Status == "EXITED" {
		view["cost"] = 0
	}
	return view
}

// find returns nil if there is no such pod, or it was deleted.
func (s *Server) find(id string) *Pod {
	for _, pod := range s.pods {
		if pod.ID == id && pod.Deleted.IsZero() {
			return pod
		}
	}
	return nil
}

func (s *Server) createPod(r *http.Request) (int, any) {
	var request Request
	if status, body := decode(r, &request); status != 0 {
		return status, body
	}
	price, known := s.settings.Prices[request.GPU.ID]
	if !known || request.Image == "" || request.Mounts.Persistent.Size < 10 {
		return problem(http.StatusBadRequest, "the GPU type, the image or the volume is not valid")
	}
	if s.settings.SoldOut {
		return problem(http.StatusBadRequest,
			"There are no longer any instances available with the requested specifications. Please refresh and try again.")
	}

	id := newID()
	pod := &Pod{
		ID:         id,
		Status:     "PROVISIONING",
		DataCenter: s.dataCenterFor(request),
		Request:    request,
		Cost:       price * float64(request.GPU.Count),
		Created:    time.Now(),
		Dir:        filepath.Join(s.dir, id),
	}
	s.pods = append(s.pods, pod)

	// The answer shows the pod as it was before it started.
	view := pod.view()
	s.schedule()
	return http.StatusCreated, view
}

func (s *Server) dataCenterFor(request Request) string {
	if s.settings.Elsewhere != "" {
		return s.settings.Elsewhere
	}
	if len(request.DataCenterIDs) > 0 {
		return request.DataCenterIDs[0]
	}
	return "US-KS-2"
}

// listPods returns one page, newest first. A cursor is the number of older pods that are left.
func (s *Server) listPods(r *http.Request) (int, any) {
	left := len(s.pods)
	if cursor := r.FormValue("cursor"); cursor != "" {
		left, _ = strconv.Atoi(cursor)
	}

	pods := []object{}
	paging := object{"nextCursor": nil, "hasNextPage": false}
	for i, pod := range slices.Backward(s.pods[:left]) {
		if len(pods) == s.settings.PageSize {
			paging = object{"nextCursor": strconv.Itoa(i + 1), "hasNextPage": true}
			break
		}
		if pod.Deleted.IsZero() && !s.settings.Lagging {
			pods = append(pods, pod.view())
		}
	}
	return http.StatusOK, object{"pods": pods, "pagination": paging}
}

func (s *Server) getPod(r *http.Request) (int, any) {
	pod := s.find(r.PathValue("id"))
	if pod == nil {
		return problem(http.StatusNotFound, "pod not found")
	}
	return http.StatusOK, pod.view()
}

func (s *Server) deletePod(r *http.Request) (int, any) {
	pod := s.find(r.PathValue("id"))
	if pod == nil {
		return problem(http.StatusNotFound, "pod not found")
	}
	pod.remove()
	return http.StatusNoContent, nil
}
