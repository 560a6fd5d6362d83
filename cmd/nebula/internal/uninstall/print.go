package uninstall

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/inert"
)

// Print shows the plan for the cluster at an address.
func (p Plan) Print(out io.Writer, cluster string) {
	fmt.Fprintf(out, "To uninstall Nebula from the cluster at %s:\n\n", cluster)
	if p.Confirmed {
		fmt.Fprintln(out, "No machine is left to end, and no ledger to save.")
	} else {
		fmt.Fprintf(out, "Machines to end, with the work on them: %d\n", len(p.holdings.Machines))
		printResources(out, p.holdings.Machines)
	}

	fmt.Fprintf(out, "Pods to delete: %d\n", len(p.pods))
	for _, pod := range p.pods {
		fmt.Fprintf(out, "  %s/%s\n", pod.Namespace, pod.Name)
	}
	if slices.ContainsFunc(p.pods, isReplaced) {
		fmt.Fprintln(out, "Their Jobs and Deployments stay, and any new Pods of theirs go to real nodes.")
	}
	if len(p.unwanted) > 0 {
		fmt.Fprintf(out, "Volumes to delete with their data, as their PVCs are ephemeral or were deleted: %d\n", len(p.unwanted))
		printResources(out, p.unwanted)
	}
	printVolumes(out, p.holdings.Volumes)

	if !p.Confirmed {
		fmt.Fprintln(out, "The ledger is saved once each provider has confirmed that no machine runs.")
	}
	fmt.Fprintf(out, "Then the install goes: all NodePools, Budgets, GitSources and CostReports, and %s, with its Secrets and every file on the ledger's volume.\n", v1alpha1.Namespace)
}

// isReplaced reports whether a controller may make another Pod in this one's place.
func isReplaced(pod corev1.Pod) bool {
	return len(pod.OwnerReferences) > 0 && pod.Status.Phase != corev1.PodSucceeded
}

func printVolumes(out io.Writer, volumes []Resource) {
	fmt.Fprintf(out, "Volumes that are kept, and go on being billed: %d\n", len(volumes))
	printResources(out, volumes)
}

func printResources(out io.Writer, resources []Resource) {
	const columnGap = 3
	table := tabwriter.NewWriter(out, 0, 0, columnGap, ' ', 0)
	for _, resource := range resources {
		price := "-"
		if resource.USDPerHour != "" {
			price = "$" + resource.USDPerHour + "/h"
		}
		id := cmp.Or(resource.ID, "(being launched)")
		if resource.Place != "" {
			id += " in " + resource.Place
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\n", inert.Text(resource.Provider), inert.Text(id), inert.Text(price), inert.Text(resource.Owner))
	}
	// A failed write shows in the next one too.
	_ = table.Flush()
}
