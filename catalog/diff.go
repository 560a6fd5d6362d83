package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Change is a row that differs between two catalogs. Before or After is empty if that catalog lacks the row.
type Change struct {
	Provider string `json:"provider"`
	// Item is as in "H100 Spot us".
	Item   string `json:"item"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

// Diff returns the rows whose terms of sale differ. A new date alone is no change.
func Diff(before, after *Catalog) []Change {
	oldRows := before.rowsByIdentity()
	newRows := after.rowsByIdentity()

	changes := []Change{}
	compare := func(key catalogKey, item string) {
		oldTerms := termsOf(oldRows[key])
		newTerms := termsOf(newRows[key])
		if slices.Equal(oldTerms, newTerms) {
			return
		}
		blankSharedTerms(oldTerms, newTerms)
		changes = append(changes, Change{
			Provider: key.provider,
			Item:     item,
			Before:   joinNonEmpty(oldTerms, ", "),
			After:    joinNonEmpty(newTerms, ", "),
		})
	}
	for key, r := range oldRows {
		compare(key, r.item())
	}
	for key, r := range newRows {
		if oldRows[key] == nil {
			compare(key, r.item())
		}
	}

	slices.SortFunc(changes, func(a, b Change) int {
		return cmp.Or(
			cmp.Compare(a.Provider, b.Provider),
			cmp.Compare(a.Item, b.Item),
			cmp.Compare(a.Before, b.Before),
			cmp.Compare(a.After, b.After),
		)
	})
	return changes
}

// catalogKey identifies a row among those of all providers.
type catalogKey struct {
	provider string
	identity rowKey
}

func (c *Catalog) rowsByIdentity() map[catalogKey]*row {
	rows := map[catalogKey]*row{}
	for provider, card := range c.cards {
		for _, r := range card.rows {
			rows[catalogKey{provider: provider, identity: r.identity()}] = &r
		}
	}
	return rows
}

// item names the row in a Change.
func (r row) item() string {
	subject := cmp.Or(string(r.meter), r.describe())
	return joinNonEmpty([]string{subject, string(r.capacityType), r.region}, " ")
}

// termsOf describes a row's terms of sale, the price first. Each term has a fixed
// position, and is empty if it does not apply. A nil row has no terms.
func termsOf(r *row) []string {
	if r == nil {
		return nil
	}

	var availability, id, gpuLimit, minimum, size, aliases string
	if !r.available {
		availability = "unavailable"
	}
	if r.gpus == perGPU && r.acceleratorID != "" {
		id = "as " + r.acceleratorID
	}
	if r.maxGPUs > 0 {
		gpuLimit = fmt.Sprintf("at most %d", r.maxGPUs)
	}
	if r.minimum > 0 {
		minimum = "at least " + formatBillionths(r.minimum)
	}
	if r.hasSize() {
		size = strings.Join(describeSize(r.cpuMillis, r.memoryBytes), ", ")
	}
	if len(r.aliases) > 0 {
		aliases = "also " + strings.Join(sortedSet(r.aliases), " ")
	}
	return []string{r.describePrice(), availability, id, gpuLimit, minimum, size, aliases}
}

func (r row) describePrice() string {
	switch {
	case r.meter == regionFactor:
		return "× " + formatBillionths(r.multiplier)
	case r.meter == volumeGB:
		return fmt.Sprintf("$%s ($%s a month)", Money(r.rate), r.rate.PerMonth().Round(4))
	case r.priced():
		return "$" + Money(r.rate).String()
	default:
		return "unpriced"
	}
}

// blankSharedTerms empties the terms that did not change. The price is always kept.
func blankSharedTerms(before, after []string) {
	for i := 1; i < min(len(before), len(after)); i++ {
		if before[i] == after[i] {
			before[i] = ""
			after[i] = ""
		}
	}
}

func joinNonEmpty(parts []string, separator string) string {
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	return strings.Join(parts, separator)
}

// sortedSet returns a sorted copy of names, without repeats.
func sortedSet(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
