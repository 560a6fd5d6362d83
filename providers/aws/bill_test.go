//go:build integration

package aws_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	standin "github.com/nebula-gitops/nebula/test/standin/ec2"
)

// bill must be the first case that launches, as the stand-in needs a price for every machine so far.
func (f *fixture) bill() {
	_, err := f.ReadBill(1)
	f.Refused(err, providers.Unauthorized, "NEBULA_AWS_BILL_EXPORT is not set")
	f.secret["NEBULA_AWS_BILL_EXPORT"] = []byte("acme-billing/exports")
	_, err = f.ReadBill(1)
	f.Refused(err, providers.Unauthorized, "write it as s3://BUCKET/PREFIX/NAME")

	f.cloud.Set(func(s *standin.Settings) {
		s.Inert = true
		s.OnDemand = map[string]string{"g6.xlarge us-east-1": "0.9"}
		s.ActiveTags = []string{"nebula-install", "nebula-claim"}
	})
	ref := conformance.NewRef()
	ref.Region = "us-east-1"
	instance, err := f.Launch(f.Context(), ref, providers.Workload{Image: "busybox", AcceleratorID: "g6.xlarge", Region: "us-east-1"})
	f.OK(err)

	f.secret["NEBULA_AWS_BILL_EXPORT"] = []byte(standin.Export + "/")
	_, err = f.ReadBill(1)
	f.Refused(err, providers.Unauthorized, "there is no bucket acme-billing")
	f.cloud.PutExportFile("README", []byte("empty"))
	_, err = f.ReadBill(1)
	f.Refused(err, providers.Unauthorized, "has no manifest")

	// Each delivery restates the month in files of its own.
	f.cloud.DeliverExport()
	f.cloud.DeliverExport()
	lines, err := f.ReadBill(1)
	f.OK(err)
	if billed := conformance.Billed(lines, instance.ID, bills.Machine); math.Abs(billed-0.9/60) > 1e-8 {
		f.Errorf("a minute costs %v, in %+v", billed, lines)
	}
	for _, kind := range []bills.Kind{bills.Storage, bills.Address, bills.Extra} {
		tagged := func(line bills.Line) bool {
			return line.Kind == kind && line.Install == "ours" && line.Claim == string(ref.Claim)
		}
		if !slices.ContainsFunc(lines, tagged) {
			f.Errorf("no line of the kind %s has the tags, in %+v", kind, lines)
		}
	}

	for _, action := range []string{"s3:ListBucket", "s3:GetObject"} {
		f.cloud.Set(func(s *standin.Settings) { s.Denied = []string{action} })
		_, err = f.ReadBill(1)
		f.Refused(err, providers.Unauthorized, "AccessDenied")
		if !strings.Contains(err.Error(), action) {
			f.Errorf("%v does not name %s", err, action)
		}
	}
	f.cloud.Set(func(s *standin.Settings) { s.Denied = nil })
	f.overwrittenExport()
}

// overwrittenExport is in the mode that reuses its files, with the partition in lower case, and for last month.
func (f *fixture) overwrittenExport() {
	now := time.Now().UTC()
	month := now.AddDate(0, 0, -now.Day())
	partition := "billing_period=" + month.Format("2006-01")
	chunk := func(number int) string { return fmt.Sprintf("data/%s/focus-%05d.csv.gz", partition, number) }
	writeChunk := func(cost string) {
		day := month.Format(time.DateOnly)
		f.cloud.PutExportFile(chunk(1), []byte("BilledCost,BillingCurrency,ChargePeriodStart,ChargePeriodEnd,ResourceId\n"+
			cost+",USD,"+day+"T00:00:00Z,"+day+"T01:00:00Z,i-old\n"))
	}
	writeChunk("7")
	f.cloud.PutExportFile(chunk(2), nil)
	manifest := fmt.Sprintf(`{"dataFiles": ["%[1]s/%[2]s", "%[1]s/%[3]s"]}`, standin.Export, chunk(1), chunk(2))
	f.cloud.PutExportFile("metadata/"+partition+"/focus-Manifest.json", []byte(manifest))
	lines, err := f.ReadBill(0)
	if err != nil || conformance.Billed(lines, "i-old", bills.Machine) != 7 {
		f.Errorf("got %+v, %v", lines, err)
	}

	// S3 keeps times to the second.
	f.Until(func() bool {
		writeChunk("8")
		_, err = f.ReadBill(0)
		return err != nil
	})
	if refusal, _ := errors.AsType[*providers.Refusal](err); refusal == nil || !strings.Contains(refusal.Message, "still refreshing") {
		f.Errorf("during a refresh, got %v", err)
	}
}

// EC2 bills nothing once an instance is shutting down, though its container may go on and report a result.
func (f *fixture) billedTimes() {
	release := filepath.Join(f.TempDir(), "release")
	ref := f.Start(script("echo up; until [ -e " + release + " ]; do sleep 0.1; done"))
	f.Until(func() bool { return f.Output(ref) == "up\n" })
	f.cloud.Set(func(s *standin.Settings) { s.SlowShutdown = true })
	f.OK(f.Terminate(f.Context(), ref, 0))
	f.OK(os.WriteFile(release, nil, 0o600))
	f.Until(func() bool { return f.Record(ref).ExitCode != nil })

	instance := f.Record(ref)
	from := f.last().Started.Truncate(time.Second)
	until := f.last().Ended.Truncate(time.Second)
	if !instance.StartedAt.Equal(from) || !instance.EndedAt.Equal(until) || !instance.FinishedAt.After(until) {
		f.Errorf("it is billed from %s to %s, and has the record %+v", from, until, instance)
	}
}
