package modal

import (
	"slices"
	"strconv"
	"strings"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/nebula-gitops/nebula/test/standin/host"
)

// These are Modal's prices for a second of a Sandbox, and the least that one is billed for.
const (
	corePrice     = 0.00003942
	gibPrice      = 0.00000667
	minCores      = 0.125
	minGiB        = 0.125
	maxHourlySpan = 7 * 24 * time.Hour
)

var gpuPrices = map[string]float64{"T4": 0.000164, "L4": 0.000222, "A100-80GB": 0.000694, "H100": 0.001097}

// appHour names one item of a report.
type appHour struct {
	app  *app
	hour time.Time
}

// WorkspaceBillingReport has one item for each App and hour. It bills a sandbox from its start to its end.
func (s *Server) WorkspaceBillingReport(
	r *pb.WorkspaceBillingReportRequest, stream grpc.ServerStreamingServer[pb.WorkspaceBillingReportItem],
) error {
	if !hasToken(stream.Context()) {
		return status.Error(codes.Unauthenticated, "Token not found")
	}
	fault := s.recordCall("WorkspaceBillingReport")
	items, err := s.billingItems(r)
	if err != nil {
		return err
	}
	if fault.Err != nil && !fault.After {
		return fault.Err
	}
	for _, item := range items {
		if err := stream.Send(item); err != nil {
			return err
		}
	}
	return fault.Err
}

func (s *Server) billingItems(r *pb.WorkspaceBillingReportRequest) ([]*pb.WorkspaceBillingReportItem, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The start rounds down, and an interval that the end cuts short is left out.
	from := r.GetStartTimestamp().AsTime().Truncate(time.Hour)
	until := r.GetEndTimestamp().AsTime().Truncate(time.Hour)
	switch {
	case s.settings.StarterPlan:
		return nil, status.Error(codes.PermissionDenied, "Billing reports are not available on your plan")
	case r.GetResolution() != "h" || until.Sub(from) > maxHourlySpan:
		return nil, status.Error(codes.InvalidArgument, "Hourly reports cannot span more than 7 days")
	}

	costs := map[appHour]map[string]float64{}
	for _, sandbox := range s.sandboxes {
		if ids := r.GetEnvironmentIds(); len(ids) > 0 && !slices.Contains(ids, s.environmentID(sandbox.app.environment)) {
			continue
		}
		for hour, used := range host.Hours(sandbox.Started, sandbox.Finished) {
			key := appHour{app: sandbox.app, hour: hour}
			if hour.Before(from) || !hour.Before(until) {
				continue
			}
			if costs[key] == nil {
				costs[key] = map[string]float64{}
			}
			for resource, price := range s.pricesOf(sandbox) {
				costs[key][resource] += price * used.Seconds()
			}
		}
	}

	var items []*pb.WorkspaceBillingReportItem
	for key, byResource := range costs {
		items = append(items, key.item(byResource))
	}
	return items, nil
}

// pricesOf returns the price of a second, by resource.
func (s *Server) pricesOf(sandbox *Sandbox) map[string]float64 {
	definition := sandbox.Definition
	multiplier := 1.0
	if regions := definition.GetSchedulerPlacement().GetRegions(); len(regions) > 0 {
		multiplier = 1.75
		if slices.Contains([]string{"us", "eu", "ap"}, regions[0]) {
			multiplier = 1.15
		}
	}
	prices := map[string]float64{
		"CPU":    multiplier * corePrice * sandbox.billedUse().Cores,
		"Memory": multiplier * gibPrice * sandbox.billedUse().GiB,
	}

	if gpus := definition.GetResources().GetGpuConfig(); gpus.GetCount() > 0 {
		name := strings.TrimSuffix(gpus.GetGpuType(), "!")
		if gpuPrices[name] == 0 {
			s.t.Errorf("the stand-in has no price for %s", name)
		}
		prices[name] = multiplier * gpuPrices[name] * float64(gpus.GetCount())
	}
	return prices
}

func (k appHour) item(byResource map[string]float64) *pb.WorkspaceBillingReportItem {
	decimal := func(amount float64) string { return strconv.FormatFloat(amount, 'f', 8, 64) }
	item := pb.WorkspaceBillingReportItem_builder{
		ObjectId:        k.app.id,
		Description:     k.app.name,
		EnvironmentName: k.app.environment,
		Interval:        timestamppb.New(k.hour),
		CostByResource:  map[string]string{},
	}
	total := 0.0
	for resource, cost := range byResource {
		item.CostByResource[resource] = decimal(cost)
		total += cost
	}
	item.Cost = decimal(total)
	return item.Build()
}
