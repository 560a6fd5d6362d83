package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// sampleBill is a made-up bill for the made-up runs, as the rows of a FOCUS file.
type sampleBill struct {
	rows [][]string
	// until is how far the bill has come.
	until time.Time
}

// addHours bills a machine hour by hour.
func (b *sampleBill) addHours(id string, from, to time.Time, usdPerHour float64, tags string) {
	for start := from; start.Before(to) && start.Before(b.until); start = start.Truncate(hour).Add(hour) {
		hours := min(to.Sub(start), start.Truncate(hour).Add(hour).Sub(start)).Hours()
		b.add(id, start.Truncate(hour), hours, "Hours", usdPerHour, tags)
	}
}

func (b *sampleBill) add(id string, start time.Time, quantity float64, unit string, unitPrice float64, tags string) {
	b.rows = append(b.rows, []string{
		id, "Made-up GPUs", start.Format(time.RFC3339), start.Add(hour).Format(time.RFC3339),
		strconv.FormatFloat(quantity, 'f', 6, 64), unit, strconv.FormatFloat(quantity*unitPrice, 'f', 6, 64), "USD", tags,
	})
}

// addRun bills a run as the ledger has it, but for the differences that the demo wants to show.
func (b *sampleBill) addRun(claim v1alpha1.NodeClaim) {
	status := claim.Status
	rate, err := strconv.ParseFloat(claim.Spec.PriceUSDPerHour, 64)
	if err != nil || status.StartedAt == nil {
		return
	}

	end := status.EndedAt.Time
	switch claim.Spec.Workload {
	case notebook.name:
		end = sampleOrphan(lastWeek().From).Through
	case transcription.name:
		// A contract that nobody has put in the catalog.
		rate *= 0.9
	case largeModel.name:
		b.add(status.InstanceID, status.StartedAt.Time, 120, "GB", 0.09, "")
	}
	b.addHours(status.InstanceID, status.StartedAt.Time, end, rate, "")
}

// importSampleBill imports a bill that lacks the last day, and has a machine that the ledger never saw.
func (s *story) importSampleBill(ctx context.Context) (string, error) {
	install, err := kube.InstallID(ctx, s.Client)
	if err != nil {
		return "", err
	}
	firstMonday := lastWeek().Previous().From
	bill := &sampleBill{until: lastWeek().To.Add(-day), rows: [][]string{{
		"ResourceId", "ServiceName", "ChargePeriodStart", "ChargePeriodEnd", "PricingQuantity", "PricingUnit", "BilledCost", "BillingCurrency", "Tags",
	}}}
	for _, claim := range sampleHistory(firstMonday) {
		bill.addRun(claim)
	}
	strayStart := lastWeek().From.Add(4 * day)
	bill.addHours("sample-stray", strayStart, strayStart.Add(9*hour), 2.5, fmt.Sprintf(`{"nebula-install": %q}`, install))
	bill.addHours("someone-elses", firstMonday, bill.until, 0.1, "")

	path := filepath.Join(s.Dir, "made-up-bill.csv")
	if err := writeCSV(path, bill.rows); err != nil {
		return "", err
	}
	if _, err := s.Run(ctx, s.Nebula(), "bill", "import", "--provider=local", "--data-dir", s.DataDir(), path); err != nil {
		return "", err
	}
	return fmt.Sprintf("`nebula bill import` read a made-up bill of %d rows for the two made-up weeks.", len(bill.rows)-1), nil
}

func writeCSV(path string, rows [][]string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return csv.NewWriter(file).WriteAll(rows)
}

// showSaving waits for the pull request that Nebula offers for the pool that still runs on demand, and for its plan.
func (s *story) showSaving(ctx context.Context) (string, error) {
	err := stack.Until(ctx, "a pull request for a saving", func(context.Context) error {
		var err error
		s.saving, err = s.findPullRequest("of what NodePool serving costs", "sample/Deployment/transcribe", "were preempted")
		return err
	})
	if err != nil {
		return "", err
	}
	if _, err := s.fleet.AwaitComment(ctx, s.saving.Index, "| NodePool/serving | capacityTypes |"); err != nil {
		return "", err
	}
	return fmt.Sprintf("Nebula offered %q, which got a plan like any pull request.", s.saving.Title), nil
}
