package runpod

import (
	"net/http"
)

func (s *Server) account(*http.Request) (int, any) {
	return http.StatusOK, object{"id": s.settings.Account, "email": nil}
}

func (s *Server) gpus(*http.Request) (int, any) {
	var gpus []object
	for id, price := range s.settings.Prices {
		gpus = append(gpus, object{"id": id, "secure": price > 0, "price": object{"secure": price, "community": 0.11}})
	}
	return http.StatusOK, object{"gpus": gpus}
}

func dataCenters(*http.Request) (int, any) {
	return http.StatusOK, object{"dataCenters": []object{{"id": "US-KS-2"}, {"id": "US-TX-3"}, {"id": "EU-RO-1"}, {"id": "EUR-IS-1"}}}
}
