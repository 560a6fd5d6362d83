package runpod

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
)

// Registry is a stored login for an image registry.
type Registry struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
}

// Registries returns the stored logins.
func (s *Server) Registries() []Registry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.registries))
}

func (s *Server) addRegistry(r *http.Request) (int, any) {
	var stored Registry
	if status, body := decode(r, &stored); status != 0 {
		return status, body
	}
	stored.ID = newID()
	s.registries[stored.ID] = stored
	return http.StatusCreated, Registry{ID: stored.ID, Name: stored.Name}
}

func (s *Server) listRegistries(*http.Request) (int, any) {
	all := []Registry{}
	for _, stored := range s.registries {
		all = append(all, Registry{ID: stored.ID, Name: stored.Name})
	}
	slices.SortFunc(all, func(a, b Registry) int { return cmp.Compare(a.ID, b.ID) })
	return http.StatusOK, object{"registries": all}
}

func (s *Server) deleteRegistry(r *http.Request) (int, any) {
	id := r.PathValue("id")
	if slices.ContainsFunc(s.pods, func(pod *Pod) bool { return pod.Request.Registry == id && pod.Deleted.IsZero() }) {
		return problem(http.StatusBadRequest, "a pod uses the registry")
	}
	delete(s.registries, id)
	return http.StatusNoContent, nil
}
