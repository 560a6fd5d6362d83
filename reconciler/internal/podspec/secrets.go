package podspec

import (
	"slices"
	"strconv"
	"strings"
)

// Secrets are the Secret values that went into a workload.
type Secrets []string

// Redact takes the values out of text that a provider wrote, also where it escaped or trimmed them.
func (s Secrets) Redact(text string) string {
	// The longest go first, so that a value inside another does not leave the rest of that one showing.
	longestFirst := slices.SortedFunc(slices.Values(s), func(a, b string) int { return len(b) - len(a) })

	var replacements []string
	for _, value := range longestFirst {
		quoted := strconv.Quote(value)
		escaped := quoted[1 : len(quoted)-1]
		for _, form := range []string{escaped, value, strings.TrimSpace(value)} {
			if form != "" {
				replacements = append(replacements, form, "[redacted]")
			}
		}
	}
	return strings.NewReplacer(replacements...).Replace(text)
}
