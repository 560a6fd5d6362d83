//go:build integration

package clusters_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// alertRules returns the spec of the PrometheusRule as JSON, which promtool reads as a rule file.
func alertRules(t *testing.T) string {
	t.Helper()
	var rule struct{ Spec json.RawMessage }
	if err := yaml.Unmarshal([]byte(read(t, "components/monitoring/rules.yaml")), &rule); err != nil {
		t.Fatal(err)
	}
	return string(rule.Spec)
}

// dashboardRules returns each panel's query as a recording rule, so that promtool parses it.
func dashboardRules(t *testing.T) string {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr string }
		}
	}
	if err := json.Unmarshal([]byte(read(t, "components/monitoring/dashboard.json")), &dashboard); err != nil {
		t.Fatal(err)
	}

	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		query := strings.ReplaceAll(panel.Targets[0].Expr, "$__range", "1d")
		rules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, query)
	}
	return rules
}

func TestTheAlertsFireAndTheDashboardParses(t *testing.T) {
	dir := t.TempDir()
	files := map[string]string{
		"rules.yaml":     alertRules(t),
		"dashboard.yaml": dashboardRules(t),
		"cases.yaml":     read(t, "testdata/alerts.yaml"),
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	promtool := exec.CommandContext(t.Context(), "../.tools/promtool", "test", "rules", filepath.Join(dir, "cases.yaml"))
	if output, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("promtool, which `make test` installs: %v\n%s", err, output)
	}
}

func TestEveryAlertHasACaseAndARunbook(t *testing.T) {
	cases := read(t, "testdata/alerts.yaml")
	runbooks := read(t, "../docs/alerts.md")

	for _, match := range regexp.MustCompile(`"alert":"(\w+)"`).FindAllStringSubmatch(alertRules(t), -1) {
		alert := match[1]
		hasCase := strings.Contains(cases, `alertname="`+alert+`"`)
		hasRunbook := strings.Contains(runbooks, "## "+alert+"\n")
		if !hasCase || !hasRunbook {
			t.Errorf("%s needs a case and a runbook", alert)
		}
	}
}
