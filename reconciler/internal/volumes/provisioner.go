package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
)

// Provisioner writes and binds PersistentVolumes for placement. Each provider's Controller then makes the calls.
type Provisioner struct {
	// Client reads from the cache, and Live from the API server.
	Client client.Client
	Live   client.Reader
	Memory *Memory
	Quota  *quota.Tracker
	// Providers has those that are enabled and have volumes, by name.
	Providers map[string]Provider
	// CostLabels are those that each volume is attributed to.
	CostLabels []string

	// swept has each provider whose first sweep is over.
	swept sync.Map
}

// Provider is the manager's link to one provider's volumes.
type Provider struct {
	Cloud  cloud.Volumes
	Poller *cloud.Poller
}

// Candidates leaves out what this process has reserved. Such a volume is for one attempt, and is dropped if that fails.
func (p *Provisioner) Candidates(ctx context.Context, pvc *corev1.PersistentVolumeClaim) ([]corev1.PersistentVolume, error) {
	var found []corev1.PersistentVolume
	for _, owner := range []client.ObjectKey{client.ObjectKeyFromObject(pvc), {}} {
		var list corev1.PersistentVolumeList
		if err := p.Client.List(ctx, &list, client.MatchingFields{ownerField: owner.String()}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		found = append(found, list.Items...)
	}
	return slices.DeleteFunc(found, func(volume corev1.PersistentVolume) bool { return p.Memory.of(volume.Name).own }), nil
}

// Plan lists a Pod's volumes for its claim, with a new name for each that is yet to be made.
func Plan(volumes []Volume) []v1alpha1.ClaimVolume {
	var all []v1alpha1.ClaimVolume
	for _, volume := range volumes {
		listed := volume.ForClaim()
		// The handle begins with the PVC's UID, by which a volume is found if the cluster loses its PersistentVolume.
		listed.PersistentVolume = cmp.Or(listed.PersistentVolume, namePrefix+string(volume.PVC.UID)+"-"+rand.String(5))
		all = append(all, listed)
	}
	return all
}

// namePrefix comes before the handle in the name of a PersistentVolume that Nebula has made.
const namePrefix = "pvc-"

// Reserve writes a PersistentVolume for each of a claim's volumes that has none. The claim must hold them already, or they would be dropped at once.
func (p *Provisioner) Reserve(ctx context.Context, claim *v1alpha1.NodeClaim, volumes []Volume) error {
	for i, volume := range volumes {
		if volume.PV != nil {
			continue
		}
		reserved, err := p.newPV(claim.Spec.Volumes[i].PersistentVolume, volume, &claim.Spec)
		if err != nil {
			return err
		}
		p.Memory.edit(reserved.Name, func(known *knowledge) { *known = knowledge{own: true, madeHere: true, absent: true} })
		if err := p.Client.Create(ctx, reserved); err != nil {
			p.Memory.forget(reserved.Name)
			return fmt.Errorf("reserve a volume for PersistentVolumeClaim %q: %w", volume.PVC.Name, err)
		}
	}
	return nil
}

func (p *Provisioner) newPV(name string, volume Volume, claim *v1alpha1.NodeClaimSpec) (*corev1.PersistentVolume, error) {
	sizeGB, err := catalog.VolumeGB(claim.Provider, bytesOf(volume.PVC))
	if err != nil {
		return nil, err
	}
	onProvidersNode := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: v1alpha1.ProviderLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{claim.Provider}},
	}}
	source := &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.VolumeDriver, VolumeHandle: strings.TrimPrefix(name, namePrefix)}
	reserved := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: []string{v1alpha1.VolumeFinalizer}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: source},
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *catalog.VolumeSize(claim.Provider, sizeGB)},
			AccessModes:                   slices.Clone(volume.PVC.Spec.AccessModes),
			PersistentVolumeReclaimPolicy: ptr.Deref(volume.Class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete),
			NodeAffinity:                  &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{onProvidersNode}}},
			// No PVC has this class, so none can match the volume before it is bound.
			StorageClassName: name,
		},
	}
	kube.Annotate(&reserved.ObjectMeta, storagehelpers.AnnDynamicallyProvisioned, v1alpha1.VolumeProvisioner)
	kube.Annotate(&reserved.ObjectMeta, v1alpha1.ProviderAnnotation, claim.Provider)
	kube.Annotate(&reserved.ObjectMeta, v1alpha1.RegionAnnotation, claim.Region)
	kube.Annotate(&reserved.ObjectMeta, v1alpha1.AccountAnnotation, claim.Account)
	kube.Annotate(&reserved.ObjectMeta, v1alpha1.ReservedForAnnotation, refOf(volume.PVC).String())
	// The claim may be gone by the time that the volume is found, and only it knows who pays.
	pv.SetBooking(reserved, ownedBy(pv.Booking{}, volume.PVC, claim, p.CostLabels))
	return reserved, nil
}

// Bind binds each of a claim's volumes that is only reserved, and reports whether Kubernetes has finished with all. A binding cannot be undone.
func (p *Provisioner) Bind(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod) (bool, error) {
	var reader client.Reader = p.Client
	if slices.ContainsFunc(claim.Spec.Volumes, func(listed v1alpha1.ClaimVolume) bool { return listed.New }) {
		// A restore of etcd may have undone a binding that the cache still shows, and the gate cannot be put back.
		reader = p.Live
	}
	volumes, err := OfClaim(ctx, reader, claim, pod)
	if _, superseded := errors.AsType[Superseded](err); superseded {
		// The claim's own controller ends it.
		return false, nil
	}
	if err != nil {
		return false, err
	}
	allBound := true
	for _, volume := range volumes {
		allBound = allBound && volume.bound()
		if !isReserved(volume.PV) {
			continue
		}
		p.Memory.edit(volume.PV.Name, func(known *knowledge) { known.own = false })
		if err := p.Give(ctx, volume.PV, volume.PVC); err != nil {
			return false, err
		}
	}
	return allBound, nil
}

// Give binds a PersistentVolume to a PVC. A later event tells of the outcome.
func (p *Provisioner) Give(ctx context.Context, volume *corev1.PersistentVolume, pvc *corev1.PersistentVolumeClaim) error {
	return kube.IgnoreStale(patch(ctx, p.Client, volume, func(volume *corev1.PersistentVolume) {
		bindTo(volume, refOf(pvc), storagehelpers.GetPersistentVolumeClaimClass(pvc))
	}))
}
