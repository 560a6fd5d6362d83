package doctor

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/billstatus"
)

func TestALeakInTheBillsWarns(t *testing.T) {
	d := &Doctor{Cluster: fake.NewClientBuilder().Build()}
	leaks := []billstatus.Leak{{Provider: "aws", Resource: "i-1", USD: 18 * catalog.Dollar}}
	if err := billstatus.WriteLeaks(t.Context(), d.Cluster, leaks); err != nil {
		t.Fatal(err)
	}

	d.checkLeaks(t.Context())
	if got := d.findings[0]; !got.Warning || got.Fault != "these were billed with no run: i-1 at aws ($18.00)" {
		t.Errorf("got %+v", got)
	}
}

func TestAVolumeWithAFaultFails(t *testing.T) {
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.StorageClassName}}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{
		Name:        "weights",
		Annotations: map[string]string{v1alpha1.FaultAnnotation: "BadWorkload: the volume is gone"},
	}}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.VolumeDriver}
	d := &Doctor{Cluster: fake.NewClientBuilder().WithObjects(class, volume).Build()}

	d.checkVolumes(t.Context())
	if got := d.findings[0]; got.Warning || got.Fault != "these PersistentVolumes cannot be used: weights (BadWorkload: the volume is gone)" {
		t.Errorf("got %+v", got)
	}
}
