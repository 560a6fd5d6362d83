package runpod

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
)

const (
	minVolumeGB = 10
	maxVolumeGB = 4096
)

// NetworkVolume is RunPod's record of a volume. The engine's Storage has its data and its history, under the same id.
type NetworkVolume struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Size       int    `json:"size"`
	DataCenter string `json:"dataCenter"`
	Type       string `json:"type"`

	dir     string
	deleted bool
}

// NetworkVolumes returns the volumes that exist, oldest first.
func (s *Server) NetworkVolumes() []NetworkVolume {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []NetworkVolume
	for _, volume := range s.volumes {
		if !volume.deleted {
			all = append(all, *volume)
		}
	}
	return all
}

// AddVolume makes a volume as a person would in RunPod's console, and returns its id.
func (s *Server) AddVolume(name, dataCenter string, sizeGB int) string {
	s.mu.Lock()
	defer s.unlockAndNotify()
	volume := &NetworkVolume{Name: name, Size: sizeGB, DataCenter: dataCenter, Type: "STANDARD"}
	if err := s.addVolume(volume); err != nil {
		s.t.Error(err)
	}
	return volume.ID
}

func (s *Server) addVolume(volume *NetworkVolume) error {
	volume.ID = newID()[:10]
	dir, err := s.Engine.Storage.Create(s.dir, volume.ID, volume.Name)
	if err != nil {
		return err
	}
	volume.dir = dir
	s.volumes = append(s.volumes, volume)
	return nil
}

// findVolume returns nil if there is no such volume, or it was deleted.
func (s *Server) findVolume(id string) *NetworkVolume {
	for _, volume := range s.volumes {
		if volume.ID == id && !volume.deleted {
			return volume
		}
	}
	return nil
}

// createVolume makes a volume for each call, as names need not be unique.
func (s *Server) createVolume(r *http.Request) (int, any) {
	var request struct {
		Name       string
		Size       int
		DataCenter string
		Type       string
	}
	if status, body := decode(r, &request); status != 0 {
		return status, body
	}
	if request.Name == "" || request.DataCenter == "" || request.Size < minVolumeGB || request.Size > maxVolumeGB {
		return problem(http.StatusUnprocessableEntity, "the name, the size or dataCenter is not valid")
	}
	types := volumeTypes[request.DataCenter]
	if len(types) == 0 || request.Type != "" && !slices.Contains(types, request.Type) {
		return problem(http.StatusBadRequest, "the data center does not support such network volumes")
	}

	volume := &NetworkVolume{Name: request.Name, Size: request.Size, DataCenter: request.DataCenter, Type: cmp.Or(request.Type, types[0])}
	if err := s.addVolume(volume); err != nil {
		return problem(http.StatusInternalServerError, err.Error())
	}
	return http.StatusCreated, *volume
}

// listVolumes returns one page, newest first. A cursor is the number of older volumes that are left.
func (s *Server) listVolumes(r *http.Request) (int, any) {
	left := len(s.volumes)
	if cursor := r.FormValue("cursor"); cursor != "" {
		left, _ = strconv.Atoi(cursor)
	}

	volumes := []NetworkVolume{}
	paging := object{"nextCursor": nil, "hasNextPage": false}
	for i, volume := range slices.Backward(s.volumes[:left]) {
		if len(volumes) == s.settings.PageSize {
			paging = object{"nextCursor": strconv.Itoa(i + 1), "hasNextPage": true}
			break
		}
		if !volume.deleted && !s.settings.Lagging {
			volumes = append(volumes, *volume)
		}
	}
	return http.StatusOK, object{"networkVolumes": volumes, "pagination": paging}
}

func (s *Server) getVolume(r *http.Request) (int, any) {
	volume := s.findVolume(r.PathValue("id"))
	if volume == nil {
		return problem(http.StatusNotFound, "network volume not found")
	}
	return http.StatusOK, *volume
}

// deleteVolume refuses while any pod names the volume, even one that is stopped. Users have recorded that answer.
func (s *Server) deleteVolume(r *http.Request) (int, any) {
	volume := s.findVolume(r.PathValue("id"))
	if volume == nil {
		return problem(http.StatusNotFound, "network volume not found")
	}
	if slices.ContainsFunc(s.pods, func(pod *Pod) bool { return pod.Deleted.IsZero() && pod.Request.Mounts.has(volume.ID) }) {
		return problem(http.StatusBadRequest, "You must remove this network volume from all pods before deleting it.")
	}
	volume.deleted = true
	s.Engine.Storage.Delete(volume.ID)
	return http.StatusNoContent, nil
}

// SetVolumeType puts a volume in another tier.
func (s *Server) SetVolumeType(id, tier string) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	for _, volume := range s.volumes {
		if volume.ID == id {
			volume.Type = tier
		}
	}
}
