package main

import (
	"io"
	"testing"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/providers"
)

func printExplanation(explanation explainResult, format string) outcome {
	return capture(func(stdout, _ io.Writer) error {
		return explanation.print(stdout, &outputFormat{name: format})
	})
}

func TestExplainRanksCandidatesAndListsWhatProvidersLack(t *testing.T) {
	spot := catalog.Offer{Provider: "aws", Region: "us-east-1", CapacityType: v1alpha1.Spot, Rate: catalog.Rate(catalog.Dollar * 5 / 2)}
	candidates := []ranking.Candidate{
		{Offer: spot},
		{Offer: catalog.Offer{Provider: "modal", CapacityType: v1alpha1.OnDemand}},
		{Offer: catalog.Offer{Provider: "runpod"}, Rejection: "it is not enabled"},
	}
	lacking := map[string][]providers.Feature{
		"modal": {"Spot", "host ports"},
		"local": {},
		"aws":   {"exec"},
	}
	explanation := newExplainResult("Waiting: no capacity.", candidates, lacking)

	expect(t, printExplanation(explanation, formatTable), outcome{Stdout: `
Waiting: no capacity.

PROVIDER   REGION      CAPACITY_TYPE   USD_PER_HOUR   VERDICT
aws        us-east-1   Spot            2.5            choice 1
modal      any         OnDemand        unpriced       choice 2
runpod     -           -               -              it is not enabled

aws cannot honour:
- exec

modal cannot honour:
- Spot
- host ports
`})
	expect(t, printExplanation(explanation, formatCSV), outcome{Stdout: `
provider,region,capacity_type,usd_per_hour,verdict
aws,us-east-1,Spot,2.5,choice 1
modal,,OnDemand,,choice 2
runpod,,,,it is not enabled
`})
	expect(t, printExplanation(explanation, formatJSON), outcome{Stdout: `
{
  "summary": "Waiting: no capacity.",
  "candidates": [
    {
      "provider": "aws",
      "region": "us-east-1",
      "capacityType": "Spot",
      "usdPerHour": "2.5"
    },
    {
      "provider": "modal",
      "capacityType": "OnDemand"
    },
    {
      "provider": "runpod",
      "rejection": "it is not enabled"
    }
  ],
  "lacking": {
    "aws": [
      "exec"
    ],
    "local": [],
    "modal": [
      "Spot",
      "host ports"
    ]
  }
}
`})
}

func TestExplainWithNoCandidatesPrintsOnlyTheSummary(t *testing.T) {
	explanation := newExplainResult("Succeeded.", nil, map[string][]providers.Feature{"aws": {"exec"}})

	expect(t, printExplanation(explanation, formatTable), outcome{Stdout: "Succeeded.\n"})
	expect(t, printExplanation(explanation, formatYAML), outcome{Stdout: `
candidates: []
lacking:
  aws:
  - exec
summary: Succeeded.
`})
}
