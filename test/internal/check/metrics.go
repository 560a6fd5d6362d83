package check

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// Metric returns the sum of the series whose name and labels match a regular expression.
func (t *T) Metric(manager *stack.Manager, series string) float64 {
	t.Helper()
	page, err := manager.Page(t.Ctx(), "/metrics")
	t.OK(err)
	return stack.Sum(page, series)
}

// AwaitMetric waits until Metric would return want. On failure it shows every series of that name.
func (t *T) AwaitMetric(manager *stack.Manager, series string, want float64) {
	t.Helper()
	name, _, _ := strings.Cut(series, "{")
	family := regexp.MustCompile("(?m)^" + name + ".*")
	t.Until(fmt.Sprint(series, " to be ", want), func() error {
		page, err := manager.Page(t.Ctx(), "/metrics")
		t.OK(err)
		return Want(stack.Sum(page, series) == want, family.FindAllString(page, -1))
	})
}
