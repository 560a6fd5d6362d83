package accrual_test

import (
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

func TestOnlyAVolumeThatOutlivesItsPodPinsARun(t *testing.T) {
	lasting := v1alpha1.ClaimVolume{Name: "data"}
	ephemeral := v1alpha1.ClaimVolume{Name: "scratch", Ephemeral: true}
	launched := v1alpha1.NodeClaimStatus{Region: "us-east-1", Zone: "us-east-1a"}
	for name, row := range map[string]struct {
		claim v1alpha1.NodeClaim
		want  accrual.Pin
	}{
		"no volume": {},
		"an ephemeral one": {
			claim: v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{Volumes: []v1alpha1.ClaimVolume{ephemeral}}, Status: launched},
		},
		"one of each": {
			claim: v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{Volumes: []v1alpha1.ClaimVolume{ephemeral, lasting}}, Status: launched},
			want:  accrual.Pin{Pinned: true, Region: "us-east-1", Zone: "us-east-1a"},
		},
		"an adopted run": {
			claim: v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{Volumes: []v1alpha1.ClaimVolume{lasting}, AdoptedFrom: "lost", Region: "us-east-1"}},
			want:  accrual.Pin{Pinned: true, Region: "us-east-1"},
		},
	} {
		if run, err := accrual.RunOf(&row.claim, time.Time{}); err != nil || run.Pin != row.want {
			t.Errorf("%s: the pin is %+v, with the error %v", name, run.Pin, err)
		}
	}
}
