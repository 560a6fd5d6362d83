package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

func anHourOfGrace(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3600)) }

// awaitGrace waits for a termination whose grace period is within bounds.
func (w *world) awaitGrace(least, most time.Duration) {
	w.Helper()
	w.Until("a termination", func() error {
		var grace time.Duration
		for _, c := range w.alpha.received(terminate) {
			grace = c.Grace
		}
		return check.Want(grace >= least && grace <= most, grace)
	})
}

func TestASpentBudgetCutsTheGracePeriodOfAnInstanceThatIsEndingAlready(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*world, *corev1.Pod){
		"a deleted Pod":   func(w *world, pod *corev1.Pod) { w.Delete(pod) },
		"a deleted claim": func(w *world, pod *corev1.Pod) { w.Delete(w.Claim(pod)) },
		"a deadline":      func(w *world, pod *corev1.Pod) { w.Patch(pod, `{"spec":{"activeDeadlineSeconds":1}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, budget(100_000, v1alpha1.Terminate))
			pod := w.running("train", anHourOfGrace)
			w.alpha.on(terminate, ignore)
			end(w, pod)
			w.awaitGrace(time.Hour, time.Hour)
			w.Patch(w.pool, `{"spec":{"budget":{"usd":"0.02"}}}`)
			w.awaitGrace(5*time.Minute, 5*time.Minute)
		})
	}
}

func TestADeletedPodsGracePeriodEndsWithinFiveMinutesOfItsLifetime(t *testing.T) {
	w := newWorld(t, limits(v1alpha1.Limits{MaxLifetime: &metav1.Duration{Duration: 10 * time.Minute}}))
	pod := w.running("train", anHourOfGrace)
	w.alpha.on(terminate, ignore)
	w.Delete(pod)
	w.awaitGrace(13*time.Minute, 15*time.Minute)
	w.Patch(pod, `{"metadata":{"annotations":{"nebula.inftyai.com/max-lifetime":"1s"}}}`)
	w.awaitGrace(5*time.Minute, 5*time.Minute)
}

func TestAPodThatAsksForALongGracePeriodGetsItFromTheAgent(t *testing.T) {
	w := newWorld(t, agents())
	pod := w.pod("train", anHourOfGrace, func(pod *corev1.Pod) { pod.Spec.Containers[0].Command = []string{"sh", "-c", w.savesOnSIGTERM()} })
	w.awaitRuns("started")
	w.Delete(pod)
	w.awaitRuns("started", "saved")
}

func TestAPodIsStoppedInTimeBeforeItsProviderWouldKillIt(t *testing.T) {
	// The default grace period and the time for a flush leave it 20 seconds.
	w := newWorld(t, agents(), func(w *world) { w.alpha.capabilities.LongestRun = 170 * time.Second })
	pod := w.agentPod("train", w.savesOnSIGTERM())
	w.Ended(pod, corev1.PodFailed)
	check.Equal(w.T, "the reason", pod.Status.Reason, "ProviderTimeout")
	w.awaitRuns("train", "started", "saved")
}

func (w *world) savesOnSIGTERM() string {
	return fmt.Sprintf(`trap 'echo saved >>%[1]s; exit' TERM; echo started >>%[1]s; while true; do sleep 0.1; done`, w.journal)
}
