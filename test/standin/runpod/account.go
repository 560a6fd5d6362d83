package runpod

import (
	"net/http"
)

func (s *Server) account(*http.Request) (int, any) {
	return http.StatusOK, object{"id": s.settings.Account, "email": nil}
}

func (s *Server) gpus(*http.Request) (int, any) {
	var gpus []object
	for id := range s.settings.Prices {
		gpus = append(gpus, s.viewGPU(id))
	}
	return http.StatusOK, object{"gpus": gpus}
}

func (s *Server) viewGPU(id string) object {
	price := s.settings.Prices[id]
	return object{"id": id, "secure": price > 0, "price": object{"secure": price, "community": 0.11}}
}
