package main

import (
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

const (
	billRows = 5_000_000
	// The ledger has ourMachines, and one in ourShare of the bill's rows is for one of those.
	ourMachines = 100_000
	ourShare    = 5
)

// billHeader and billRow have the columns of an AWS export, and are as long as its rows.
const (
	billHeader = `"AvailabilityZone","BilledCost","BillingAccountId","BillingAccountName","BillingCurrency","BillingPeriodEnd","BillingPeriodStart",` +
		`"ChargeCategory","ChargeClass","ChargeDescription","ChargeFrequency","ChargePeriodEnd","ChargePeriodStart","CommitmentDiscountCategory",` +
		`"CommitmentDiscountId","CommitmentDiscountName","CommitmentDiscountStatus","CommitmentDiscountType","ConsumedQuantity","ConsumedUnit",` +
		`"ContractedCost","ContractedUnitPrice","EffectiveCost","InvoiceIssuerName","ListCost","ListUnitPrice","PricingCategory","PricingQuantity",` +
		`"PricingUnit","ProviderName","PublisherName","RegionId","RegionName","ResourceId","ResourceName","ResourceType","ServiceCategory",` +
		`"ServiceName","SkuId","SkuPriceId","SubAccountId","SubAccountName","Tags"` + "\n"
	// billRow takes the cost, the hour's end and its start, the quantity, the unit and the resource.
	billRow = `"us-east-1a",%[1]s,"123456789012","Example","USD","2027-01-01T00:00:00Z","2026-12-01T00:00:00Z","Usage",,` +
		`"$6.88 per On Demand Linux p5.4xlarge Instance Hour","Usage-Based","%[2]s","%[3]s",,,,,,%[4]s,"%[5]s",%[1]s,6.88,%[1]s,` +
		`"Amazon Web Services, Inc.",%[1]s,6.88,"Standard",%[4]s,"%[5]s","AWS","Amazon Web Services, Inc.","us-east-1","US East (N. Virginia)",` +
		`"%[6]s",,"instance","Compute","Amazon Elastic Compute Cloud","ABCDEFGHJKMNPQRS","ABCDEFGHJKMNPQRS.ABCDEFGHJK.ABCDEFGHJK",` +
		`"123456789012","Example","{""application"": ""search"", ""environment"": ""production"", ""team"": ""platform""}"` + "\n"
)

func billedMonth() accrual.Span {
	start := time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)
	return accrual.Span{From: start, To: start.AddDate(0, 0, 28)}
}

// measureBill imports a month's bill, and then again, as if it were restated.
func measureBill(ctx context.Context) (err error) {
	programs, err := stack.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, programs.Stop()) }()

	bill := filepath.Join(programs.Dir, "bill.csv.gz")
	if err := writeHistory(ctx, programs.DataDir(), ourMachines, 10, billedMonth()); err != nil {
		return err
	}
	if err := writeBill(bill, billRows, ourMachines, billedMonth()); err != nil {
		return err
	}

	for _, name := range []string{"a bill of 5 million rows: import", "the same bill again: import"} {
		ran, err := runNebula(ctx, programs, "bill", "import", "--provider=fake", "--data-dir", programs.DataDir(), "-o=json", bill)
		if err != nil {
			return err
		}
		show(figure{name: name, value: ran.seconds, unit: "s", target: 60, note: fmt.Sprintf("%d rows are ours", billRows/ourShare)})
		show(figure{name: name + ", peak memory", value: ran.peakMiB, unit: "MiB", target: 200})
		var imported struct{ Rows, OurRows int }
		if err := json.Unmarshal(ran.output, &imported); err != nil {
			return err
		}
		if imported.Rows != billRows || imported.OurRows != billRows/ourShare {
			return fmt.Errorf("the import has counted %+v", imported)
		}
	}
	return nil
}

// writeBill charges for the first machines of a history, and for those of others.
func writeBill(path string, count, machines int, month accrual.Span) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	// The level is a valid one.
	zipper, _ := gzip.NewWriterLevel(file, gzip.BestSpeed)
	rows := bufio.NewWriterSize(zipper, 1<<20)

	fmt.Fprint(rows, billHeader)
	for n := range count {
		machine := n / (count / machines)
		hour := month.From.Add(month.Length() / time.Duration(machines) * time.Duration(machine)).Truncate(time.Hour)
		hour = hour.Add(time.Duration(n/ourShare%2) * time.Hour)
		resource := fmt.Sprintf("i-0%016x", n*2654435761%1_000_003)
		if n%ourShare == 0 {
			resource = fmt.Sprint("fake-", machine)
		}
		unit := "GB"
		if n%(count/machines) < 2*ourShare {
			unit = "Hours"
		}

		quantity := float64(1+n*7919%9973) / 9973
		cost := fmt.Sprintf("%.11f", 6.88*quantity)
		fmt.Fprintf(rows, billRow, cost, hour.Add(time.Hour).Format(time.RFC3339), hour.Format(time.RFC3339), fmt.Sprintf("%.11f", quantity), unit, resource)
	}
	return errors.Join(rows.Flush(), zipper.Close(), file.Close())
}
