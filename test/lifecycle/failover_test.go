package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// ample is for a timeout that a test waits out, but that must not expire while a busy manager takes a few steps.
const ample = 6 * time.Second

func threeOffers(w *world) {
	w.prices.Data["alpha.csv"] = priceHeader + "H100,OnDemand,4,us-1\nH100,Spot,2,us-1\nH100,OnDemand,5,eu-1\n"
	w.pool.Spec.CapacityTypes = []v1alpha1.CapacityType{v1alpha1.Spot, v1alpha1.OnDemand}
}

func (c *cloud) asked() (offers []string) {
	for _, request := range c.received(launch) {
		offers = append(offers, fmt.Sprint(request.Workload.Region, "/", request.Workload.CapacityType))
	}
	return offers
}

func TestEachRefusalBlocksOnlyWhatItShould(t *testing.T) {
	t.Parallel()
	for kind, tc := range map[providers.RefusalKind]struct {
		// The first Pod is refused once, and the second shows what stays blocked.
		asked []string
		block v1alpha1.BlockScope
	}{
		providers.NoCapacity:    {[]string{"us-1/Spot", "us-1/OnDemand", "us-1/OnDemand"}, v1alpha1.BlockOffer},
		providers.QuotaExceeded: {[]string{"us-1/Spot", "us-1/OnDemand", "us-1/OnDemand"}, v1alpha1.BlockOffer},
		providers.Unauthorized:  {[]string{"us-1/Spot"}, v1alpha1.BlockAccount},
		providers.BadWorkload:   {[]string{"us-1/Spot", "us-1/OnDemand", "us-1/Spot"}, ""},
		providers.Throttled:     {[]string{"us-1/Spot", "us-1/Spot", "us-1/Spot"}, ""},
	} {
		t.Run(string(kind), func(t *testing.T) {
			w := newWorld(t, threeOffers, failover(time.Minute, time.Hour))
			w.alpha.on(launch, first(1, refuse(kind)))
			pod := w.running("first")
			w.running("second")
			check.Equal(w.T, "what alpha was asked for", w.alpha.asked(), tc.asked)
			w.Until("the pool's status", func() error {
				w.OK(w.Refresh(w.pool))
				var block v1alpha1.BlockScope
				for _, b := range w.pool.Status.Blocked {
					block += b.Scope
				}
				return check.Want(block == tc.block && w.pool.Status.Placed["alpha"]+w.pool.Status.Placed["beta"] == 2, w.pool.Status)
			})
			if kind != providers.Throttled {
				w.Event(pod, "LaunchFailed: alpha/us-1/Spot: "+string(kind)+": not today")
				w.AwaitMetric(w.manager, `nebula_launch_failures_total{provider="alpha",reason="`+string(kind), 1)
				w.AwaitMetric(w.manager, "nebula_launches_total", 3)
			}
			w.AwaitMetric(w.manager, "nebula_pod_ready_seconds_count", 2)
		})
	}
}

func TestAPodTriesEveryCandidateBeforeItRepeatsOne(t *testing.T) {
	w := newWorld(t, threeOffers, failover(time.Minute, ample), func(w *world) { w.pool.Spec.Providers = w.pool.Spec.Providers[:1] })
	// This refusal blocks nothing, so only the Pod's own history moves it on.
	w.alpha.on(launch, first(4, refuse(providers.BadWorkload)))
	pod := w.running("train")
	check.Equal(w.T, "the order", w.alpha.asked(), []string{"us-1/Spot", "us-1/OnDemand", "eu-1/OnDemand", "us-1/Spot", "us-1/OnDemand"})
	w.Event(pod, "every candidate of NodePool")
}

func TestAWaitingPodWakesWhenABlockLifts(t *testing.T) {
	w := newWorld(t, failover(time.Minute, ample))
	w.alpha.on(launch, first(1, refuse(providers.NoCapacity)))
	w.beta.on(launch, refuse(providers.QuotaExceeded))
	pod := w.pod("train")
	w.Event(pod, "alpha/OnDemand: offer blocked (NoCapacity); beta/OnDemand: offer blocked (QuotaExceeded)")
	w.readyOn(pod, w.alpha)
	w.AwaitMetric(w.manager, "nebula_waiting_pods", 0)
}

func TestExplainShowsBlocksAndPrices(t *testing.T) {
	w := newWorld(t, failover(time.Minute, time.Hour))
	w.alpha.on(launch, refuse(providers.NoCapacity))
	w.readyOn(w.pod("train"), w.beta)
	w.Until("explain", func() error {
		text := strings.Join(strings.Fields(w.CLI("explain", w.Namespace+"/train")), " ")
		return check.Want(strings.HasPrefix(text, "Bound on beta/OnDemand at $3 an hour (attempt 2") &&
			strings.HasSuffix(text, "beta any OnDemand 3 choice 1 alpha any OnDemand 4 offer blocked (NoCapacity)"), text)
	})
}

func TestAWaitingPodWakesOnAChange(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		setup, change func(*world)
		why           string
	}{
		"of a price": {
			func(w *world) { w.prices.Data = nil },
			func(w *world) { w.Patch(w.prices, fmt.Sprintf(`{"data":{"beta.csv":%q}}`, priceHeader+"H100,Spot,1,")) },
			"the catalog has no offer for H100:1",
		},
		"of the pool": {
			func(w *world) { w.pool.Spec.Egress = &v1alpha1.Egress{Mode: v1alpha1.EgressBlocked} },
			func(w *world) { w.Patch(w.pool, `{"spec":{"egress":null}}`) },
			"cannot honour the pool's egress.mode Blocked",
		},
		"of the provider's health": {
			func(w *world) { w.alpha.on(list, refuse(providers.Unauthorized)); w.beta.on(list, fail) },
			func(w *world) { w.beta.on(list, nil) },
			"account blocked (ProviderUnavailable)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tc.setup)
			pod := w.pod("train")
			w.Waits(pod, tc.why)
			w.AwaitMetric(w.manager, `nebula_waiting_pods{reason="NoCandidate"}`, 1)
			tc.change(w)
			w.Ready(pod)
		})
	}
}

func TestEgressGoesToTheProviderThatCanEnforceIt(t *testing.T) {
	egress := &v1alpha1.Egress{Mode: v1alpha1.EgressAllowlist, Targets: []string{"10.0.0.0/8"}}
	w := newWorld(t, func(w *world) {
		w.pool.Spec.Egress, w.beta.capabilities.Features = egress, []providers.Feature{providers.EgressAllowlist}
	})
	w.readyOn(w.pod("train"), w.beta)
	check.Equal(w.T, "the workload's egress", w.beta.all()[0].Workload.Egress, egress)
}

func TestAPodDoesNotSlipOutOfItsEgressPolicy(t *testing.T) {
	w := newWorld(t)
	egress := []networkingv1.PolicyType{networkingv1.PolicyTypeEgress}
	everywhere := []networkingv1.NetworkPolicyPeer{{IPBlock: &networkingv1.IPBlock{CIDR: "0.0.0.0/0", Except: []string{"10.0.0.0/8"}}}}
	w.Create(
		&networkingv1.NetworkPolicy{ObjectMeta: w.Meta("deny"), Spec: networkingv1.NetworkPolicySpec{PolicyTypes: egress}},
		&networkingv1.NetworkPolicy{ObjectMeta: w.Meta("allow"), Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{"team": "web"}},
			Egress:      []networkingv1.NetworkPolicyEgressRule{{To: everywhere}},
		}},
	)
	// A new manager is sure to have both policies in its cache.
	w.restart()
	pod := w.pod("train")
	w.Waits(pod, `EgressNotEnforced: NetworkPolicy "deny"`)
	w.running("crawler", team("web"))

	w.Patch(w.pool, `{"spec":{"egress":{"mode":"Open"}}}`)
	w.Ready(pod)
}

func TestAQueuedPodStaysGatedAndCostsNothingUntilItStarts(t *testing.T) {
	w := newWorld(t)
	w.alpha.on(launch, w.alpha.queue)
	pod := w.pod("train")
	w.says(w.Claim(pod), "in the provider's queue")
	w.OK(w.Refresh(pod))
	check.Equal(w.T, "the gates", len(pod.Spec.SchedulingGates), 1)
	w.alpha.edit(0, (*machine).start)
	w.readyOn(pod, w.alpha)
	check.Equal(w.T, "the start", w.Claim(pod).Status.StartedAt.UnixMicro(), w.alpha.all()[0].StartedAt.UnixMicro())
}

func TestALongQueueFailsOverOnlyOnceTheInstanceHasEnded(t *testing.T) {
	w := newWorld(t, failover(ample, time.Hour))
	w.alpha.on(launch, w.alpha.queue)
	w.alpha.on(terminate, first(5, func(call, func() reply) reply { return reply{} }))
	pod := w.pod("train")
	w.readyOn(pod, w.beta)
	w.Event(pod, "LaunchTimeout")
	if gaveUp := w.alpha.all()[0]; gaveUp.State != ended || w.beta.all()[0].CreatedAt.Before(gaveUp.EndedAt) {
		t.Errorf("beta was asked while alpha still had %+v", gaveUp)
	}
}

func TestThrottlingFailsOverAtTheLaunchTimeout(t *testing.T) {
	// The bound on the calls is for two seconds, which is then all the time that the launch on beta has.
	w := newSerialWorld(t, failover(2*time.Second, time.Hour))
	w.alpha.on(launch, refuse(providers.Throttled))
	w.readyOn(w.pod("train"), w.beta)
	if calls := len(w.alpha.received(launch)); calls > 10 {
		t.Errorf("a throttling provider was asked %d times", calls)
	}
}

func TestAnInstanceThatStartsAsWeGiveUpIsThePodsResult(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		changes []func(*machine)
		phase   corev1.PodPhase
	}{
		"and is cut short": {[]func(*machine){(*machine).start}, corev1.PodFailed},
		"and finishes":     {[]func(*machine){(*machine).start, exits(0)}, corev1.PodSucceeded},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, failover(ample, time.Second))
			w.alpha.on(launch, w.alpha.queue)
			w.alpha.on(terminate, first(1, func(_ call, next func() reply) reply { w.alpha.edit(0, tc.changes...); return next() }))
			pod := w.pod("train")
			w.Ended(pod, tc.phase)
			w.Released(pod)
			w.has(w.alpha, ended)
			w.has(w.beta)
		})
	}
}

func TestSecretValuesReachTheProviderAndNothingElse(t *testing.T) {
	const value = "hunter2-\"x\""
	w := newWorld(t)
	w.alpha.on(launch, func(c call, _ func() reply) reply {
		return reply{Refusal: &providers.Refusal{Kind: providers.BadWorkload, Message: fmt.Sprintf("bad env %q in %v", c.Workload.Env, c.Workload.Args)}}
	})
	w.Create(&corev1.Secret{ObjectMeta: w.Meta("keys"), StringData: map[string]string{"KEY": value}},
		&corev1.Secret{ObjectMeta: w.Meta("pull"), Type: corev1.SecretTypeDockerConfigJson, StringData: map[string]string{
			corev1.DockerConfigJsonKey: `{"auths":{"127.0.0.1:0":{"username":"bot","password":"hunter2-pull"}}}`,
		}})
	pod := w.running("train", func(p *corev1.Pod) {
		p.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "pull"}}
		p.Spec.Containers[0].Args = []string{"--key=$(KEY)"}
		p.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "keys"}}}}
	})
	workload := w.beta.all()[0].Workload
	check.Equal(w.T, "the variable", slices.Contains(workload.Env, providers.EnvVar{Name: "KEY", Value: value}), true)
	check.Equal(w.T, "the login", workload.Registry, &providers.RegistryLogin{Username: "bot", Password: "hunter2-pull"})
	w.Event(pod, "--key=[redacted]")
	visible, err := w.Kubectl("get", "nodeclaims,nodepools,events,pods", "-o", "yaml")
	w.OK(err)
	if visible += w.manager.Output(); strings.Contains(visible, "hunter2") {
		t.Errorf("a Secret's value shows in:\n%s", visible)
	}
}
