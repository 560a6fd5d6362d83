package lifecycle

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestADeletedPodWithAnAddressServesOnForAMoment(t *testing.T) {
	deletedAt := time.Date(2026, 12, 21, 9, 0, 0, 0, time.UTC)
	deleted := func(ip string, graceSeconds int64) *corev1.Pod {
		pod := &corev1.Pod{Status: corev1.PodStatus{PodIP: ip}}
		pod.DeletionTimestamp = new(metav1.NewTime(deletedAt.Add(time.Duration(graceSeconds) * time.Second)))
		pod.DeletionGracePeriodSeconds = &graceSeconds
		return pod
	}
	for name, tc := range map[string]struct {
		pod   *corev1.Pod
		after time.Duration
		want  time.Duration
	}{
		"just deleted":         {deleted("10.0.0.1", 30), time.Second, 4 * time.Second},
		"deleted long ago":     {deleted("10.0.0.1", 600), time.Minute, 0},
		"deleted in a hurry":   {deleted("10.0.0.1", 1), 0, time.Second},
		"with no address":      {deleted("", 30), 0, 0},
		"stopped, not deleted": {&corev1.Pod{Status: corev1.PodStatus{PodIP: "10.0.0.1"}}, 0, 0},
		"gone":                 {nil, 0, 0},
	} {
		if got := DrainLeft(tc.pod, deletedAt.Add(tc.after)); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}
