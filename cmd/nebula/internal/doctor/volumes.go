package doctor

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler"
)

// checkVolumes goes by the StorageClass, and by the faults that the manager has noted on the PersistentVolumes.
func (d *Doctor) checkVolumes(ctx context.Context) {
	if err := d.Cluster.Get(ctx, client.ObjectKey{Name: v1alpha1.StorageClassName}, &storagev1.StorageClass{}); err != nil {
		d.record("the volumes", err, "run `nebula install`")
		return
	}
	var volumes corev1.PersistentVolumeList
	if err := d.Cluster.List(ctx, &volumes); err != nil {
		d.record("the volumes", err, fixRights)
		return
	}

	var faulty []string
	for _, volume := range volumes.Items {
		if fault := volume.Annotations[v1alpha1.FaultAnnotation]; fault != "" && pv.IsOurs(&volume) {
			faulty = append(faulty, fmt.Sprintf("%s (%s)", volume.Name, fault))
		}
	}
	d.record("the volumes", faultIfAny("these PersistentVolumes cannot be used", faulty), "kubectl describe pv; docs/volumes.md has each cause")
}

// checkCloudVolumes only warns, as Pods with no volume run all the same.
func (d *Doctor) checkCloudVolumes(ctx context.Context, name string) {
	provider, err := d.Provider(name)
	if err != nil {
		return
	}
	_, hasVolumes := provider.(providers.VolumeStore)
	if !hasVolumes || !d.hasSecret(ctx, name) {
		return
	}
	check := "the volumes of " + name

	list, err := reconciler.Volumes(ctx, d.Cluster, []providers.Provider{provider})
	if err == nil && len(list.Forbidden) > 0 {
		err = errors.New("the credentials may not list volumes, so no Pod gets one there")
	}
	if err != nil {
		d.warn(check, err, "give them the rights that docs/"+name+".md lists")
		return
	}

	var unused []string
	for _, volume := range list.Volumes {
		if volume.Record == nil || volume.Record.Status.Phase == corev1.VolumeReleased {
			unused = append(unused, volume.ID)
		}
	}
	d.warn(check, faultIfAny("these are billed, and belong to no PVC", unused),
		"`nebula instances --providers "+name+"` lists them: import each, or delete it at the provider")
}
