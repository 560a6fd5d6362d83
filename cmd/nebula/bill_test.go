package main

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/nebula-gitops/nebula/bills"
)

const (
	billHeader = "ServiceName,ResourceId,ChargePeriodStart,ChargePeriodEnd,BilledCost,BillingCurrency,PricingQuantity,PricingUnit\n"
	// The ledger has $24 for i-overnight, and $4 for i-retry.
	weekOfBill = billHeader + `GPUs,i-overnight,2026-12-20T22:00:00Z,2026-12-21T01:00:00Z,27,USD,3,Hours
GPUs,i-overnight,2026-12-20T22:00:00Z,2026-12-21T01:00:00Z,0.50000000001,USD,5,GB
GPUs,i-retry,2026-12-22T10:00:00Z,2026-12-22T11:00:00Z,4,USD,0.5,Hours
=Queues,i-theirs,2026-12-22T10:00:00Z,2026-12-22T11:00:00Z,100,USD,1,Hours
`
	importBill = "bill import --data-dir data --provider local "
)

func TestABillIsImportedAndHeldAgainstTheLedger(t *testing.T) {
	t.Chdir(t.TempDir())
	createLedger(t, weekOfClaims()...)
	writeFile(t, "bill.csv", weekOfBill)
	writeFile(t, "euros.csv", strings.Replace(weekOfBill, "100,USD", "100,EUR", 1))
	writeFile(t, "empty.csv", billHeader)
	writeFile(t, "part-00002.csv", weekOfBill)
	writeFile(t, "restated.csv", strings.Replace(weekOfBill, ",27,", ",24,", 1))
	writeFile(t, "partial.csv", strings.Replace(weekOfBill, ",27,", ",7,", 1))

	compared := commandCase{name: "each difference has its cause", args: "bill --data-dir data", want: outcome{Stdout: `
PROVIDER   RESOURCE      WORKLOAD           LEDGER_USD   BILLED_USD   DIFFERENCE_USD   CAUSE
local      i-overnight   ml/Job/train       24.0000      27.5000      3.5000           rate, extra
local      i-notebook    dev/Pod/notebook   0.2667       0.0000       -0.2667          not billed yet
local      i-retry       ml/Job/train       4.0000       4.0000       0.0000           -
TOTAL      -             -                  28.2667      31.5000      3.2333           -

CAUSE            DIFFERENCE_USD
rate             3.0000
extra            0.5000
not billed yet   -0.2667
`}}
	runCases(t, []commandCase{
		{name: "others' rows are counted", args: importBill + "bill.csv", want: outcome{Stdout: `
SERVICE   ROWS   BILLED_USD        OUR_ROWS   OUR_USD
=Queues   1      100               0          0
GPUs      3      31.50000000001    3          31.50000000001
TOTAL     4      131.50000000001   3          31.50000000001

Our bill from 2026-12-20 through 2026-12-22 is now $31.5000. It was $0.0000.
`}},
		compared,
		{name: "a file that is named twice counts once", args: importBill + "bill.csv ./bill.csv -o csv", want: outcome{Stdout: `
service,rows,billed_usd,our_rows,our_usd
'=Queues,1,100,0,0
GPUs,3,31.50000000001,3,31.50000000001
`}},
		{name: "another currency", args: importBill + "euros.csv", want: outcome{
			Err: `nothing was imported: euros.csv: line 5: column BillingCurrency: the currency is "EUR", and Nebula takes only USD`,
		}},
		{name: "no rows", args: importBill + "empty.csv", want: outcome{Err: "nothing was imported: empty.csv is empty, or has no rows under its header"}},
		{name: "one part alone", args: importBill + "part-00002.csv", want: outcome{
			Err: "part-00002.csv is one part of an export, and part-00001.csv is not among the files: import all its parts together",
		}},
		{name: "two versions", args: importBill + "bill.csv restated.csv", want: outcome{
			Err: "nothing was imported: bill.csv and restated.csv both bill i-overnight from 2026-12-20T22:00:00Z, so they look like two versions of one bill: import only the newer",
		}},
		{name: "much less than before", args: importBill + "partial.csv", want: outcome{
			Err: "nothing was imported: the files may be an old export, or a part of one: they have $11.5000 of ours, " +
				"for days that have $31.5000 now; give all the files of the month, or add --replace",
		}},
		{name: "a provider that does not exist", args: "bill --data-dir data --provider awz", want: outcome{Err: `--provider: there is no provider "awz"; did you mean aws?`}},
		compared,
		{name: "a day takes its share of a line", args: "bill --data-dir data --to 2026-12-21 -o csv", want: outcome{Stdout: `
provider,resource_id,workload,ledger_usd,billed_usd,effective_usd,cause,rate_usd,length_usd,extra_usd,commitment_usd,waived_usd,not_billed_yet_usd,billed_with_no_run_usd
local,i-overnight,ml/Job/train,16,18.333333333,18.333333333,rate,2,0,0.333333333,0,0,0,0
`}},
	})

	if replaced := nebula(t, importBill+"partial.csv --replace").Stdout; !strings.Contains(replaced, "is now $11.5000. It was $31.5000.") {
		t.Errorf("with --replace it prints %s", replaced)
	}
	nebula(t, importBill+"restated.csv")
	printed := strings.Join(strings.Fields(nebula(t, "bill --data-dir data --provider local -o json").Stdout), " ")
	for _, want := range []string{
		`{ "ledgerUSD": "28.266666666", "billedUSD": "28.5",`,
		`"resourceID": "i-overnight", "workload": "ml/Job/train", "ledgerUSD": "24", "billedUSD": "24.5",`,
		`"causes": [ { "cause": "extra", "usd": "0.5" } ], "cause": "extra"`,
	} {
		if !strings.Contains(printed, want) {
			t.Errorf("no %s in %s", want, printed)
		}
	}
	if focus := nebula(t, "cost --data-dir data -o focus").Stdout; strings.Count(focus, ",Billed\n") != 2 || strings.Count(focus, ",NotBilled\n") != 1 {
		t.Errorf("the CSV is %s", focus)
	}
}

func TestFilesReachTheManagersPodWholeOrNotAtAll(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "a.csv", weekOfBill)
	names := []string{"a.csv", "-"}
	receive := func(stdin io.Reader, limit int64) (rows int, err error) {
		files, err := findBillFiles(names, stdin)
		ok(t, err)
		err = sendBillFiles(files, func(stream io.Reader, boundary string) error {
			for _, file := range receiveBillFiles(names, io.LimitReader(stream, limit), boundary) {
				if err := file.read(context.WithoutCancel(t.Context()), func(bills.Line) error { rows++; return nil }); err != nil {
					return err
				}
			}
			return nil
		})
		return rows, err
	}

	if rows, err := receive(strings.NewReader(weekOfBill), 1<<20); rows != 8 || err != nil {
		t.Errorf("got %d rows, %v", rows, err)
	}
	for limit := range int64(2*len(weekOfBill) + 130) {
		if _, err := receive(strings.NewReader(weekOfBill), limit); err == nil {
			t.Fatalf("a stream that ended after %d bytes passed for a whole one", limit)
		}
	}
	if _, err := receive(iotest.ErrReader(os.ErrDeadlineExceeded), 1<<20); err == nil || !strings.Contains(err.Error(), "timeout") {
		t.Errorf("with a file that cannot be read, got %v", err)
	}
}
