package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/explain"
)

// explainFlags are the flags of `nebula explain`.
type explainFlags struct {
	cluster   clusterFlags
	namespace string
	output    *outputFormat
}

func explainCommand(cluster clusterFlags) *cobra.Command {
	f := &explainFlags{cluster: cluster}
	cmd := &cobra.Command{
		Use:   "explain [NAMESPACE/]{POD | job/NAME | deploy/NAME}",
		Short: "Say why a Pod is where it is, why it waits, or what it has cost",
		Args:  cobra.ExactArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "the namespace, if the argument has none; by default that of the kubeconfig's context")
	f.output = outputFlag(cmd)
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, subject string) error {
	cluster, _, err := f.cluster.connect()
	if err != nil {
		return err
	}
	parts := strings.SplitN(subject, "/", 3)
	if _, isKind := explain.KindOf(parts[0]); isKind && len(parts) == 2 && f.namespace != "" {
		// With the flag, the first part cannot be a namespace.
		parts = slices.Insert(parts, 0, f.namespace)
	}
	if f.namespace == "" {
		f.namespace, _, err = f.cluster.kubeconfig.Namespace()
		if err != nil {
			return err
		}
	}

	explanation, err := f.explain(cmd.Context(), cluster, parts)
	if err != nil {
		return err
	}
	result := newExplainResult(explanation.Summary, explanation.Candidates, explanation.Lacking)
	result.addVolumes(explanation.Volumes, explanation.Candidates)
	result.Cost = explanation.Cost
	result.Unranked = explanation.Unranked
	return result.print(cmd.OutOrStdout(), f.output)
}

// explain takes the parts of the argument. A namespace may be called job or deploy, so a Pod in one of those comes first.
func (f *explainFlags) explain(ctx context.Context, cluster client.Reader, parts []string) (explain.Explanation, error) {
	key := client.ObjectKey{Namespace: f.namespace, Name: parts[len(parts)-1]}
	switch len(parts) {
	case 1:
		return explainPod(ctx, cluster, key)
	case 2:
		explanation, err := explainPod(ctx, cluster, client.ObjectKey{Namespace: parts[0], Name: key.Name})
		_, isKind := explain.KindOf(parts[0])
		if !isKind || !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return explanation, err
		}
	default:
		key.Namespace = parts[0]
	}

	kind, isKind := explain.KindOf(parts[len(parts)-2])
	if !isKind {
		return explain.Explanation{}, fmt.Errorf("%q is neither job nor deploy", parts[len(parts)-2])
	}
	explanation, err := explain.Workload(ctx, cluster, kind, key)
	if err != nil {
		return explanation, fmt.Errorf("%s %s: %w", kind.Kind, key, err)
	}
	return explanation, nil
}

func explainPod(ctx context.Context, cluster client.Reader, key client.ObjectKey) (explain.Explanation, error) {
	explanation, err := explain.Pod(ctx, cluster, key)
	if err != nil {
		return explanation, fmt.Errorf("Pod %s: %w", key, err)
	}
	return explanation, nil
}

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
