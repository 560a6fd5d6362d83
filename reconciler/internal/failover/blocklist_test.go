package failover_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/failover"
)

func TestARefusalOfAPodWithItsOwnDiskBlocksNothing(t *testing.T) {
	pool := &v1alpha1.NodePool{Spec: v1alpha1.NodePoolSpec{Providers: []v1alpha1.PoolProvider{{Name: "runpod"}}}}
	pool.Spec.Failover.BlocklistTTL = &metav1.Duration{Duration: time.Minute}
	now := time.Now()

	for diskBytes, want := range map[int64]int{0: 1, 60 << 40: 0} {
		blocklist := failover.NewBlocklist()
		blocklist.Refused(v1alpha1.NodeClaimSpec{Provider: "runpod", Accelerator: "H100:1", DiskBytes: diskBytes}, v1alpha1.ReasonNoCapacity, now)
		if blocks, _ := blocklist.For(pool, now); len(blocks) != want {
			t.Errorf("with a disk of %d bytes: %+v", diskBytes, blocks)
		}
	}
}
