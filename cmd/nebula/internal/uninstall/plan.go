package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
)

// Plan is what an uninstall would do.
type Plan struct {
	// Confirmed means that only the removal is left.
	Confirmed bool
	// Obstacles would keep it from finishing, so no run is ended for it.
	Obstacles []error

	holdings Holdings
	// unwanted has the volumes that are deleted first. They are not in holdings.
	unwanted []Resource
	pods     []corev1.Pod
}

// Plan changes nothing.
func (u *Uninstaller) Plan(ctx context.Context) (Plan, error) {
	state, err := u.readState(ctx)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Confirmed: state.confirmed(), holdings: Holdings{Volumes: recordedVolumes(state.volumes)}}
	plan.pods, err = u.pods(ctx)
	if err != nil {
		return Plan{}, err
	}
	if err := u.checkFlux(ctx, state); err != nil {
		plan.Obstacles = append(plan.Obstacles, err)
	}
	if plan.Confirmed {
		return plan, nil
	}

	if state.managerRuns || !u.NeedsManager {
		listed, faults := u.ask(ctx, state)
		plan.holdings = listed
		plan.Obstacles = append(plan.Obstacles, faults...)
	}
	plan.holdings.Machines = withClaims(plan.holdings.Machines, state.claims)
	if err := u.checkManager(state, plan.holdings.Machines); err != nil {
		plan.Obstacles = append(plan.Obstacles, err)
	}
	if !state.managerRuns {
		return plan, nil
	}
	found, err := u.findUnwanted(ctx, state)
	plan.holdings.Volumes, plan.unwanted = found.split(plan.holdings.Volumes)
	return plan, err
}

// checkManager returns an error unless there is a manager for all that needs one.
func (u *Uninstaller) checkManager(state state, machines []Resource) error {
	if state.showsNoManager() && len(state.claims) == 0 {
		return fmt.Errorf("no manager has started, and the PVC %[1]s may hold a ledger from elsewhere: get the manager to start, "+
			"or give that volume up with `kubectl -n %[2]s delete pvc %[1]s --wait=false`", ledgerPVC, v1alpha1.Namespace)
	}
	if !state.managerRuns && (u.NeedsManager || len(machines) > 0 || len(state.claims) > 0) {
		return errors.New("no manager is running, and only it ends machines and books them: " +
			"start it, or put it back with `nebula install` and its Secrets; `nebula doctor` says what is missing")
	}
	for _, machine := range machines {
		if state.deployment != nil && !slices.Contains(state.enabled, machine.Provider) {
			return fmt.Errorf("%s has machines, and the manager cannot end them: add it to `nebula install --providers`", machine.Provider)
		}
	}
	return nil
}

// ask returns what the providers have, and an error for each one that has not answered.
func (u *Uninstaller) ask(ctx context.Context, state state) (Holdings, []error) {
	var all Holdings
	var faults []error
	for _, provider := range state.providers(u.Skipped) {
		holdings, err := u.List(ctx, provider)
		if err != nil {
			faults = append(faults, fmt.Errorf("%[1]s cannot be asked: %[2]w; if you know that no machine runs there, add --skip-providers %[1]s", provider, err))
		}
		all.Machines = append(all.Machines, holdings.Machines...)
		all.Volumes = append(all.Volumes, holdings.Volumes...)
	}
	all.Volumes = withMissing(all.Volumes, recordedVolumes(state.volumes))
	return all, faults
}

// withClaims adds the machines that no list has shown, such as those that are being launched.
func withClaims(listed []Resource, claims []v1alpha1.NodeClaim) []Resource {
	var claimed []Resource
	for _, claim := range claims {
		if claim.Status.Phase == v1alpha1.Terminated {
			continue
		}
		claimed = append(claimed, Resource{
			Provider:   claim.Spec.Provider,
			ID:         claim.Status.InstanceID,
			Owner:      claim.Spec.PodRef.Namespace + "/" + claim.Spec.PodRef.Name,
			USDPerHour: claim.Price(),
		})
	}
	return withMissing(listed, claimed)
}

// withMissing adds those of the recorded resources that are not listed.
func withMissing(listed, recorded []Resource) []Resource {
	known := map[[2]string]bool{}
	for _, resource := range listed {
		known[[2]string{resource.Provider, resource.ID}] = true
	}
	missing := slices.DeleteFunc(recorded, func(resource Resource) bool { return known[[2]string{resource.Provider, resource.ID}] })
	return append(listed, missing...)
}

// recordedVolumes describes the volumes by their PersistentVolumes alone.
func recordedVolumes(records []corev1.PersistentVolume) []Resource {
	var volumes []Resource
	for _, record := range records {
		ref := pv.Ref("", &record)
		if ref.ID != "" {
			volumes = append(volumes, Resource{
				Provider: pv.Provider(&record),
				ID:       ref.ID,
				Place:    cmp.Or(ref.Zone, ref.Region),
				Owner:    "PersistentVolume " + record.Name,
			})
		}
	}
	return volumes
}

// checkFlux returns an error if Flux would put the install back.
func (u *Uninstaller) checkFlux(ctx context.Context, state state) error {
	const group = "kustomize.toolkit.fluxcd.io"
	if state.deployment == nil || state.deployment.Labels[group+"/name"] == "" {
		return nil
	}
	key := client.ObjectKey{Namespace: state.deployment.Labels[group+"/namespace"], Name: state.deployment.Labels[group+"/name"]}

	var owner unstructured.Unstructured
	owner.SetGroupVersionKind(schema.GroupVersionKind{Group: group, Version: "v1", Kind: "Kustomization"})
	err := u.Cluster.Get(ctx, key, &owner)
	if apimeta.IsNoMatchError(err) {
		return nil
	}
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	if suspended, _, _ := unstructured.NestedBool(owner.Object, "spec", "suspend"); suspended {
		return nil
	}
	return fmt.Errorf("Flux would install Nebula again: first remove its Kustomization %s from Git, or suspend it", key)
}
