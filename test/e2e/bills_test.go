package e2e_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/standin/ec2"
	"github.com/nebula-gitops/nebula/test/standin/modal"
	"github.com/nebula-gitops/nebula/test/standin/runpod"
)

func TestTheManagerReadsEachBillOnceItMay(t *testing.T) {
	c := onThreeClouds(t, "--bill-schedule=@every 2s")
	c.runpod.Set(func(s *runpod.Settings) { s.BillingForbidden = true })
	c.modal.Set(func(s *modal.Settings) { s.StarterPlan = true })
	c.ec2.Set(func(s *ec2.Settings) {
		s.OnDemand = map[string]string{"p5.4xlarge us-east-1": "6"}
		s.ActiveTags = []string{"nebula-install", "nebula-claim"}
	})
	c.doctorSays("warn  the bill of runpod: Unauthorized: the key may not read billing")
	c.doctorSays("warn  the bill of modal: Unauthorized: Modal refused the billing report, which needs the Team or the Enterprise plan")
	c.doctorSays("warn  the bill of aws: Unauthorized: NEBULA_AWS_BILL_EXPORT is not set")

	c.Log("that stops no Pod")
	var pods []*corev1.Pod
	for _, provider := range []string{"aws", "modal", "runpod"} {
		pool := c.NewPool(provider)
		pool.Name += "-" + provider
		pool.Spec.CapacityTypes = []v1alpha1.CapacityType{v1alpha1.OnDemand}
		c.Create(pool)
		pods = append(pods, c.pod(provider, "true", func(pod *corev1.Pod) {
			pod.Labels[v1alpha1.NodePoolLabel] = pool.Name
			pod.Spec.Containers[0].Image = "busybox"
		}))
	}
	for _, pod := range pods {
		c.Ended(pod, corev1.PodSucceeded)
		c.Released(pod)
	}

	c.runpod.Set(func(s *runpod.Settings) { s.BillingForbidden = false })
	c.modal.Set(func(s *modal.Settings) { s.StarterPlan = false })
	c.ec2.DeliverExport()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: "nebula-aws"}}
	c.Patch(secret, fmt.Sprintf(`{"stringData":{"NEBULA_AWS_BILL_EXPORT":%q}}`, ec2.Export))

	type bill struct {
		LedgerUSD, ConfirmedUSD catalog.Money
		Rows                    []struct{ Provider, Cause string }
	}
	var got bill
	c.Until("the bills to confirm the whole estimate", func() error {
		got = decode[bill](c.env, c.CLI("bill", "--data-dir", c.DataDir(), "-o=json"))
		return check.Want(len(got.Rows) == 3 && got.ConfirmedUSD == got.LedgerUSD, got)
	})
	check.Equal(c.T, "the largest difference", fmt.Sprint(got.Rows[0]), "{aws rate}")
	c.doctorSays("ok    the bill of aws")
}
