package ec2

import (
	"fmt"
	"net/http"
	"time"
)

const metadataToken = "stand-in"

// machineRoutes has what a machine finds on its own host: its Docker daemon, its disks, and the metadata service.
func (s *Server) machineRoutes(routes *http.ServeMux) {
	find := func(r *http.Request) Machine {
		s.mu.Lock()
		defer s.mu.Unlock()
		return *s.machine(r.PathValue("id"))
	}

	routes.HandleFunc("/machines/{id}/docker/{verb}", func(w http.ResponseWriter, r *http.Request) {
		find(r).docker.ServeHTTP(w, r)
	})
	routes.HandleFunc("POST /machines/{id}/disks/{program}", s.serveDisks)
	routes.HandleFunc("POST /machines/{id}/cli", s.serveCLI)
	routes.HandleFunc("PUT /machines/{id}/latest/api/token", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Aws-Ec2-Metadata-Token-Ttl-Seconds") == "" {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprint(w, metadataToken)
	})
	routes.HandleFunc("GET /machines/{id}/latest/meta-data/spot/instance-action", func(w http.ResponseWriter, r *http.Request) {
		switch m := find(r); {
		case r.Header.Get("X-Aws-Ec2-Metadata-Token") != metadataToken:
			w.WriteHeader(http.StatusUnauthorized)
		case m.interruptAt.IsZero():
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprintf(w, `{"action": "terminate", "time": %q}`, m.interruptAt.UTC().Format(time.RFC3339))
		}
	})
}

// Warn gives a Spot machine its notice. The test ends it when it sees fit, with End and SpotInterruption.
func (s *Server) Warn(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.machine(id); m.IsSpot() {
		m.interruptAt = time.Now().Add(2 * time.Minute)
	}
}
