package pods

import (
	"fmt"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func podOfTemplate(n int) *corev1.Pod {
	return &corev1.Pod{Spec: corev1.PodSpec{
		NodeSelector: map[string]string{"template": fmt.Sprint(n)},
		Tolerations:  []corev1.Toleration{{Key: fmt.Sprint(n)}},
		Containers: []corev1.Container{{
			Env:       []corev1.EnvVar{{Name: "TEMPLATE", Value: fmt.Sprint(n)}},
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(n), resource.DecimalSI)}},
		}},
	}}
}

func TestCompactedPodsShareWhatIsEqualAndKeepWhatIsNot(t *testing.T) {
	compact := Compact()
	templates := []int{1, 2, 1, 3, 4, 5, 6, 1, 2, 6}
	var pods []*corev1.Pod
	for _, n := range templates {
		pod := podOfTemplate(n)
		pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubectl"}}
		if _, err := compact(pod); err != nil {
			t.Fatal(err)
		}
		pods = append(pods, pod)
	}

	for i, n := range templates {
		if !reflect.DeepEqual(pods[i], podOfTemplate(n)) {
			t.Errorf("Pod %d has become %+v", i, pods[i])
		}
	}
	if &pods[0].Spec.Containers[0].Env[0] != &pods[2].Spec.Containers[0].Env[0] {
		t.Error("two Pods of one template each have an environment of their own")
	}
}
