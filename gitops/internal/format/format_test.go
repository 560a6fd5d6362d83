package format

import "testing"

func TestThousands(t *testing.T) {
	for text, want := range map[string]string{
		"0.50":       "0.50",
		"999.99":     "999.99",
		"1234567.00": "1,234,567.00",
		"-100.0":     "-100.0",
		"-1000.0":    "-1,000.0",
	} {
		if got := thousands(text); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}
