package relay

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

func TestAnyPodsNameMakesAValidRelay(t *testing.T) {
	for _, name := range []string{"a", strings.Repeat("a", 253), strings.Repeat("a", 39) + ".b", strings.Repeat("a", 62) + "-b"} {
		for _, workload := range []string{"Deployment/" + name, "Custom/a:b", ""} {
			claim := &v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{PodRef: v1alpha1.PodRef{Namespace: "ml", Name: name, UID: "uid"}, Workload: workload}}
			claim.Name = "uid-1"
			claim.UID = uuid.NewUUID()
			relay := Template{}.newRelay(relayName(claim, 1000), claim)
			if faults := validation.ValidateObjectMeta(&relay.ObjectMeta, true, validation.NameIsDNSSubdomain, field.NewPath("metadata")); len(faults) > 0 {
				t.Error(faults)
			}
			if got := podOf(relay); got != claim.Spec.PodRef {
				t.Errorf("the relay is for %v", got)
			}
		}
	}
}

func TestRelaysRunAsTheManagerDoes(t *testing.T) {
	cluster := fake.NewClientBuilder().WithObjects(
		parse[*corev1.ServiceAccount](t, `{metadata: {namespace: nebula-system, name: nebula-manager}, imagePullSecrets: [{name: of-account}]}`),
		parse[*corev1.Pod](t, `{metadata: {namespace: nebula-system, name: own}, spec: {
  imagePullSecrets: [{name: of-pod}], tolerations: [{key: system, operator: Exists}],
  containers: [{name: proxy, image: mesh}, {name: manager, image: "mirror/nebula:1", imagePullPolicy: Never}]}}`),
	).Build()
	ofPod := func(image string) Template {
		return Template{image, corev1.PullNever, []corev1.LocalObjectReference{{Name: "of-pod"}}, []corev1.Toleration{{Key: "system", Operator: "Exists"}}}
	}
	for name, tc := range map[string]struct {
		image string
		pod   string
		want  Template
	}{
		"in the cluster":               {"", "own", ofPod("mirror/nebula:1")},
		"in the cluster, with --image": {"other:2", "own", ofPod("other:2")},
		"standalone":                   {"", "", Template{}},
		"standalone, with --image":     {"other:2", "", Template{Image: "other:2", PullSecrets: []corev1.LocalObjectReference{{Name: "of-account"}}}},
	} {
		got, err := ReadTemplate(t.Context(), cluster, tc.image, tc.pod)
		if diff := cmp.Diff(tc.want, got); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}
