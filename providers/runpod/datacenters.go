package runpod

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/nebula-gitops/nebula/providers"
)

// geographies maps RunPod's own prefixes for data centres to Nebula's geographies.
var geographies = strings.NewReplacer("eur-", "eu-", "oc-", "ap-")

// regionOf returns a data centre's id in the catalog's words, such as eu-is-1 for EUR-IS-1.
func regionOf(id string) string { return geographies.Replace(strings.ToLower(id)) }

// dataCenter is an entry of RunPod's catalog.
type dataCenter struct {
	ID                 string
	NetworkVolumeTypes []string
}

// isIn takes an area in RunPod's words or in the catalog's. An empty one is anywhere.
func (c dataCenter) isIn(area string) bool {
	return area == "" || strings.HasPrefix(strings.ToLower(c.ID)+"-", area+"-") || strings.HasPrefix(regionOf(c.ID)+"-", area+"-")
}

// dataCentersIn returns the data centres in an area such as eu or us-tx-3, or a refusal if there is none.
func (a *api) dataCentersIn(ctx context.Context, area string) ([]dataCenter, error) {
	var reply struct{ DataCenters []dataCenter }
	if err := a.call(ctx, canWait, http.MethodGet, "/catalog/datacenters", nil, &reply); err != nil {
		return nil, err
	}
	centers := slices.DeleteFunc(reply.DataCenters, func(center dataCenter) bool { return !center.isIn(area) })
	if len(centers) == 0 {
		return nil, &providers.Refusal{
			Kind:    providers.NoCapacity,
			Message: "RunPod has no data centre in " + areaName(area) + ": name a geography such as eu, or an id such as us-tx-3",
		}
	}
	return centers, nil
}

func areaName(area string) string { return cmp.Or(area, "any region") }

// dataCentersFor returns the ids of the data centres that a pod may be in. None lets RunPod choose.
func (a *api) dataCentersFor(ctx context.Context, workload providers.Workload) ([]string, error) {
	if len(workload.Mounts) > 0 {
		id, err := a.dataCenterOf(ctx, workload.Mounts[0].Volume)
		return []string{id}, err
	}
	if workload.Region == "" {
		return nil, nil
	}

	centers, err := a.dataCentersIn(ctx, workload.Region)
	var ids []string
	for _, center := range centers {
		ids = append(ids, center.ID)
	}
	return ids, err
}

// chooseDataCenter returns the place for a new volume. Of those that are allowed, it has the most stock of the first machine.
func (a *api) chooseDataCenter(ctx context.Context, ref providers.VolumeRef, request providers.VolumeRequest) (string, error) {
	area := cmp.Or(strings.ToLower(ref.Zone), ref.Region)
	centers, err := a.dataCentersIn(ctx, area)
	if err != nil {
		return "", err
	}

	var ids []string
	for _, center := range centers {
		allowed := (ref.Zone == "" || center.ID == ref.Zone) && !slices.Contains(request.SoldOutZones, center.ID)
		if allowed && slices.Contains(center.NetworkVolumeTypes, standardTier) {
			ids = append(ids, center.ID)
		}
	}
	if len(ids) == 0 {
		message := "no data centre in " + areaName(area) + " has network volumes"
		if len(request.SoldOutZones) > 0 {
			message += ", apart from those that are sold out"
		}
		return "", &providers.Refusal{Kind: providers.NoCapacity, Message: message}
	}
	if ref.Zone != "" {
		return ref.Zone, nil
	}

	stock, err := a.stockOf(ctx, request)
	if providers.Refused(err, providers.Throttled) {
		return "", err
	}
	// If the catalog does not tell, the launch will.
	known := err == nil && stock.Availability != ""
	best := slices.MaxFunc(ids, func(x, y string) int { return cmp.Compare(stock.levelIn(x), stock.levelIn(y)) })
	if known && stock.levelIn(best) == 0 {
		message := fmt.Sprintf("no data centre in %s has both network volumes and %d × %s in stock",
			areaName(area), request.Shape.Accelerator.Count, request.AcceleratorID)
		return "", &providers.Refusal{Kind: providers.NoCapacity, Message: message}
	}
	return best, nil
}

// stock is what RunPod's catalog says of one kind of machine. A data centre that has none may be left out.
type stock struct {
	Availability string
	DataCenters  []struct {
		ID           string
		Availability string
	}
}

// stockOf asks for the machine's own number of GPUs, as a host with one free GPU is no use to a pod that needs eight.
func (a *api) stockOf(ctx context.Context, request providers.VolumeRequest) (stock, error) {
	query := url.Values{
		"include": {"AVAILABILITY"},
		"product": {"POD"},
		"cloud":   {"SECURE"},
		"count":   {strconv.Itoa(request.Shape.Accelerator.Count)},
	}
	var reply stock
	err := a.call(ctx, canWait, http.MethodGet, "/catalog/gpus/"+url.PathEscape(request.AcceleratorID)+"?"+query.Encode(), nil, &reply)
	return reply, err
}

// levelIn is 0 for no stock, and higher for more.
func (s stock) levelIn(id string) int {
	for _, center := range s.DataCenters {
		if center.ID == id {
			return slices.Index([]string{"LOW", "MEDIUM", "HIGH"}, center.Availability) + 1
		}
	}
	return 0
}
