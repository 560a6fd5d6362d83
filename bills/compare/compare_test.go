package compare_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/catalog"
)

func TestEachDifferenceGetsItsCause(t *testing.T) {
	aws := func(start, end float64, changes ...func(*v1alpha1.NodeClaim)) v1alpha1.NodeClaim {
		return claim("aws", "i-1", start, end, changes...)
	}
	stranger := func(hour float64) bills.Line { return line("i-other", bills.Machine, hour, 99) }
	machine := func(hour, usd float64) bills.Line { return line("i-1", bills.Machine, hour, usd) }
	perGPU := measured("i-1", 0, 10, 2)
	perGPU.PerGPU = true
	noID := func(made *v1alpha1.NodeClaim) { made.Status.InstanceID = "" }

	for _, test := range []struct {
		name  string
		run   v1alpha1.NodeClaim
		lines []bills.Line
		want  string
	}{
		{"no difference", aws(0.5, 2), []bills.Line{measured("i-1", 0, 5, 0.5), measured("i-1", 1, 10, 1), stranger(0)}, "i-1:"},
		{"an id in an ARN", aws(0, 1), []bills.Line{measured("arn:aws:ec2:us-east-1:1:instance/i-1", 0, 10, 1)}, "i-1:"},
		{"GPU-hours", aws(0, 1), []bills.Line{perGPU}, "i-1:"},
		{"another rate", aws(0, 1), []bills.Line{measured("i-1", 0, 12, 1)}, "i-1: rate 2"},
		{"a longer time", aws(0, 1), []bills.Line{measured("i-1", 0, 10, 1), measured("i-1", 1, 5, 0.5)}, "i-1: length 5"},
		{"both", aws(0, 1), []bills.Line{measured("i-1", 0, 6, 0.5)}, "i-1: length -5, rate 1"},
		{"no price", aws(0, 1, func(c *v1alpha1.NodeClaim) { c.Spec.PriceUSDPerHour = "" }), []bills.Line{measured("i-1", 0, 7, 1)}, "i-1: rate 7"},
		{"transfer", aws(0, 1), []bills.Line{measured("i-1", 0, 10, 1), line("i-1", bills.Extra, 0, 3)}, "i-1: extra 3"},
		{"a Savings Plan for half an hour", aws(0, 1), []bills.Line{covered(measured("i-1", 0, 3, 0.5)), measured("i-1", 0, 5, 0.5)}, "i-1: commitment -5"},
		{"a correction", aws(0, 1), []bills.Line{measured("i-1", 0, 12, 1), machine(0, -1)}, "i-1: rate 1"},
		{"a free row beside the paid one", aws(0, 1), []bills.Line{measured("i-1", 0, 12, 1), measured("i-1", 0, 0, 1)}, "i-1: rate 2"},
		{"the disk in the machine's row", aws(0, 1, withDisk), []bills.Line{measured("i-1", 0, 10, 1)}, "i-1:"},
		{"causes that tie", aws(0, 2), []bills.Line{measured("i-1", 0, 10, 1), line("i-1", bills.Extra, 0, 10)}, "i-1: extra 10, not billed yet -10"},
		{"a free hour", aws(0, 1), []bills.Line{measured("i-1", 0, 0, 1)}, "i-1: waived -10"},
		{"a late credit", aws(0, 1), []bills.Line{measured("i-1", 0, 10, 1), line("i-1", bills.Credit, 200, -4)}, "i-1: waived -4"},
		{"an early interruption", aws(0, 0.5, interrupted), []bills.Line{line("i-1", bills.Extra, 0, 1)}, "i-1: waived -5, extra 1"},
		{"an interruption that the bill has not reached", aws(30, 30.5, interrupted), []bills.Line{line("i-1", bills.Credit, 0, -1)}, "i-1: not billed yet -5, waived -1"},
		{"no bill", aws(0, 1), nil, "i-1: not billed yet -10"},
		{"half a bill", aws(0, 2), []bills.Line{measured("i-1", 0, 10, 1), stranger(5)}, "i-1: not billed yet -10"},
		{"a bill that has moved on", aws(0, 2), []bills.Line{measured("i-1", 0, 10, 1), stranger(30), stranger(50)}, "i-1: length -10"},
		{"an hour that is still counted", aws(0, 0, stillRuns), []bills.Line{machine(0, 10), machine(1, 4)}, "i-1: not billed yet -16"},

		{"a rate with no lengths", aws(0.5, 2.5), []bills.Line{machine(0, 6), machine(1, 12), machine(2, 6)}, "i-1: rate 4"},
		{"a length with no lengths", aws(0.5, 2.5), []bills.Line{machine(0, 5), machine(1, 10), machine(2, 8)}, "i-1: length 3"},
		{"a short run at another rate", aws(0.1, 0.6), []bills.Line{machine(0, 6)}, "i-1: rate 1"},
		{"an unknown end", aws(0.1, 0.9, lastSeenAt(0.6)), []bills.Line{machine(0, 7)}, "i-1: length 2"},

		{"a disk by its claim's tag", aws(0, 1, withDisk), []bills.Line{measured("i-1", 0, 9, 1), tagged(line("vol-1", bills.Storage, 0, 1.5), "claim-i-1")}, "i-1: extra 0.5"},
		{"a disk with no tag", aws(0, 1, withDisk), []bills.Line{measured("i-1", 0, 9, 1), line("vol-1", bills.Storage, 0, 1)}, "i-1: not billed yet -1"},
		{"a disk with the install's tag alone", aws(0, 1), []bills.Line{measured("i-1", 0, 10, 1), tagged(line("vol-1", bills.Storage, 0, 1), "")}, "vol-1: extra 1; i-1:"},
		{"a launch whose reply was lost", aws(0, 1, noID), []bills.Line{tagged(measured("i-9", 0, 11, 1), "claim-i-1")}, "i-9: rate 1"},

		{"a stray machine", aws(0, 1), []bills.Line{measured("i-1", 0, 10, 1), tagged(measured("i-2", 0, 8, 1), "")}, "i-2: billed with no run 8, leaked 8; i-1:"},
		{"a claim's second machine", aws(0, 1), []bills.Line{measured("i-1", 0, 10, 1), tagged(measured("i-2", 0, 8, 1), "claim-i-1")}, "i-2: billed with no run 8, leaked 8; i-1:"},
		{"a stray under a Savings Plan", aws(0, 1), []bills.Line{measured("i-1", 0, 10, 1), tagged(covered(measured("i-2", 0, 8, 1)), "")}, "i-1:; i-2: leaked 8"},
		{"a machine that outlived its run", aws(0, 1), []bills.Line{machine(0, 10), measured("i-1", 1, 10, 1), measured("i-1", 2, 10, 1)}, "i-1: length 10, billed with no run 10, leaked 10"},
		{"a volume beside disks that have their claim's tag", aws(0, 1, withDisk), []bills.Line{
			measured("i-1", 0, 9, 1), tagged(line("vol-1", bills.Storage, 0, 1), "claim-i-1"), tagged(line("vol-2", bills.Storage, 0, 3), ""),
		}, "vol-2: billed with no run 3, leaked 3; i-1:"},
		{"a disk that outlived every machine", aws(0, 1), []bills.Line{
			measured("i-1", 0, 10, 1), tagged(line("vol-1", bills.Storage, 0, 1), ""), tagged(line("vol-1", bills.Storage, 9, 1), ""),
		}, "vol-1: billed with no run 2, leaked 2; i-1:"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.store([]v1alpha1.NodeClaim{test.run}, "aws", test.lines)
			if got := describe(f.compare(accrual.AllTime())); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func appLines(hour, gpus float64) []bills.Line {
	return []bills.Line{tagged(line("ap-1", bills.App, hour, gpus), ""), tagged(line("ap-1", bills.AppCPU, hour, 1), "")}
}

func TestModalsAppIsHeldAgainstAllItsRuns(t *testing.T) {
	f := newFixture(t)
	claims := []v1alpha1.NodeClaim{
		claim("modal", "sb-1", 0, 1), claim("modal", "sb-2", 0.5, 2), claim("modal", "sb-3", 10, 10.11, lastSeenAt(10.1)), claim("modal", "sb-4", 40, 41),
	}
	var lines []bills.Line
	for hour, gpus := range map[float64]float64{0: 14, 1: 11, 10: 30, 20: 7} {
		lines = append(lines, appLines(hour, gpus)...)
	}
	f.store(claims, "modal", append(lines, line("ap-theirs", bills.App, 0, 99)))

	comparison := f.compare(accrual.AllTime())
	if got, want := describe(comparison), "ap-1: billed with no run 38, not billed yet -10, rate 2, leaked 38"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for id, want := range map[string]accrual.BillStatus{"sb-2": accrual.BilledInApp, "sb-4": accrual.NotBilled} {
		if got := comparison.StatusOf(accrual.Run{Provider: "modal", InstanceID: id}); got != want {
			t.Errorf("%s is %s", id, got)
		}
	}
}

func TestNeitherAnEarlyStartNorALateBookingIsALeakOnModal(t *testing.T) {
	f := newFixture(t)
	// The open run is booked up to hour 3.
	claims := []v1alpha1.NodeClaim{claim("modal", "sb-1", -9, -8.999), claim("modal", "sb-2", 2, 0, stillRuns)}
	f.store(claims, "modal", slices.Concat(appLines(-10, 0.2), appLines(-9, 0.5), appLines(2, 9), appLines(3, 9), appLines(4, 9)))
	if comparison := f.compare(accrual.AllTime()); len(comparison.Leaks) > 0 {
		t.Error(describe(comparison))
	}
}

func TestTheBillShowsARateOnlyWhereTheLengthIsSure(t *testing.T) {
	f := newFixture(t)
	machine := func(id string, hour, usd float64) bills.Line { return line(id, bills.Machine, hour, usd) }
	f.store([]v1alpha1.NodeClaim{
		claim("aws", "measured", 0, 0.1), claim("aws", "filled", 0.5, 2.5), claim("aws", "whole", 0, 0.75),
		claim("aws", "short", 0, 0.1), claim("aws", "unsure", 0, 0.9, lastSeenAt(0.75)), claim("aws", "planned", 0, 1),
	}, "aws", []bills.Line{
		measured("measured", 0, 3, 0.25), machine("filled", 0, 9), machine("filled", 1, 12), machine("filled", 2, 9), machine("whole", 0, 9),
		machine("short", 0, 9), machine("unsure", 0, 9), covered(measured("planned", 0, 5, 1)),
	})
	f.store([]v1alpha1.NodeClaim{claim("modal", "sb-1", 0, 2)}, "modal", slices.Concat(appLines(0, 12), appLines(1, 5)))

	var got []string
	for _, sample := range f.compare(accrual.AllTime()).Rates {
		got = append(got, fmt.Sprintf("%s for %s, not %s", sample.Billed, sample.Length, sample.Estimate))
	}
	// Modal's is for each GPU, and leaves out the last hour.
	if want := "[12 for 1h0m0s, not 10 3 for 15m0s, not 2.5 9 for 45m0s, not 7.5 12 for 2h0m0s, not 9]"; fmt.Sprint(got) != want {
		t.Errorf("got %q", got)
	}
}

func TestAdjacentSpansAddUpToTheWholeBill(t *testing.T) {
	dice := rand.New(rand.NewPCG(20, 0))
	kinds := []bills.Kind{bills.Machine, bills.Machine, bills.CoveredMachine, bills.Storage, bills.Address, bills.Extra, bills.Credit}
	for _, provider := range []string{"aws", "modal"} {
		var claims []v1alpha1.NodeClaim
		var lines []bills.Line
		var billed catalog.Money
		for n := range 60 {
			id := fmt.Sprint("i-", n)
			start := 48 * dice.Float64()
			end := start + 5*dice.Float64()
			changes := [][]func(*v1alpha1.NodeClaim){nil, {interrupted}, {lastSeenAt(start + 0.01)}, {withDisk}}[dice.IntN(4)]
			claims = append(claims, claim(provider, id, start, end, changes...))
			for hour := int(start) - dice.IntN(3); hour < int(end)+dice.IntN(4); hour++ {
				next := measured(id, float64(hour), 12*dice.Float64(), float64(dice.IntN(3))/2)
				next.Kind = kinds[dice.IntN(len(kinds))]
				if provider == "modal" {
					next = appLines(float64(hour), 12*dice.Float64())[0]
				}
				lines = append(lines, next)
				billed += next.Billed.Money()
			}
		}
		f := newFixture(t)
		f.store(claims, provider, lines)

		var sum catalog.Money
		for from := -10.0; from < 70; {
			to := from + 9*dice.Float64()
			sum += f.compare(accrual.Span{From: at(from), To: at(to)}).BilledUSD
			from = to
		}
		if whole := f.compare(accrual.AllTime()).BilledUSD; sum != billed || whole != billed {
			t.Errorf("%s billed %s, the spans add up to %s, and all time has %s", provider, billed, sum, whole)
		}
	}
}

func TestALineIsCutWhereItsRunWas(t *testing.T) {
	f := newFixture(t)
	f.store([]v1alpha1.NodeClaim{claim("aws", "i-1", 0.5, 1)}, "aws", []bills.Line{measured("i-1", 0, 6, 0.5)})
	before := f.compare(accrual.Span{From: at(-1), To: at(0.5)})
	after := f.compare(accrual.Span{From: at(0.5), To: at(2)})
	if describe(before) != "" || describe(after) != "i-1: rate 1" {
		t.Errorf("before its start %q, and after it %q", describe(before), describe(after))
	}
}
