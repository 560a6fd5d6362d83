package accrual_test

import (
	"database/sql"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// ec2Price is $20 for the machine, $0.02 for the disk and $0.005 for the address.
var ec2Price = catalog.Price{
	Machine: catalog.Rate(20 * catalog.Dollar),
	Disk:    catalog.Extra{Quantity: 200, Unit: catalog.Rate(catalog.Dollar / 10_000)},
	Address: catalog.Extra{Quantity: 1, Unit: catalog.Rate(catalog.Dollar / 200)},
}

// onEC2 is a run of two hours, for one GPU of a machine that has eight.
func onEC2(name string, booked catalog.Price) v1alpha1.NodeClaim {
	claim := ended(running(name, ec2Price.Total().String(), at(0)), at(2))
	claim.Spec.Provider = "aws"
	claim.Spec.Region = "us-east-1"
	claim.Spec.CapacityType = v1alpha1.OnDemand
	claim.Spec.Accelerator = "A100:1"
	claim.Spec.AcceleratorID = "p4d.24xlarge"
	claim.Spec.GPUs = 8
	claim.Spec.PriceSource = "the catalog"
	claim.Spec.PriceParts = ec2Price.Parts()
	claim.Status.PriceUSDPerHour = booked.Total().String()
	claim.Status.PriceParts = booked.Parts()
	return claim
}

func (l *ledger) allCharges() []accrual.Charge {
	l.Helper()
	var charges []accrual.Charge
	ok(l.T, l.Charges(l.Context(), accrual.AllTime(), func(charge accrual.Charge) { charges = append(charges, charge) }))
	return charges
}

// focusCells returns some columns of each row of the charges' export, with a bar between them.
func focusCells(t *testing.T, charges []accrual.Charge, columns ...string) []string {
	t.Helper()
	var out strings.Builder
	focus := accrual.NewFOCUS(&out, nil, notBilled)
	for _, charge := range charges {
		focus.Add(charge)
	}
	ok(t, focus.Flush())
	rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
	ok(t, err)

	var lines []string
	for _, row := range rows[1:] {
		var cells []string
		for _, column := range columns {
			cells = append(cells, row[slices.Index(rows[0], column)])
		}
		lines = append(lines, strings.Join(cells, "|"))
	}
	return lines
}

func TestARunKeepsThePartsOfItsPrice(t *testing.T) {
	negotiated := onEC2("d", ec2Price.With(0, catalog.Extras{DiskGB: 1200, PublicIPv4: true}))
	negotiated.Spec.ListPriceUSDPerHour = "30.025"
	l := newLedger(t)
	l.book(at(2),
		onEC2("a", ec2Price),
		onEC2("b", ec2Price.With(catalog.Rate(7*catalog.Dollar), catalog.Extras{})),
		onEC2("c", ec2Price.With(0, catalog.Extras{DiskGB: 500})),
		negotiated)

	columns := []string{"BilledCost", "x_MachineCost", "x_DiskCost", "x_AddressCost", "ListUnitPrice", "x_PriceSource"}
	equal(t, "the costs", focusCells(t, l.allCharges(), columns...), []string{
		"40.05|40|0.04|0.01|20.025|the catalog",
		"14.05|14|0.04|0.01|7.025|reported by aws",
		"40.1|40|0.1|0|20.05|the catalog",
		"40.25|40|0.24|0.01|30.125|the catalog",
	})
	equal(t, "the GPU-hours that were bought", l.sum(accrual.AllTime()).GPUHours, 4*2*8.0)
}

func TestAnOrphansPriceHasItsExtras(t *testing.T) {
	reported := ec2Price.With(catalog.Rate(7*catalog.Dollar), catalog.Extras{DiskGB: 500})
	diskOnly := catalog.Price{Disk: reported.Disk}
	for name, tc := range map[string]struct {
		claimsInstance string
		observed       catalog.Price
		want           string
	}{
		"no claim is known":               {observed: reported, want: "7.05|7|0.05|0"},
		"a disk alone is no price":        {observed: diskOnly, want: "|||"},
		"it goes on at its claim's price": {claimsInstance: "i-1", observed: reported, want: "20.025|20|0.02|0.005"},
		"its claim had another instance":  {claimsInstance: "i-2", observed: reported, want: "7.05|7|0.05|0"},
		"only its disk is reported":       {claimsInstance: "i-2", observed: diskOnly, want: "20.05|20|0.05|0"},
		"nothing is reported":             {claimsInstance: "i-2", want: "20.025|20|0.02|0.005"},
	} {
		l := newLedger(t)
		if tc.claimsInstance != "" {
			claim := onEC2("a", ec2Price)
			claim.Status.InstanceID = tc.claimsInstance
			l.book(at(2), claim)
		}
		orphan := accrual.Run{Claim: "a", Provider: "aws", InstanceID: "i-1", Billing: accrual.Billing{Start: at(2), Through: at(3)}}
		orphan.SetPrice(tc.observed)
		ok(t, l.BookOrphan(t.Context(), orphan))

		rows := focusCells(t, l.allCharges(), "BilledCost", "x_MachineCost", "x_DiskCost", "x_AddressCost")
		equal(t, name, rows[len(rows)-1], tc.want)
	}
}

func TestARunOfTheFirstSchemaKeepsItsTotal(t *testing.T) {
	dir := t.TempDir()
	schema, err := os.ReadFile("migrations/001.sql")
	ok(t, err)
	db, err := sql.Open("sqlite", filepath.Join(dir, "ledger.db"))
	ok(t, err)
	_, err = db.ExecContext(t.Context(), string(schema)+fmt.Sprintf(`
		PRAGMA user_version = 1;
		INSERT INTO runs VALUES (1, 'a', '', 'ns', 'pod', 'uid', 'Pod/pod', '{}', 'pool', '', 'runpod', '', 'OnDemand', 'H100', 2, 0, 0,
			'i-1', 8780000000, 0, '', '', 0, 1, %d, %d, 0, 0, 'Completed', 0)`, at(0).UnixMilli(), at(2).UnixMilli()))
	ok(t, err)
	ok(t, db.Close())

	l := &ledger{T: t, dir: dir}
	l.Ledger, err = accrual.Open(t.Context(), dir)
	ok(t, err)
	defer l.Close()
	got := focusCells(t, l.allCharges(), "BilledCost", "x_MachineCost", "x_DiskCost", "ConsumedQuantity")
	equal(t, "the run", got, []string{"17.56|17.56|0|4.000000000000"})
}

func TestASkuPriceHasOneListPrice(t *testing.T) {
	larger := onEC2("b", ec2Price)
	larger.Spec.AcceleratorID = "p4de.24xlarge"
	metered := ended(running("d", "9", at(0)), at(2))
	metered.Spec.CapacityType = v1alpha1.OnDemand
	metered.Spec.CPUMillis = 4000
	metered.Spec.MemoryBytes = 16 << 30
	l := newLedger(t)
	l.book(at(2), onEC2("a", ec2Price), larger, onEC2("c", ec2Price.With(0, catalog.Extras{DiskGB: 500})), metered)

	equal(t, "the SKUs", focusCells(t, l.allCharges(), "SkuPriceId", "ServiceSubcategory", "x_GpuCount"), []string{
		"aws/A100:1/us-east-1/OnDemand/p4d.24xlarge/200GB-disk/ipv4|Virtual Machines|8",
		"aws/A100:1/us-east-1/OnDemand/p4de.24xlarge/200GB-disk/ipv4|Virtual Machines|8",
		"aws/A100:1/us-east-1/OnDemand/p4d.24xlarge/500GB-disk|Virtual Machines|8",
		"modal/H100:2/any/OnDemand/4000m-cpu/16384Mi|Containers|2",
	})
}

func TestARunKeepsItsPodsDiskAndTypes(t *testing.T) {
	claim := onEC2("a", ec2Price)
	claim.Spec.DiskBytes = 300e9
	claim.Spec.AcceleratorTypes = []string{"H100", "A100"}
	l := newLedger(t)
	l.book(at(2), claim)

	run := l.allCharges()[0].Run
	equal(t, "the run", []any{run.Shape.Accelerator.Type, run.GPUTypes, run.Shape.DiskBytes}, []any{"A100", "H100,A100", int64(300e9)})
}

func TestOnlyAnAdjustmentToAnEarlierMonthIsACorrection(t *testing.T) {
	day := func(month time.Month, day, hour int) time.Time {
		return time.Date(2026, month, day, hour, 0, 0, 0, time.UTC)
	}
	for name, tc := range map[string]struct {
		start, end time.Time
		dollars    catalog.Money
		want       []string
	}{
		"the same month": {day(12, 2, 0), day(12, 2, 9), 30, []string{
			"|30|3.000000000000|10|2026-12-02T06:00:00Z|2026-12-01T00:00:00Z",
		}},
		"too much was charged": {day(12, 2, 0), day(12, 2, 9), -5, []string{
			"|-5|-0.500000000000|10|2026-12-02T09:00:00Z|2026-12-01T00:00:00Z",
		}},
		"the month before": {day(11, 30, 0), day(11, 30, 3), 30, []string{
			"Correction|30|3.000000000000|10|2026-11-30T00:00:00Z|2026-12-01T00:00:00Z",
		}},
		"both months": {day(11, 30, 23), day(12, 1, 2), 30, []string{
			"Correction|10|1.000000000000|10|2026-11-30T23:00:00Z|2026-12-01T00:00:00Z",
			"|20|2.000000000000|10|2026-12-01T00:00:00Z|2026-12-01T00:00:00Z",
		}},
		"too much in both months": {day(11, 30, 0), day(11, 30, 23), -30, []string{
			"Correction|-10|-1.000000000000|10|2026-11-30T23:00:00Z|2026-12-01T00:00:00Z",
			"|-20|-2.000000000000|10|2026-12-01T00:00:00Z|2026-12-01T00:00:00Z",
		}},
	} {
		adjustment := accrual.Charge{
			Run:        accrual.Run{Billing: accrual.Billing{Rate: catalog.Rate(10 * catalog.Dollar)}},
			Span:       accrual.Span{From: tc.start, To: tc.end},
			Cost:       tc.dollars * catalog.Dollar,
			Adjustment: true,
			ReportedIn: accrual.Span{From: day(12, 7, 0), To: day(12, 14, 0)},
		}
		columns := []string{"ChargeClass", "BilledCost", "PricingQuantity", "ListUnitPrice", "ChargePeriodStart", "BillingPeriodStart"}
		equal(t, name, focusCells(t, []accrual.Charge{adjustment}, columns...), tc.want)
	}
}

func TestAStatementsAdjustmentToTheMonthBeforeIsACorrection(t *testing.T) {
	l := newLedger(t)
	november := accrual.PeriodAt(v1alpha1.Monthly, at(0)).Previous()
	l.closePeriod(november)
	l.book(at(0), ended(running("late", "10", november.From), november.From.Add(time.Hour)))

	var statement accrual.Statement
	ok(t, l.Read(t.Context(), func(v accrual.View) (err error) {
		statement, err = v.Statement("weekly", accrual.PeriodAt(v1alpha1.Monthly, at(0)).Span)
		return err
	}))
	rows := focusCells(t, statement.Charges, "ChargeClass", "BilledCost", "BillingPeriodStart")
	equal(t, "the rows", rows, []string{"Correction|10|2026-12-01T00:00:00Z"})
}

func TestUseAboveTheRequestIsBookedAtTheEndOfARun(t *testing.T) {
	l := newLedger(t)
	november := accrual.PeriodAt(v1alpha1.Monthly, at(0)).Previous()
	claim := running("hungry", "10", november.To.Add(-time.Hour))
	claim.Spec.PriceSource = "the catalog"
	claim.Spec.ListPriceUSDPerHour = "15"
	l.book(november.To, claim)
	l.closePeriod(november)

	claim = ended(claim, november.To.Add(time.Hour))
	claim.Status.PriceUSDPerHour = "12"
	claim.Status.ExcessUSDPerHour = "2"
	l.book(at(0), claim)
	equal(t, "the run", focusCells(t, l.allCharges(), "BilledCost", "ListUnitPrice", "x_PriceSource"),
		[]string{"12|17|the catalog", "12|17|the catalog"})

	var statement accrual.Statement
	ok(t, l.Read(t.Context(), func(v accrual.View) (err error) {
		statement, err = v.Statement("weekly", accrual.PeriodAt(v1alpha1.Monthly, at(0)).Span)
		return err
	}))
	equal(t, "the next period, with what the closed one lacked", statement.Total, 14*catalog.Dollar)
}
