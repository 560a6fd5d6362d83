// Package doctor checks an install from the outside, and changes nothing.
package doctor

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/internal/inert"
	"github.com/nebula-gitops/nebula/providers"
)

// fixRights is the advice for a list that the user may not read.
const fixRights = "run this as an administrator"

// Doctor runs the checks. It needs an administrator's rights, because it reads Secrets and creates a Pod in a dry run.
type Doctor struct {
	Cluster client.Client
	// Core makes the calls that the API server passes on to a Node.
	Core   corev1client.CoreV1Interface
	Forges *forge.Connector
	// Provider returns the named provider, with the credentials of its Secret.
	Provider func(name string) (providers.Provider, error)
	// DataDir is empty if the ledger's file is out of reach.
	DataDir string
	// Spend sums the whole ledger.
	Spend func(context.Context) (Spend, error)
	// Release is zero unless this program is one.
	Release Release
	Clock   clock.PassiveClock

	// nodes has the virtual ones.
	nodes    []corev1.Node
	claims   []v1alpha1.NodeClaim
	findings []Finding
}

// Finding is the result of one check. Fault and Fix are empty if it passed.
type Finding struct {
	Check string `json:"check"`
	OK    bool   `json:"ok"`
	// Warning means that it failed, and that Nebula works all the same.
	Warning bool   `json:"warning,omitempty"`
	Fault   string `json:"fault,omitempty"`
	Fix     string `json:"fix,omitempty"`
}

// Examine runs the checks. It stops early if the cluster or the CRDs have a fault, because the other checks need both.
func (d *Doctor) Examine(ctx context.Context) []Finding {
	fault := d.clusterFault(ctx)
	d.record("the cluster", fault, "check --kubeconfig and --context, and that you are an administrator")
	if fault != nil {
		return d.findings
	}

	fault = d.crdFault(ctx)
	d.record("the CRDs", fault, "run `nebula install`, or use the nebula of the version that is installed")
	if fault != nil {
		return d.findings
	}

	d.readShared(ctx)
	d.record("the webhook", d.webhookFault(ctx),
		"kubectl -n nebula-system logs deploy/nebula-admission; the API server must reach its port 9443")
	d.record("the manager", d.managerFault(ctx),
		"kubectl -n nebula-system get pods,events; its volume needs a default StorageClass; if it was deleted, run `nebula install`")
	d.checkGuard(ctx)
	d.checkCredentials(ctx)

	d.checkNodes(ctx)
	d.checkRelays(ctx)
	d.checkVolumes(ctx)
	d.checkSources(ctx)
	d.checkFleet(ctx)
	d.checkLedger(ctx)
	d.checkBackups(ctx)
	d.checkLeaks(ctx)
	return d.findings
}

// readShared lists what several checks go by. A list that fails is a finding, and stays empty.
func (d *Doctor) readShared(ctx context.Context) {
	var nodes corev1.NodeList
	if err := d.Cluster.List(ctx, &nodes, client.HasLabels{v1alpha1.ProviderLabel}); err != nil {
		d.record("the virtual Nodes", err, fixRights)
	}
	d.nodes = nodes.Items

	var claims v1alpha1.NodeClaimList
	if err := d.Cluster.List(ctx, &claims); err != nil {
		d.record("the NodeClaims", err, fixRights)
	}
	d.claims = claims.Items
}

// secret reads one from Nebula's namespace. With an error it has no keys.
func (d *Doctor) secret(ctx context.Context, name string) (corev1.Secret, error) {
	var secret corev1.Secret
	err := d.Cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: name}, &secret)
	return secret, err
}

// record adds a finding. The check passed if its fault is nil.
func (d *Doctor) record(check string, fault error, fix string) {
	finding := Finding{Check: check, OK: fault == nil}
	if fault != nil {
		finding.Fault = inert.Message(strings.ReplaceAll(fault.Error(), "\n", "; "))
		finding.Fix = fix
	}
	d.findings = append(d.findings, finding)
}

// warn is record for a check that need not pass.
func (d *Doctor) warn(check string, fault error, fix string) {
	d.record(check, fault, fix)
	d.findings[len(d.findings)-1].Warning = fault != nil
}

// faultIfAny returns an error that names the first few of some things, or nil if there are none.
func faultIfAny(what string, names []string) error {
	const shown = 5
	if len(names) == 0 {
		return nil
	}
	if len(names) > shown {
		names = append(names[:shown:shown], fmt.Sprintf("and %d more", len(names)-shown))
	}
	return fmt.Errorf("%s: %s", what, strings.Join(names, ", "))
}

func podOf(claim *v1alpha1.NodeClaim) string {
	return claim.Spec.PodRef.Namespace + "/" + claim.Spec.PodRef.Name
}
