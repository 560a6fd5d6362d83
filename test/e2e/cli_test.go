package e2e_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

func TestBadCommandLinesNameTheCause(t *testing.T) {
	t.Parallel()
	e, empty := bare(t), t.TempDir()
	run := "run --standalone --providers=local --data-dir=" + t.TempDir()
	for line, cause := range map[string]string{
		"run --standalone --providers=local --data-dir=" + e.DataDir(): "another manager is using",
		"run --standalone --data-dir=" + empty:                         `"providers" not set`,
		"run --providers=fake --data-dir=" + empty:                     "needs --node-ip",
		"install --export --components=istio":                          `there is no component "istio"`,
		"install --export --providers=local":                           "not local",
		"init " + empty + "/gpus":                                      "not inside a Git repository",
		run + " --providers=azure":                                     `there is no provider "azure"`,
		run + " --standalone=false":                                    "pass --standalone",
		run + " --cost-labels=pool":                                    "every run already has a pool",
		run + " --cost-labels=a.b,a-b":                                 "would share the metric label label_a_b",
		run + " --accrual-schedule=TZ=0":                               "cannot name its own time zone",
		"cost --data-dir=" + empty:                                     "there is no ledger.db in",
		"cost --data-dir=" + empty + " --from=yesterday":               `--from: "yesterday" is neither`,
		"cost --data-dir=" + empty + " -o=xml":                         "use one of table, json, yaml, csv",
		"explain default/absent":                                       `"absent" not found`,
		"sync --kubeconfig=" + filepath.Join(empty, "none"):            "no such file",
	} {
		_, err := e.TryCLI(strings.Fields(line)...)
		e.Refused(err, "exit status 1", cause)
	}
}

func TestCostInEveryFormat(t *testing.T) {
	t.Parallel()
	e, dataDir, day := bare(t), t.TempDir(), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	e.book(dataDir, "vision", day.Add(-time.Hour), 3*time.Hour)
	e.book(dataDir, "", day, 15*time.Minute)
	for format, want := range map[string]string{
		"table": "TEAM RUNS GPU_HOURS COST_USD vision 1 2.000 8.0000 (unallocated) 1 0.250 1.0000 TOTAL 2 2.250 9.0000",
		"csv":   "team,runs,gpu_hours,cost_usd vision,1,2,8 (unallocated),1,0.25,1",
		"json":  `{ "totalUSD": "9", "volumesUSD": "0", "unpricedVolumes": 0, "unpricedRuns": 0, "estimatedRuns": 0, "doubtUSD": "0", "idleUSD": "0", "gaps": [], "rows": [ { "group": { "team": "vision" }, "costUSD": "8",`,
		"yaml":  `totalUSD: "9"`,
	} {
		e.Contains(strings.Join(strings.Fields(e.CLI("cost", "--data-dir", dataDir, "--from=2026-03-01", "--by=team", "-o", format)), " "), want)
	}
}

func TestInstancesShowsOwnersAndWithAllNeedsNoCluster(t *testing.T) {
	e := pooled(t)
	pod := e.pod("train", forever)
	e.Ready(pod)
	type row struct{ ID, State, Pod, USDPerHour string }
	find := func(flags ...string) row {
		rows := decode[[]row](e, e.CLI(append([]string{"instances", "--providers=local", "-o=json", "--data-dir", e.DataDir()}, flags...)...))
		return rows[slices.IndexFunc(rows, func(r row) bool { return r.ID == e.Claim(pod).Status.InstanceID })]
	}
	id := e.Claim(pod).Status.InstanceID
	check.Equal(e.T, "with the cluster", find(), row{id, "Running", e.Namespace + "/train", "4"})
	check.Equal(e.T, "without", find("--all", "--kubeconfig", filepath.Join(t.TempDir(), "lost")), row{ID: id, State: "Running"})
}

func TestTheAPIServerRefusesWhatNebulaCouldNotUse(t *testing.T) {
	e := pooled(t)
	for spec, cause := range map[string]string{
		"NodePool, spec: {providers: []}":                                              "at least 1 items",
		"NodePool, spec: {providers: [{name: a}, {name: a}]}":                          "listed only once",
		"NodePool, spec: {providers: [{name: a}], capacityTypes: [Spot, Spot]}":        "listed only once",
		"NodePool, spec: {providers: [{name: a}], failover: {launchTimeout: 1d}}":      "launchTimeout",
		"NodePool, spec: {providers: [{name: a}], failover: {blocklistTTL: 9999999h}}": "blocklistTTL",
		"NodePool, spec: {providers: [{name: a}], egress: {mode: Allowlist}}":          "needs at least one",
		"GitSource, spec: {url: 'https://me:secret@example.com/a/b'}":                  "put credentials in secretRef",
		"GitSource, spec: {url: 'https://example.com/a/b', path: a/../..}":             "inside the repository",
		"GitSource, spec: {url: 'https://example.com/a/b', interval: 0s}":              "from 1s",
		"CostReport, spec: {sourceRef: {name: a}, path: .git/hooks}":                   "inside the repository",
	} {
		_, err := e.apply("{apiVersion: nebula.inftyai.com/v1alpha1, metadata: {name: x}, kind: "+spec+"}", "--dry-run=server")
		e.Refused(err, cause)
	}
	_, err := e.Kubectl("patch", "nodeclaim", e.Claim(e.pod("train", forever)).Name, "--type=merge", `--patch={"spec":{"priceUSDPerHour":"0.01"}}`)
	e.Refused(err, "immutable")
}

func TestAManagerWithAnotherDataDirIsRefusedWhileLocalInstancesRun(t *testing.T) {
	e := pooled(t)
	e.Ready(e.pod("train", forever))
	_, err := e.TryCLI("run", "--standalone", "--providers=local", "--data-dir", t.TempDir())
	e.Refused(err, "this cluster's local instances are in --data-dir", filepath.Base(e.Dir))
}

func TestAManagerThatWaitedForTheLeaseIsRefusedTooIfLocalInstancesRunByThen(t *testing.T) {
	e := alone(t, stack.Flags{})
	first, err := e.StartNebula(e.Ctx())
	e.OK(err)
	second, err := e.Start(e.Ctx(), e.Nebula(), "run", "--standalone", "--providers=local", "--data-dir", t.TempDir())
	e.OK(err)
	e.Until("the second manager to wait", func() error {
		return check.Want(strings.Contains(second.Output(), "acquire leader lease"), second.Output())
	})
	e.Create(e.NewPool("local"))
	e.Ready(e.pod("train", forever))

	first.Interrupt()
	e.Until("the second manager to exit", func() error { return check.Want(!second.Running(), second.Output()) })
	check.Equal(e.T, "its exit code", second.ExitCode(), 1)
	e.Contains(second.Output(), "this cluster's local instances are in --data-dir")
}
