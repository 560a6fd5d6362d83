package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/explain"
)

// explainResult is the output of `nebula explain`.
type explainResult struct {
	Summary    string         `json:"summary"`
	Candidates []candidateRow `json:"candidates"`
	// Lacking lists, by provider, what it cannot do of what the Pod and its pool ask for.
	Lacking map[string][]providers.Feature `json:"lacking"`

	// Cost is absent until a Pod has ended.
	Cost *explain.Cost `json:"cost,omitempty"`
	// Unranked means that there are no candidates because the user may not read the pool, the prices or the claims.
	Unranked bool `json:"unranked,omitempty"`

	Volumes []volumeRow `json:"volumes,omitempty"`
	// CheapestElsewhere is the cheapest candidate that only the place of a volume rules out.
	CheapestElsewhere *candidateRow `json:"cheapestElsewhere,omitempty"`
	// severalTypes gives the table a column for the accelerator.
	severalTypes bool
}

// candidateRow is one place where the Pod could run, or the reason why it cannot run there.
type candidateRow struct {
	Provider     string                `json:"provider"`
	Region       string                `json:"region,omitempty"`
	CapacityType v1alpha1.CapacityType `json:"capacityType,omitempty"`
	// Accelerator is the type and the count, as in H100:8.
	Accelerator string       `json:"accelerator,omitempty"`
	USDPerHour  catalog.Rate `json:"usdPerHour,omitempty"`
	// Rejection is absent if the candidate can be launched.
	Rejection string `json:"rejection,omitempty"`
}

func newCandidateRow(candidate ranking.Candidate) candidateRow {
	return candidateRow{
		Provider:     inert.Name(candidate.Provider),
		Region:       inert.Name(candidate.Region),
		CapacityType: candidate.CapacityType,
		Accelerator:  inert.Name(candidate.Shape.Accelerator.String()),
		USDPerHour:   candidate.Rate,
		Rejection:    inert.Message(candidate.Rejection),
	}
}

func newExplainResult(summary string, candidates []ranking.Candidate, lacking map[string][]providers.Feature) explainResult {
	rows := []candidateRow{}
	for _, candidate := range candidates {
		rows = append(rows, newCandidateRow(candidate))
	}
	severalTypes := slices.ContainsFunc(candidates, func(candidate ranking.Candidate) bool { return candidate.GPUType != "" })
	return explainResult{Summary: inert.Message(summary), Candidates: rows, Lacking: lacking, severalTypes: severalTypes}
}

func (r explainResult) print(out io.Writer, output *outputFormat) error {
	if output.name != formatTable {
		return output.print(out, r)
	}

	fmt.Fprintln(out, r.Summary)
	if r.Cost != nil {
		fmt.Fprintln(out, describeCost(*r.Cost))
	}
	r.printVolumes(out)
	if r.Unranked {
		fmt.Fprintln(out, "With the roles nebula-viewer and nebula-prices-viewer, you would also see the pool's offers.")
	}
	if len(r.Candidates) == 0 {
		return nil
	}

	fmt.Fprintln(out)
	if err := output.print(out, r); err != nil {
		return err
	}

	for _, provider := range slices.Sorted(maps.Keys(r.Lacking)) {
		features := r.Lacking[provider]
		if len(features) > 0 {
			fmt.Fprintf(out, "\n%s cannot honour:\n", provider)
		}
		for _, feature := range features {
			fmt.Fprintln(out, "-", feature)
		}
	}
	return nil
}

func describeCost(cost explain.Cost) string {
	if cost.Pods == 0 {
		return "Cost: unknown, as no Pod that has ended shows one."
	}
	text := "Cost: $" + cost.USD.Round(4)
	if cost.Pods > 1 {
		text += fmt.Sprintf(" for %d Pods", cost.Pods)
	}
	if !cost.Final {
		text += " so far, without those that have yet to end"
	}
	if cost.UnknownPods > 0 {
		text += fmt.Sprintf(". That leaves out the Pods that are gone or show no cost: %d", cost.UnknownPods)
	}
	return text + "."
}

func (r explainResult) rows(format string) [][]string {
	rows := [][]string{{"provider", "region", "capacity_type", "usd_per_hour", "verdict"}}
	for i, candidate := range r.Candidates {
		region := candidate.Region
		price := candidate.USDPerHour.String()
		// A candidate with no capacity type is a provider that was rejected whole, so it has no offer to describe.
		if format == formatTable && candidate.CapacityType != "" {
			region = cmp.Or(region, "any")
			price = cmp.Or(price, "unpriced")
		}

		verdict := cmp.Or(candidate.Rejection, fmt.Sprintf("choice %d", i+1))
		rows = append(rows, []string{candidate.Provider, region, string(candidate.CapacityType), price, verdict})
	}

	if r.severalTypes {
		const place = 3
		rows[0] = slices.Insert(rows[0], place, "accelerator")
		for i, candidate := range r.Candidates {
			rows[i+1] = slices.Insert(rows[i+1], place, candidate.Accelerator)
		}
	}
	return rows
}
