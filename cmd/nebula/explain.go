package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
