package placement

import (
	"testing"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/ranking"
)

func TestAnAdoptedMachineIsBookedAsWhatItsProviderCallsIt(t *testing.T) {
	request := ranking.Request{Shape: catalog.Shape{Accelerator: catalog.Accelerator{Type: "H100", Count: 1}}, GPUTypes: []string{"H100", "L4"}}
	for id, want := range map[string]string{"g6.12xlarge": "L4 g6.12xlarge", "p5.48xlarge": "H100 p5.48xlarge", "": "H100 p5.4xlarge"} {
		claim := v1alpha1.NodeClaimSpec{Provider: "aws", Region: "us-east-1", AcceleratorID: id}
		shape := likeliestShape(catalog.New(), claim, request)
		offer := likeliestOffer(catalog.New(), v1alpha1.NodePoolSpec{}, claim, shape)
		if got := shape.Accelerator.Type + " " + offer.AcceleratorID; got != want {
			t.Errorf("%q: got %s, want %s", id, got, want)
		}
	}
}

func TestARestartChoosesAmongThePodsTypesAgain(t *testing.T) {
	last := &v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{Accelerator: "L4:2", AcceleratorTypes: []string{"H100", "L4"}, DiskBytes: 7}}
	_, request, err := requestOf(restartingPod("Always", 0), last)

	shapes := request.Shapes()
	if err != nil || len(shapes) != 2 || shapes[0] != (catalog.Shape{Accelerator: catalog.Accelerator{Type: "H100", Count: 2}, DiskBytes: 7}) {
		t.Errorf("got %+v, %v", shapes, err)
	}
}
