package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/test/internal/check"
)

// The two differ on purpose only for blanks and for numbers that need quotes, which the tests of sources cover.
func TestValidateAgreesWithTheAPIServer(t *testing.T) {
	t.Parallel()
	e, accepted := bare(t), 0
	const pool, report = "kind: NodePool, metadata: {name: x}, spec: {providers: [{name: a}], ", "kind: CostReport, metadata: {name: x}, spec: {sourceRef: {name: a}, "
	bodies := []string{
		"kind: NodePool, metadata: {name: x}", "kind: NodePool, metadata: {name: x}, spec: {providers: [{name: a}, {name: a}]}",
		"kind: NodePool, metadata: {name: x}, spec: {providers: [{name: a, weight: 1.5}]}", "kind: NodePool, metadata: {name: x}, spec: {providers: [{name: a, regions: [no]}]}",
		"kind: NodePool, metadata: {name: x}, spec: {providers: [null]}", "kind: NodePool, metadata: {name: x}, spec: {providers: [{name: a, weight: 2}], strategy: Weighted}",
	}
	for _, metadata := range []string{
		"name: X", "name: 1", "name: " + strings.Repeat("x", 64), "name: x, namespace: y", "name: x, namespace: ml", "name: x, label: {}", "name: x, labels: {a: b c}", "name: x, labels: {a: 1}", "name: x, annotations: {a/b: c}",
	} {
		bodies = append(bodies, "kind: NodePool, spec: {providers: [{name: a}]}, metadata: {"+metadata+"}")
	}
	for _, spec := range []string{
		"", "strategy: Weighted", "strategy: ordered", "Strategy: Ordered", "capacityTypes: []", "capacityTypes: Spot", "capacityTypes: [Spot, Spot]",
		"failover: {launchTimeout: 90s}", "failover: {launchTimeout: 1d}", "failover: {launchTimeout: 30}", "failover: {launchTimeout: 25h}",
		"egress: {}", "egress: {mode: Allowlist}", "egress: {targets: [a]}",
		"egress: {mode: Allowlist, targets: [10.0.0.0/8, '::1', '*.a.example']}", "egress: {mode: Allowlist, targets: [10.0.0.0/33]}", "egress: {mode: Allowlist, targets: ['https://a.example']}",
		"budget: {usd: 5}", "budget: {usd: '2.5'}", "budget: {usd: -1}", "budget: {usd: 3000000000}", "budget: {usd: $5}", "limits: {usdPerHour: 1e3}", "limits: {maxLifetime: 2d}",
		"namespaceSelector: {matchLabels: {a: yes}}", "namespaceSelector: {a: b}",
	} {
		bodies = append(bodies, pool+spec+"}")
	}
	for _, spec := range []string{"", "period: Daily", "path: ../x", "path: a..b", "groupBy: ['']", "schedule: ''"} {
		bodies = append(bodies, report+spec+"}")
	}
	for _, body := range bodies {
		dir := e.folder(files{"x.yaml": "# Not JSON.\n{apiVersion: nebula.inftyai.com/v1alpha1, " + body + "}"})
		_, server := e.Kubectl("apply", "--server-side", "--dry-run=server", "-f", dir)
		output, ours := e.TryCLI("validate", "--allow-empty", dir)
		if (server == nil) != (ours == nil) {
			t.Errorf("%s\nthe API server: %v\nvalidate: %s %v", body, server, output, ours)
		} else if ours == nil {
			accepted++
		}
	}
	check.Equal(e.T, "the manifests that both accept", accepted, 12)
}

func TestValidateNamesEveryFaultFromTheRepositorysRoot(t *testing.T) {
	t.Parallel()
	e := bare(t)
	root := e.folder(files{
		".git/HEAD": "ref: refs/heads/main", "base/a,b.yaml": poolYAML("a", "stratgy: 100%"), "base/kustomization.yaml": "resources: ['a,b.yaml']",
		"fleet/built/kustomization.yaml": "resources: [../../base]", "fleet/catalog/modal.csv": "accelerator_type,capacity_type,price_per_hour\nT4,Spot,5%\n",
	})
	e.OK(os.Symlink("../base/a,b.yaml", filepath.Join(root, "fleet/link.yaml")))
	output, err := e.TryCLI("validate", filepath.Join(root, "fleet"), "--kubeconfig=/nowhere", "-o=github")
	e.Refused(err, "exit status 1", "faults: 3")
	check.Equal(e.T, "the annotations", output, `::error file=base/a%2Cb.yaml,line=6::NodePool a: unknown field "spec.stratgy"
::error file=fleet/catalog/modal.csv,line=2::column price_per_hour: "5%25" is not a number such as 3.95
::error file=fleet/link.yaml,line=1::it is a symbolic link or a submodule, which Nebula does not follow
`)
	e.Contains(e.CLI("validate", filepath.Join(e.Root, "clusters/demo")), "valid: Budget/vision, Budget/language, Budget/speech, NodePool/serving, NodePool/training, CostReport/weekly, local.csv")
}

func TestPlanReplaysTheLastSevenDaysUnderBothSides(t *testing.T) {
	t.Parallel()
	f, dataDir := bare(t).newFleet(), t.TempDir()
	f.book(dataDir, "vision", time.Now().Add(-48*time.Hour), 10*time.Hour)
	f.book(dataDir, "too-old", time.Now().Add(-200*time.Hour), time.Hour)
	before := files{"pool.yaml": poolYAML("training", "")}
	f.push(before)
	f.push(files{"pool.yaml": poolYAML("training", "capacityTypes: [Spot]"), "catalog/local.csv": "accelerator_type,capacity_type,price_per_hour\nH100,Spot,1.5\n"})
	plan := func(args ...string) (string, error) {
		script := fmt.Sprintf("cd %q && exec %q plan --data-dir=%q \"$@\"", f.repository.Dir, f.Nebula(), dataDir)
		output, err := f.Stack.Run(f.Ctx(), "sh", append([]string{"-c", script, "sh"}, args...)...)
		return strings.Join(strings.Fields(output), " "), err
	}
	for _, args := range [][]string{{"HEAD~1", "main", "--path=fleet"}, {"HEAD~1", "--path=fleet"}, {"HEAD~1", "fleet"}, {f.folder(before), "fleet"}} {
		output, err := plan(args...)
		f.OK(err)
		f.Contains(output, "would have cost $25.00 less (−62%)", "NodePool/training capacityTypes [OnDemand, Spot] [Spot]", "local H100 Spot $2 $1.5",
			"ml/Job/vision local/OnDemand local/Spot 1 $40.00 $15.00", "cannot know: - Capacity")
	}
	output, err := plan("fleet", f.folder(files{"pool.yaml": poolYAML("renamed", "")}), "-o=json")
	f.OK(err)
	f.Contains(output, `"changeUSD": "0"`, `"unfit": [ { "workload": "ml/Job/vision", "pool": "training", "from": "local/Spot", "reason": "there is no NodePool training", "runs": 1, "beforeUSD": "15" } ]`)
	for cause, args := range map[string][]string{
		"neither a folder nor a revision": {"trunk"}, "pool.yaml:6: NodePool a: unknown field": {"fleet", f.folder(files{"pool.yaml": poolYAML("a", "x: 1")})},
	} {
		_, err := plan(args...)
		f.Refused(err, cause)
	}
}
