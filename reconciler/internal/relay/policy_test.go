package relay

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"
)

func parse[Object any](t *testing.T, text string) Object {
	t.Helper()
	var object Object
	if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

const server = `
metadata: {namespace: ml, labels: {app: llm, tier: gpu}}
spec:
  initContainers:
  - {name: setup, ports: [{name: setup, containerPort: 7000}]}
  - {name: exporter, restartPolicy: Always, ports: [{name: metrics, containerPort: 9400}]}
  containers:
  - {name: main, ports: [{name: http, containerPort: 8000}, {name: quic, containerPort: 8443, protocol: UDP}]}`

func TestAMirrorAdmitsWhomThePoliciesAdmit(t *testing.T) {
	const (
		open   = `[{}]`
		closed = `null`
		inML   = `namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ml}}`
	)
	for name, tc := range map[string]struct {
		// specs are those of the namespace's policies.
		specs []string
		want  string
	}{
		"no policy":                    {nil, open},
		"a policy for other Pods":      {[]string{`{podSelector: {matchLabels: {app: web}}}`}, open},
		"a policy for egress alone":    {[]string{`{podSelector: {}, policyTypes: [Egress], ingress: [{from: [{podSelector: {}}]}]}`}, open},
		"an expression that excludes":  {[]string{`{podSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [gpu]}]}}`}, open},
		"a default deny":               {[]string{`{podSelector: {}, policyTypes: [Ingress]}`}, closed},
		"a default deny of both ways":  {[]string{`{podSelector: {}, policyTypes: [Ingress, Egress], egress: [{}]}`}, closed},
		"no types, which mean ingress": {[]string{`{podSelector: {matchExpressions: [{key: tier, operator: Exists}]}}`}, closed},
		"a rule that admits all":       {[]string{`{podSelector: {}, ingress: [{}]}`}, open},
		"empty lists, which admit all": {[]string{`{podSelector: {}, ingress: [{from: [], ports: []}]}`}, open},

		"Pods of the same namespace": {
			[]string{`{ingress: [{from: [{podSelector: {matchLabels: {role: chat}}}]}]}`},
			`[{from: [{podSelector: {matchLabels: {role: chat}}, ` + inML + `}]}]`},
		"the whole of the same namespace": {
			[]string{`{ingress: [{from: [{podSelector: {}}]}]}`},
			`[{from: [{podSelector: {}, ` + inML + `}]}]`},
		"every namespace": {
			[]string{`{ingress: [{from: [{namespaceSelector: {}}]}]}`},
			`[{from: [{namespaceSelector: {}}]}]`},
		"some Pods of every namespace": {
			[]string{`{ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {a: b}}}]}]}`},
			`[{from: [{namespaceSelector: {}, podSelector: {matchLabels: {a: b}}}]}]`},
		"namespaces or Pods": {
			[]string{`{ingress: [{from: [{namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}}, {podSelector: {matchLabels: {a: b}}}]}]}`},
			`[{from: [{namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}}, {podSelector: {matchLabels: {a: b}}, ` + inML + `}]}]`},
		"addresses": {
			[]string{`{ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}, {ipBlock: {cidr: "fd00::/8"}}]}]}`},
			`[{from: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}, {ipBlock: {cidr: "fd00::/8"}}]}]`},

		"a number, a range and all of TCP": {
			[]string{`{ingress: [{ports: [{port: 80}, {port: 8000, endPort: 8100, protocol: TCP}, {protocol: TCP}]}]}`},
			`[{ports: [{port: 80}, {port: 8000, endPort: 8100, protocol: TCP}, {protocol: TCP}]}]`},
		"the names of a container and a sidecar": {
			[]string{`{ingress: [{ports: [{port: http}, {port: metrics, protocol: TCP}, {port: absent}]}]}`},
			`[{ports: [{port: 8000, protocol: TCP}, {port: 9400, protocol: TCP}]}]`},
		"only names that the Pod lacks":  {[]string{`{ingress: [{ports: [{port: absent}, {port: setup}]}]}`}, closed},
		"the name of a UDP port, as TCP": {[]string{`{ingress: [{ports: [{port: quic, protocol: TCP}]}]}`}, closed},
		"only other protocols":           {[]string{`{ingress: [{ports: [{port: http, protocol: UDP}, {port: 8000, protocol: SCTP}]}]}`}, closed},

		"policies add up": {
			[]string{
				`{podSelector: {}, policyTypes: [Ingress]}`,
				`{podSelector: {matchLabels: {app: llm}}, ingress: [{ports: [{port: http}], from: [{podSelector: {}}]}]}`,
				`{podSelector: {matchLabels: {app: web}}, ingress: [{}]}`,
				`{podSelector: {matchLabels: {tier: gpu}}, ingress: [{ports: [{port: metrics}], from: [{namespaceSelector: {}}]}]}`,
			},
			`[{ports: [{port: 8000, protocol: TCP}], from: [{podSelector: {}, ` + inML + `}]}, {ports: [{port: 9400, protocol: TCP}], from: [{namespaceSelector: {}}]}]`},
	} {
		t.Run(name, func(t *testing.T) {
			pod := parse[*corev1.Pod](t, server)
			// A cache lists in any order, and a policy of another namespace has no say.
			policies := []networkingv1.NetworkPolicy{parse[networkingv1.NetworkPolicy](t, `{metadata: {namespace: web}, spec: {ingress: [{ports: [{port: 1}]}]}}`)}
			for i, spec := range slices.Backward(tc.specs) {
				policies = append(policies, parse[networkingv1.NetworkPolicy](t, fmt.Sprintf(`{metadata: {namespace: ml, name: p%d}, spec: %s}`, i, spec)))
			}
			before := (&networkingv1.NetworkPolicyList{Items: policies}).DeepCopy().Items

			if diff := cmp.Diff(parse[[]networkingv1.NetworkPolicyIngressRule](t, tc.want), mirror(pod, policies)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(before, policies); diff != "" {
				t.Errorf("the cache's policies were changed:\n%s", diff)
			}
		})
	}
}
