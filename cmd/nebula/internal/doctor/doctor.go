// Package doctor checks an install from the outside, and changes nothing.
package doctor

import (
	"context"
	"strings"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/providers"
)

// Doctor needs an administrator's rights, as it reads Secrets and tries a Pod.
type Doctor struct {
	Cluster  client.Client
	Forges   *forge.Connector
	Provider func(name string) (providers.Provider, error)
	// DataDir is empty if the ledger's file is out of reach.
	DataDir string
	Clock   clock.PassiveClock

	findings []Finding
}

// Finding is the result of one check.
type Finding struct {
	Check string `json:"check"`
	OK    bool   `json:"ok"`
	Fault string `json:"fault,omitempty"`
	Fix   string `json:"fix,omitempty"`
}

// note reports whether the check passed.
func (d *Doctor) note(check string, fault error, fix string) bool {
	f := Finding{Check: check, OK: fault == nil}
	if fault != nil {
		f.Fault, f.Fix = strings.ReplaceAll(fault.Error(), "\n", "; "), fix
	}
	d.findings = append(d.findings, f)
	return f.OK
}

// Examine runs every check that the ones before it allow.
func (d *Doctor) Examine(ctx context.Context) []Finding {
	if d.note("the cluster", d.reachable(ctx), "check --kubeconfig and --context, and that you are an administrator") &&
		d.note("the CRDs", d.crds(ctx), "run `nebula install`, or use the nebula of the version that is installed") {
		d.note("the webhook", d.webhook(ctx), "kubectl -n nebula-system logs deploy/nebula-admission; the API server must reach its port 9443")
		d.note("the manager", d.manager(ctx), "kubectl -n nebula-system get pods,events; its volume needs a default StorageClass")
		d.providers(ctx)
		d.sources(ctx)
		d.objects(ctx)
		d.ledger(ctx)
	}
	return d.findings
}
