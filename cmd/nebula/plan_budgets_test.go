package main

import (
	"fmt"
	"strings"
	"testing"
)

// fleetWith is the pool training, and a Budget.
func fleetWith(name, spec string) string {
	return localPool("training") + fmt.Sprintf("---\n{apiVersion: nebula.inftyai.com/v1alpha1, kind: Budget, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

func TestAPlanShowsWhatABudgetWouldHoldOrEnd(t *testing.T) {
	enterRepository(t)
	createBusyLedger(t)
	none := localPool("training")
	vision := func(fields string) string {
		return fleetWith("vision", "selector: {costLabels: {team: vision}}, "+fields)
	}

	for name, tc := range map[string]struct {
		before, after string
		// want begins with the plan's first words.
		want []string
	}{
		"one is added that is spent": {none, vision("usd: 4000"), []string{
			"Holds the new Pods of Budget vision at once: $4,672.00 is spent in 2026-W52, of a budget of $4,000.00.",
			"Budget/vision 2026-W52 $4,000.00 $4,672.00 $4,672.00 $4,672.00 (117%)",
		}},
		"one is cut": {vision("usd: 9000, onExhausted: Terminate"), vision("usd: 1000, onExhausted: Terminate"), []string{
			"Ends 2 running Pods of Budget vision at once", "Would end: WORKLOAD BY THE BUDGET OF PODS ml/Job/train Budget/vision 2",
		}},
		"one for a quarter is added": {none, vision("usd: 50000, period: Quarterly"), []string{
			"Leaves Budget vision $45,328.00 before it holds its new Pods", "2026-Q4 $50,000.00 $4,672.00 $4,672.00 $61,403.43 (123%)",
		}},
		"one only warns":         {none, vision("usd: 1, onExhausted: Warn"), []string{"Changes 1 object", "$1.00 $4,672.00"}},
		"a spent one only warns": {vision("usd: 1"), vision("usd: 1, onExhausted: Warn"), []string{"Lets the waiting Pods of Budget vision start"}},
		"a spent one goes":       {vision("usd: 1"), none, []string{"Lets the waiting Pods of Budget vision start"}},
		"a spent one is renamed": {vision("usd: 1"), strings.Replace(vision("usd: 1"), "name: vision", "name: eyes", 1), []string{"Changes 2 objects"}},
		"it is another team's":   {none, fleetWith("speech", "selector: {costLabels: {team: speech}}, usd: 5"), []string{"Leaves Budget speech $5.00"}},
		"its selector widens": {
			fleetWith("b", "selector: {namespaces: [dev]}, usd: 5, onExhausted: Terminate"),
			fleetWith("b", "selector: {}, usd: 5, onExhausted: Terminate"),
			[]string{"Ends 2 running Pods of Budget b"},
		},
		"a spent one's selector widens": {
			fleetWith("b", "selector: {namespaces: [ml]}, usd: 5"),
			fleetWith("b", "selector: {namespaces: [ml, dev]}, usd: 5"),
			[]string{"Holds the new Pods of Budget b", "If Budget b holds a Pod now that it will no longer select, that Pod starts."},
		},
		"its limit is too low": {none, vision("usd: 9000, limits: {gpus: 4}"), []string{
			"Holds the new Pods of Budget vision: with 16 GPUs", "Would no longer fit", "more by itself than Budget vision's limits.gpus of 4",
		}},
		"its label has a slip":  {none, fleetWith("b", "selector: {costLabels: {taem: vision}}, usd: 5"), []string{"Leaves", `it would match no Pod: "taem" is no cost label`}},
		"a pool gets a maxIdle": {none, localPool("training", "limits: {maxIdle: 30m}"), []string{"Ends each Pod of NodePool training whose GPUs are idle for 30m0s"}},
	} {
		got := strings.Join(strings.Fields(planOf(t, tc.before, tc.after, "--data-dir data")), " ")
		for i, want := range tc.want {
			if !strings.Contains(got, want) || i == 0 && !strings.HasPrefix(got, want) {
				t.Errorf("%s:\n got %s\nwant %s", name, got, want)
			}
		}
	}

	if got := planOf(t, none, vision("usd: 4000"), ""); !strings.HasPrefix(got, "If Budget vision has spent $4,000.00") || strings.Contains(got, "4,672") {
		t.Errorf("with no ledger: %s", got)
	}
}

func TestValidateRefusesABudgetThatWouldNotMeanWhatItSays(t *testing.T) {
	enterRepository(t)
	for spec, want := range map[string]string{
		"selector: {}, usd: 99.5, period: Quarterly, onExhausted: Warn, limits: {usdPerHour: 2.5}": "valid: NodePool/training, Budget/b",
		"selector: {costLabels: {team: 42}}, usd: 5":                                               "valid:",
		"selector: {pools: [traning]}, usd: 5":                                                     `this folder has no NodePool "traning"`,
		"usd: 5":                                                                                   "spec.selector",
		"selector: , usd: 5":                                                                       "spec.selector is blank",
		"selector: {costLabels: {team: }}, usd: 5":                                                 "spec.selector.costLabels.team is blank",
		`selector: {costLabels: {team: ""}}, usd: 5`:                                               "spec.selector.costLabels.team",
		"selector: {costLabels: {}}, usd: 5":                                                       "spec.selector.costLabels",
		"selector: {namespaces: []}, usd: 5":                                                       "spec.selector.namespaces",
		"selector: {matchLabels: {team: vision}}, usd: 5":                                          "matchLabels",
		"selector: {costLabels: {'a team': vision}}, usd: 5":                                       "is not a label key",
		"selector: {}, usd: 5, timeZone: Berlin":                                                   "spec.timeZone",
		"selector: {}, usd: 5, limits: {maxIdle: 1h}":                                              "maxIdle",
	} {
		writeFile(t, "fleet/all.yaml", fleetWith("b", spec))
		got := nebula(t, "validate fleet")
		isValid := strings.HasPrefix(want, "valid") || strings.HasPrefix(want, "this folder")
		if !strings.Contains(got.Stdout+got.Stderr+got.Err, want) || isValid != (got.Err == "") {
			t.Errorf("%s gave %+v, want %q in it", spec, got, want)
		}
	}
}
