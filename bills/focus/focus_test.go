package focus_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/bills/focus"
)

const (
	header = "BilledCost,BillingCurrency,BillingPeriodStart,BillingPeriodEnd,ChargePeriodStart,ChargePeriodEnd,ResourceId,PricingQuantity,PricingUnit\n"
	first  = "1.006,USD,2026-12-01T00:00:00Z,2027-01-01T00:00:00Z,2026-12-03T22:00:00Z,2026-12-03T23:00:00Z,i-1,0.5,Hours\n"
	second = "-1234.5,USD,2026-12-01T00:00:00Z,2027-01-01T00:00:00Z,2026-12-03T23:00:00Z,2026-12-04T00:00:00Z,,,\n"
	clean  = header + first + second
)

func read(t *testing.T, file io.Reader) ([]bills.Line, error) {
	var lines []bills.Line
	err := focus.Read(t.Context(), file, func(line bills.Line) error {
		lines = append(lines, line)
		return nil
	})
	return lines, err
}

func describe(lines []bills.Line) []string {
	var texts []string
	for _, line := range lines {
		texts = append(texts, fmt.Sprint(line.Resource, " ", line.Billed, " ", line.Start.Format(time.DateTime), " ", line.End.Sub(line.Start), " ", line.Length))
	}
	return texts
}

func zipped(text string) string {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, _ = io.WriteString(zipper, text)
	_ = zipper.Close()
	return packed.String()
}

// withTimes writes each of the clean file's times in a layout.
func withTimes(layout string) string {
	text := clean
	for _, written := range []string{"2026-12-01T00:00:00Z", "2027-01-01T00:00:00Z", "2026-12-03T22:00:00Z", "2026-12-03T23:00:00Z", "2026-12-04T00:00:00Z"} {
		moment, _ := time.Parse(time.RFC3339, written)
		text = strings.ReplaceAll(text, written, moment.Format(layout))
	}
	return text
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	german := strings.NewReplacer(",", ";", "1.006", "1,006", "-1234.5", "-1.234,50", "0.5", "0,5").Replace(withTimes("02.01.2006 15:04"))
	serials := strings.NewReplacer("2026-12-01T00:00:00Z", "46357", "2027-01-01T00:00:00Z", "46388",
		"2026-12-03T22:00:00Z", "46359.91667", "2026-12-03T23:00:00Z", "46359.95833", "2026-12-04T00:00:00Z", "46360")

	for name, text := range map[string]string{
		"clean":                 clean,
		"gzip":                  zipped(clean),
		"two joined gzip files": zipped(header+first) + zipped(header+second),
		"Windows":               "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"an old Mac":            strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 with tabs":      utf16,
		"German":                german,
		"a title and a total":   "sep=,\nAWS bill,,\n\n" + clean + ",,,,,,,,\nTotal,,,,,,,,\n",
		"other names":           strings.NewReplacer("BilledCost", "Billed Cost", "ResourceId", " resource_id").Replace(clean),
		"nulls":                 strings.ReplaceAll(clean, ",,,\n", ",NULL,NULL,\"\"\n"),
		"money formats":         strings.NewReplacer("1.006", "$1.006", "-1234.5", `"($1,234.50)"`).Replace(clean),
		"a minus behind":        strings.ReplaceAll(clean, "-1234.5", "1234.5-"),
		"exponents":             strings.NewReplacer("1.006", "1.006E+00", "0.5", "5E-1").Replace(clean),
		"times with no zone":    withTimes(time.DateTime),
		"times of BigQuery":     withTimes("2006-01-02 15:04:05.000000 UTC"),
		"times of Azure":        withTimes("2006-01-02T15:04Z"),
		"American times":        withTimes("1/2/06 3:04 PM"),
		"British times":         withTimes("02/01/2006 15:04"),
		"another zone":          strings.ReplaceAll(clean, "2026-12-03T22:00:00Z", "2026-12-03T23:00:00+01:00"),
		"serial times":          serials.Replace(clean),
	} {
		lines, err := read(t, strings.NewReader(text))
		want := []string{"i-1 1.006 2026-12-03 22:00:00 1h0m0s 30m0s", " -1234.5 2026-12-03 23:00:00 1h0m0s 0s"}
		if diff := cmp.Diff(want, describe(lines)); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestABrokenFileIsRefusedByItsCause(t *testing.T) {
	change := func(from, to string) string { return strings.Replace(clean, from, to, 1) }
	packed := zipped(clean)
	for want, text := range map[string]string{
		`line 2: column BillingCurrency: the currency is "EUR"`: change("USD", "EUR"),
		`line 2: column BilledCost: "€1.006" is not a number`:   change("1.006", "€1.006"),
		"line 2: column BilledCost: the cell is empty":          change("1.006", "NULL"),
		`line 2: "1,006" is ambiguous`:                          change("1.006", `"1,006"`),
		`line 2: "1.006" is ambiguous`:                          change("0.5", `"0,5"`),
		"line 2: the row has 10 cells":                          change("1.006", "1,006"),
		"line 3: the row has 5 cells":                           clean[:len(clean)-30],
		"line 3: extraneous or missing":                         header + first + `"` + second,
		"the header lacks the column ResourceId":                change("ResourceId", "Resource"),
		"has the column BilledCost twice":                       change("PricingUnit", "billed_cost"),
		"ends before it starts":                                 change("2026-12-03T23", "2026-12-02T23"),
		`"soon" is not a time`:                                  change("2026-12-03T22:00:00Z", "soon"),
		`"3/12/26 22:00" is ambiguous`:                          change("2026-12-03T22:00:00Z", "3/12/26 22:00"),
		"the file is cut off":                                   packed[:len(packed)-12],
		"invalid checksum":                                      packed[:len(packed)-8] + "12345678",
		"it is no FOCUS file":                                   "pod,cost\na,1\n",
		"Cost and Usage Report":                                 "line_item_resource_id,line_item_unblended_cost\n",
		"Parquet":                                               "PAR1....",
		"workbook":                                              "PK\x03\x04....",
		"Nebula's own estimate":                                 strings.NewReplacer("PricingUnit", "x_CostBasis", "Hours", "Estimated").Replace(clean),
	} {
		if _, err := read(t, strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, not %s", err, want)
		}
	}
}

// endless repeats a byte for ever.
type endless byte

func (e endless) Read(buffer []byte) (int, error) {
	for i := range buffer {
		buffer[i] = byte(e)
	}
	return len(buffer), nil
}

func TestARowWithNoEndIsRefusedQuickly(t *testing.T) {
	for _, beginning := range []string{"", header + `"`} {
		_, err := read(t, io.MultiReader(strings.NewReader(beginning), endless('x')))
		if err == nil || !strings.Contains(err.Error(), "limit of 1 MiB") {
			t.Errorf("after %q, got %v", beginning, err)
		}
	}
}

func TestAMachinesTimeIsToldFromAllElseUnderItsID(t *testing.T) {
	for cells, want := range map[string]bills.Kind{
		"Usage,Compute,Hours,":        bills.Machine,
		",,,":                         bills.Machine,
		"Usage,Compute,Hours,arn:sp":  bills.CoveredMachine,
		"Usage,Compute,GB,":           bills.Extra,
		"Usage,Compute,vCPU-Hours,":   bills.Extra,
		"Usage,Storage,Hours,":        bills.Extra,
		"Usage,Storage,IOPS-Months,":  bills.Extra,
		"Usage,Storage,GB-Months,":    bills.Storage,
		"Usage,Networking,Hours,":     bills.Address,
		"Credit,Compute,Hours,":       bills.Credit,
		"Purchase,Compute,Hours,arn:": bills.Purchase,
		"Tax,,,":                      bills.Extra,
	} {
		lines, err := read(t, strings.NewReader(
			"BilledCost,BillingCurrency,ChargePeriodStart,ChargePeriodEnd,ResourceId,ChargeCategory,ServiceCategory,PricingUnit,CommitmentDiscountId\n"+
				"1,USD,2026-12-03,2026-12-04,i-1,"+cells))
		if err != nil || lines[0].Kind != want {
			t.Errorf("%s is %+v, %v", cells, lines, err)
		}
	}
}

func TestTagsAreFoundUnderAnyPrefix(t *testing.T) {
	for tags, want := range map[string]string{
		`{"nebula-install": "abc"}`:                           "abc",
		`{"Name":"nebula-install","user:nebula-install":"b"}`: "b",
		`{"user_nebula_install" : "c", "nebula-claim": "d"}`:  "c",
		`{"note": "\"nebula-install\": \"e\""}`:               "",
		`{"a": "nebula`:                                       "",
	} {
		lines, err := read(t, strings.NewReader("BilledCost,BillingCurrency,ChargePeriodStart,ChargePeriodEnd,ResourceId,Tags\n"+
			`1,USD,2026-12-03,2026-12-04,i-1,"`+strings.ReplaceAll(tags, `"`, `""`)+`"`))
		if err != nil || lines[0].Install != want {
			t.Errorf("%s gives %+v, %v", tags, lines, err)
		}
	}
}
