package lifecycle_test

import (
	"fmt"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/test/internal/check"
)

// interruptRemoval has the API server set the Pod's grace period to zero, and then refuse to remove the Pod.
// A client that is killed between those two steps leaves the same. It returns the call that ends the fault.
func (w *world) interruptRemoval(pod *corev1.Pod) func() {
	otherPod := fmt.Sprintf("oldObject.metadata.uid != %q", pod.UID)
	firstStep := "oldObject.metadata.?deletionGracePeriodSeconds.orValue(1) > 0"
	rule := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Delete},
		Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
	}
	policy := &admissionv1.ValidatingAdmissionPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: w.Namespace},
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{
				ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: rule}},
			},
			Validations: []admissionv1.Validation{{Expression: otherPod + " || (!request.dryRun && " + firstStep + ")"}},
		},
	}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: metav1.ObjectMeta{Name: w.Namespace},
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName:        policy.Name,
			ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	}
	w.Create(policy, binding)
	w.Until("the policy to refuse a dry run", func() error {
		err := w.Client.Delete(w.Ctx(), pod, client.DryRunAll)
		return check.Want(apierrors.IsInvalid(err), err)
	})

	return func() {
		w.Delete(binding)
		w.Delete(policy)
	}
}

func TestAPodWhoseRemovalWasInterruptedIsRemoved(t *testing.T) {
	w := newWorld(t)
	pod := w.running("train")
	endFault := w.interruptRemoval(pod)
	w.Delete(pod)
	w.Await(pod, "to lose its grace period", func() bool { return ptr.Equal(pod.DeletionGracePeriodSeconds, new(int64(0))) })
	w.restart()
	endFault()
	w.Gone(pod)
}
