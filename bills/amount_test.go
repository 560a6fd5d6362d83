package bills_test

import (
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/nebula-gitops/nebula/bills"
)

func TestAmountsAreReadByTheirDigits(t *testing.T) {
	for text, want := range map[string]string{
		"0.00000080000": "0.0000008", "8.0E-7": "0.0000008", "-2.6137": "-2.6137", "1.5e+3": "1500", ".5": "0.5", "-0": "0",
		"3.9000000000000004": "3.9", "20.52022672899": "20.52022672899", "1e-300": "0", "0e99": "0",
	} {
		if got, err := bills.ParseAmount(text); err != nil || got.String() != want {
			t.Errorf("%s is %s, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-", ".", "NaN", "Inf", "1.2.3", "1e", "--1", "1e8", "1e99999", "0x10", "1 000"} {
		if got, err := bills.ParseAmount(text); err == nil {
			t.Errorf("%q is %s", text, got)
		}
	}
}

func TestSumsAreExactPastTheLedgersDecimals(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	var sum bills.Amount
	exact := new(big.Rat)
	for range 2000 {
		text := strconv.FormatFloat(dice.NormFloat64(), 'f', 12, 64)
		amount, err := bills.ParseAmount(text)
		if err != nil {
			t.Fatal(err)
		}
		sum = sum.Plus(amount)
		term, _ := new(big.Rat).SetString(text)
		exact.Add(exact, term)

		if got, _ := new(big.Rat).SetString(sum.String()); got.Cmp(exact) != 0 {
			t.Fatalf("the sum is %s, not %s", sum, exact.FloatString(12))
		}
	}
}
