package runpod

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
)

// gpusPerHost is the most that one pod can have.
const gpusPerHost = 8

// dataCenters are in the catalog's order.
var dataCenters = []string{"US-KS-2", "US-TX-3", "EU-RO-1", "EUR-IS-1"}

// volumeTypes are the tiers of network volume that each data centre has. The first is its default.
var volumeTypes = map[string][]string{
	"US-KS-2":  {"STANDARD"},
	"US-TX-3":  {},
	"EU-RO-1":  {"HIGH_PERFORMANCE", "STANDARD"},
	"EUR-IS-1": {"STANDARD"},
}

func listDataCenters(*http.Request) (int, any) {
	var all []object
	for _, id := range dataCenters {
		all = append(all, object{"id": id, "name": id, "networkVolumeTypes": volumeTypes[id]})
	}
	return http.StatusOK, object{"dataCenters": all}
}

func (s *Server) isSoldOut(center string) bool {
	return s.settings.SoldOut || slices.Contains(s.settings.SoldOutCenters, center)
}

// getGPU tells of stock only if it is asked to, and then leaves out the data centres that have none.
func (s *Server) getGPU(r *http.Request) (int, any) {
	id := r.PathValue("id")
	if _, known := s.settings.Prices[id]; !known {
		return problem(http.StatusNotFound, "GPU type not found")
	}
	gpu := s.viewGPU(id)
	if r.FormValue("include") != "AVAILABILITY" {
		return http.StatusOK, gpu
	}
	count, err := strconv.Atoi(cmp.Or(r.FormValue("count"), "1"))
	if err != nil || count < 1 || r.FormValue("product") == "" {
		return problem(http.StatusBadRequest, "availability needs a product, and a count of at least 1")
	}

	var stocked []object
	most := 0
	for _, center := range dataCenters {
		pods := s.freeGPUs(center) / count
		most = max(most, pods)
		if pods > 0 {
			stocked = append(stocked, object{"id": center, "name": center, "availability": availabilityOf(pods)})
		}
	}
	gpu["availability"] = availabilityOf(most)
	if len(stocked) > 0 {
		gpu["dataCenters"] = stocked
	}
	return http.StatusOK, gpu
}

func (s *Server) freeGPUs(center string) int {
	if s.isSoldOut(center) && !s.settings.StockLags {
		return 0
	}
	if free, set := s.settings.FreeGPUs[center]; set {
		return free
	}
	return gpusPerHost
}

// availabilityOf names the stock that is enough for a number of pods. RunPod does not say where its own levels begin.
func availabilityOf(pods int) string {
	levels := []string{"NONE", "LOW", "MEDIUM", "HIGH"}
	return levels[min(pods, len(levels)-1)]
}
