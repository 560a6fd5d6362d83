package failover

import (
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/reasons"
)

// CrashLoops backs off by a Pod's owner. A replacement Pod has no history of its
// own, so without this each one would buy a machine at once.
type CrashLoops struct {
	backoff Backoff

	mu      sync.Mutex
	byOwner map[types.UID]crashLoop
}

// crashLoop is one owner's crashes in a row, and the end of its wait.
type crashLoop struct {
	crashes int32
	until   time.Time
}

// NewCrashLoops returns a record of no crashes.
func NewCrashLoops(backoff Backoff) *CrashLoops {
	return &CrashLoops{backoff: backoff, byOwner: map[types.UID]crashLoop{}}
}

// RunEnded takes in the end of one of a Pod's runs.
func (c *CrashLoops) RunEnded(pod *corev1.Pod, reason v1alpha1.Reason, length time.Duration, now time.Time) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return
	}
	done := reason == v1alpha1.ReasonCompleted && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case done || length >= c.backoff.Stable:
		c.recovered(owner.UID)
	case !reasons.Of(reason).NoCrash:
		c.crashed(owner.UID, now)
	}
}

// crashed lengthens the owner's wait. The crashes during one wait are one wave, and count once.
func (c *CrashLoops) crashed(owner types.UID, now time.Time) {
	maps.DeleteFunc(c.byOwner, func(_ types.UID, loop crashLoop) bool { return now.Sub(loop.until) > 2*c.backoff.Stable })
	loop := c.byOwner[owner]
	if now.Before(loop.until) {
		return
	}
	loop.crashes++
	loop.until = now.Add(c.backoff.Delay(loop.crashes))
	c.byOwner[owner] = loop
}

// recovered starts the owner's count again, and lets a wait that has begun run out.
func (c *CrashLoops) recovered(owner types.UID) {
	if loop, known := c.byOwner[owner]; known {
		c.byOwner[owner] = crashLoop{until: loop.until}
	}
}

// Until returns when the next new Pod of the Pod's owner may launch.
func (c *CrashLoops) Until(pod *corev1.Pod) time.Time {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return time.Time{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byOwner[owner.UID].until
}
