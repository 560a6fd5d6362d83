package runpod

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

const maxNameLength = 191

var cudaFloor = regexp.MustCompile(`^(\d+\.\d+)?$`)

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
		MinCUDAVersion     string
	}
	Mounts Mounts
}

// Pod is the stand-in's own record of a pod.
type Pod struct {
	ID         string
	Status     string
	DataCenter string
	Request    Request
	// CUDA is the newest version that its host's driver supports.
	CUDA string
	// Cost is the GPUs' price for an hour.
	Cost    float64
	Created time.Time
	// Started is when its container last started. It is zero if none ever did.
	Started time.Time
	Stopped time.Time
	Deleted time.Time
	// PullFails means that its image never arrives.
	PullFails bool
	// Starts counts how often its container was started.
	Starts int
	// Dir holds its persistent volume, and the files runpodctl and sleep, with the arguments that those programs took.
	Dir string

	// pulling holds until the container's first start, which is no sooner than pulledAt.
	pulling   bool
	pulledAt  time.Time
	container *host.Container
	// port is nil unless the container runs and has a TCP port.
	port *host.Network
	log  []logLine
	// storage is told when the pod can no longer reach its network volume.
	storage *host.Storage
}

// Billed returns the time for which the pod's GPUs are billed, pull included. The end is zero while that goes on.
func (p Pod) Billed() (from, until time.Time) {
	return p.Created, cmp.Or(p.Stopped, p.Deleted)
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
	pod := s.find(id)
	if pod == nil {
		return
	}
	pod.container.Kill()
	if status != "RUNNING" {
		pod.stop(status)
	}
}

func (p *Pod) stop(status string) {
	p.Status = status
	p.Stopped = cmp.Or(p.Stopped, time.Now())
	p.pulling = false
	p.storage.Detach(p.ID)
}

func (p *Pod) remove() {
	p.Status = "TERMINATED"
	p.pulling = false
	p.container.Kill()
	p.storage.Detach(p.ID)
	// The time comes last. A busy host is slow to kill, and a client knows the end only by when the reply arrives.
	p.Deleted = cmp.Or(p.Deleted, time.Now())
}

// view returns the pod as a list shows it. Its status and startedAt say nothing of its container.
func (s *Server) view(pod *Pod) object {
	view := object{
		"id":          pod.ID,
		"name":        pod.Request.Name,
		"status":      pod.Status,
		"cost":        pod.Cost,
		"ports":       pod.Request.Ports,
		"env":         pod.Request.Env,
		"disk":        pod.Request.Disk,
		"mounts":      pod.Request.Mounts,
		"gpu":         object{"id": pod.Request.GPU.ID, "count": pod.Request.GPU.Count},
		"cudaVersion": pod.CUDA,
		"createdAt":   pod.Created,
		"startedAt":   pod.Created,
		"runtime":     nil,
	}
	if pod.Starts > 1 {
		view["startedAt"] = pod.Started
	}
	if pod.pulling && s.settings.ShowsStarting {
		view["status"] = "STARTING"
		view["startedAt"] = nil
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
	if !known || request.Image == "" {
		return problem(http.StatusBadRequest, "the GPU type or the image is not valid")
	}
	if status, body := s.checkMounts(request); status != 0 {
		return status, body
	}
	if len(request.Name) > maxNameLength || !cudaFloor.MatchString(request.GPU.MinCUDAVersion) {
		return problem(http.StatusUnprocessableEntity, "the name or gpu.minCudaVersion is not valid")
	}
	if request.GPU.ID == s.settings.RestrictedGPU {
		return problem(http.StatusForbidden, "access denied")
	}
	host := slices.IndexFunc(s.settings.HostCUDA, func(version string) bool { return supports(version, request.GPU.MinCUDAVersion) })
	center := s.dataCenterFor(request)
	if center == "" || host < 0 {
		return problem(http.StatusBadRequest,
			"There are no longer any instances available with the requested specifications. Please refresh and try again.")
	}

	id := newID()
	pod := &Pod{
		ID:         id,
		Status:     "RUNNING",
		DataCenter: center,
		Request:    request,
		CUDA:       s.settings.HostCUDA[host],
		Cost:       price * float64(request.GPU.Count),
		Created:    time.Now(),
		Dir:        filepath.Join(s.dir, id),
		storage:    &s.Engine.Storage,
	}
	s.pods = append(s.pods, pod)
	for _, mount := range request.Mounts.Network {
		pod.storage.Attach(mount.VolumeID, id, false)
	}
	s.beginPull(pod)

	// The answer shows the pod as it was before it started.
	view := s.view(pod)
	s.schedule()
	return http.StatusCreated, view
}

// dataCenterFor is empty if each data centre that the pod may have is sold out.
func (s *Server) dataCenterFor(request Request) string {
	allowed := request.DataCenterIDs
	switch {
	case len(request.Mounts.Network) > 0:
		allowed = []string{s.findVolume(request.Mounts.Network[0].VolumeID).DataCenter}
	case s.settings.Elsewhere != "":
		allowed = []string{s.settings.Elsewhere}
	case len(allowed) == 0:
		allowed = dataCenters
	}
	for _, center := range allowed {
		if !s.isSoldOut(center) {
			return center
		}
	}
	return ""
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
			pods = append(pods, s.view(pod))
		}
	}
	return http.StatusOK, object{"pods": pods, "pagination": paging}
}

func (s *Server) getPod(r *http.Request) (int, any) {
	pod := s.find(r.PathValue("id"))
	if pod == nil {
		return problem(http.StatusNotFound, "pod not found")
	}
	view := s.view(pod)
	if pod.Status == "RUNNING" && !pod.Started.IsZero() && !s.settings.NoRuntime {
		view["runtime"] = object{"uptime": int(s.settings.Now().Sub(pod.Started).Seconds()), "ports": pod.publicPorts()}
	}
	return http.StatusOK, view
}

// HasAgent reports whether the pod has the agent's port.
func (p Pod) HasAgent() bool {
	return slices.Contains(p.Request.Ports, fmt.Sprintf("%d/tcp", protocol.Port))
}

func (p *Pod) publicPorts() []object {
	if !p.HasAgent() {
		return nil
	}
	// Nothing answers for a container that is inert, or between two starts.
	address := netip.MustParseAddrPort("127.0.0.1:1")
	if p.port != nil {
		address = netip.MustParseAddrPort(p.port.Address())
	}
	return []object{{"private": protocol.Port, "public": address.Port(), "ip": address.Addr(), "type": "tcp"}}
}

func (s *Server) deletePod(r *http.Request) (int, any) {
	pod := s.find(r.PathValue("id"))
	if pod == nil {
		return problem(http.StatusNotFound, "pod not found")
	}
	if pod.pulling && s.settings.StartsAtDelete {
		s.endPull(pod)
	}
	pod.remove()
	return http.StatusNoContent, nil
}
