package modal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/settings"
)

// maxReportDays is the longest hourly report that Modal makes.
const maxReportDays = 7

// Bill reads the environment's billing report, which has one sum for each App and hour.
func (p *provider) Bill(ctx context.Context, install string, from, now time.Time) ([]providers.BillPart, error) {
	s, err := p.session.Refresh(ctx)
	if err != nil {
		return nil, err
	}

	var parts []providers.BillPart
	for _, window := range providers.BillWindows(from, now, maxReportDays) {
		read := func(ctx context.Context, visit func(bills.Line) error) error {
			return billError(s.readBill(ctx, install, window, visit))
		}
		parts = append(parts, providers.BillPart{BillWindow: window, Read: read})
	}
	return parts, nil
}

func (s *session) readBill(ctx context.Context, install string, window providers.BillWindow, visit func(bills.Line) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	report, err := s.api.WorkspaceBillingReport(ctx, pb.WorkspaceBillingReportRequest_builder{
		StartTimestamp: timestamppb.New(window.From),
		EndTimestamp:   timestamppb.New(window.To),
		Resolution:     "h",
		EnvironmentIds: []string{s.account},
	}.Build())
	if err != nil {
		return err
	}

	for {
		item, err := report.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		lines, err := linesOf(item, install)
		if err != nil {
			return fmt.Errorf("the cost of the App %s: %w", item.GetObjectId(), err)
		}
		for _, line := range lines {
			if err := visit(line); err != nil {
				return err
			}
		}
	}
}

// linesOf returns an item's GPUs, and its CPU and memory. Both add up to its cost.
func linesOf(item *pb.WorkspaceBillingReportItem, install string) ([]bills.Line, error) {
	total, err := bills.ParseAmount(item.GetCost())
	if err != nil {
		return nil, err
	}
	start := item.GetInterval().AsTime()
	line := func(kind bills.Kind, amount bills.Amount) bills.Line {
		made := bills.NewLine(item.GetObjectId(), kind, start, start.Add(time.Hour), amount)
		if item.GetDescription() == ownAppName(install) {
			made.Install = install
		}
		return made
	}
	if strings.HasPrefix(item.GetObjectId(), "vo-") {
		return []bills.Line{line(bills.Storage, total)}, nil
	}

	var cpu bills.Amount
	for resource, cost := range item.GetCostByResource() {
		// Modal may rename these. All is then taken to be for GPUs, which changes no sum.
		if !slices.Contains([]string{"cpu", "memory"}, strings.ToLower(resource)) {
			continue
		}
		amount, err := bills.ParseAmount(cost)
		if err != nil {
			return nil, err
		}
		cpu = cpu.Plus(amount)
	}
	return []bills.Line{line(bills.App, total.Minus(cpu)), line(bills.AppCPU, cpu)}, nil
}

// billError takes any plain refusal for a missing plan, as Modal does not say which code that gets.
func billError(err error) error {
	switch status.Code(err) {
	case codes.PermissionDenied, codes.FailedPrecondition, codes.InvalidArgument, codes.Unimplemented, codes.NotFound:
		return settings.Fault("Modal refused the billing report, which needs the Team or the Enterprise plan: %s", status.Convert(err).Message())
	default:
		return classify(err)
	}
}
