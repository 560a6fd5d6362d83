package conformance

import (
	"time"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/providers"
)

// ReadBill returns every line of the provider's bill from some days ago, as the install "ours" sees it.
func (f *Fixture) ReadBill(days int) ([]bills.Line, error) {
	now := time.Now().UTC()
	parts, err := f.Provider.(providers.Biller).Bill(f.Context(), "ours", now.AddDate(0, 0, -days).Truncate(24*time.Hour), now)
	if err != nil {
		return nil, err
	}

	var lines []bills.Line
	for _, part := range parts {
		err := part.Read(f.Context(), func(line bills.Line) error {
			lines = append(lines, line)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return lines, nil
}

// Billed adds up a resource's lines of one kind, in dollars. An empty resource stands for all.
func Billed(lines []bills.Line, resource string, kind bills.Kind) float64 {
	var sum bills.Amount
	for _, line := range lines {
		if line.Kind == kind && (resource == "" || line.Resource == resource) {
			sum = sum.Plus(line.Billed)
		}
	}
	return sum.Money().Float()
}
