package bills

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/inert"
)

const (
	// maxServices is more than any cloud has. The lines of any further ones are summed together.
	maxServices   = 1000
	otherServices = "(others)"
	// maxTurnover keeps every sum of a bill's lines within Money.
	maxTurnover = 1_000_000_000 * catalog.Dollar
)

// Sum counts lines, and those of them that are ours.
type Sum struct {
	Rows      int    `json:"rows"`
	BilledUSD Amount `json:"billedUSD"`
	OurRows   int    `json:"ourRows"`
	OurUSD    Amount `json:"ourUSD"`
}

func (s *Sum) add(line Line, ours bool) {
	s.Rows++
	s.BilledUSD = s.BilledUSD.Plus(line.Billed)
	if ours {
		s.OurRows++
		s.OurUSD = s.OurUSD.Plus(line.Billed)
	}
}

// ServiceSum is the Sum of one of a cloud's services.
type ServiceSum struct {
	Service string `json:"service"`
	Sum
}

// Summary counts all the lines of a bill, so that its totals can be held against the invoice. The zero value is empty.
type Summary struct {
	Sum

	byService map[string]*Sum
	// turnover adds up the amounts without their signs.
	turnover catalog.Money
}

// Add counts a line.
func (s *Summary) Add(line Line, ours bool) error {
	s.turnover += max(line.Billed.money.Abs(), line.Effective.money.Abs())
	if s.turnover > maxTurnover {
		return errors.New("the amounts add up to more than the limit of a billion dollars")
	}
	s.add(line, ours)
	s.sumOf(inert.Name(line.Service)).add(line, ours)
	return nil
}

func (s *Summary) sumOf(service string) *Sum {
	if s.byService == nil {
		s.byService = map[string]*Sum{}
	}
	if s.byService[service] == nil && len(s.byService) >= maxServices {
		service = otherServices
	}
	if s.byService[service] == nil {
		// The name is part of its whole row, which it would otherwise keep in memory.
		s.byService[strings.Clone(service)] = &Sum{}
	}
	return s.byService[service]
}

// Services returns the sum of each service, the costliest first.
func (s *Summary) Services() []ServiceSum {
	services := []ServiceSum{}
	for name, sum := range s.byService {
		services = append(services, ServiceSum{Service: name, Sum: *sum})
	}
	slices.SortFunc(services, func(a, b ServiceSum) int {
		return cmp.Or(cmp.Compare(b.BilledUSD.money, a.BilledUSD.money), cmp.Compare(a.Service, b.Service))
	})
	return services
}
