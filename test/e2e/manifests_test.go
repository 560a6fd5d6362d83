package e2e_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// anyCRD stands in for another project's kind, and checks none of its fields.
func anyCRD(group, kind, plural string) string {
	return fmt.Sprintf(`
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]s.%[1]s}, spec: {
  group: %[1]s, scope: Namespaced, names: {kind: %[2]s, plural: %[3]s},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group, kind, plural)
}

func (e env) manual() []string {
	pages, _ := filepath.Glob(filepath.Join(e.Root, "docs/*.md"))
	return append(pages, filepath.Join(e.Root, "README.md"))
}

func (e env) readAll(paths []string) (texts []string) {
	for _, path := range paths {
		text, err := os.ReadFile(path)
		e.OK(err)
		texts = append(texts, string(text))
	}
	return texts
}

func TestEveryManifestAndExamplePassesTheAPIServer(t *testing.T) {
	t.Parallel()
	// The webhooks' Service has no endpoints, and its own address would lead off this host.
	e := alone(t, stack.Flags{APIServer: []string{"--enable-aggregator-routing"}})
	e.CLI("install")
	e.kubectl("create", "namespace", "flux-system")
	_, err := e.apply(anyCRD("kustomize.toolkit.fluxcd.io", "Kustomization", "kustomizations") + anyCRD("cert-manager.io", "Issuer", "issuers") + anyCRD("cert-manager.io", "Certificate", "certificates") +
		anyCRD("monitoring.coreos.com", "ServiceMonitor", "servicemonitors") + anyCRD("monitoring.coreos.com", "PrometheusRule", "prometheusrules"))
	e.OK(err)
	e.kubectl("wait", "--for=condition=Established", "crds", "--all")
	dryRun := func(what, manifests string) {
		t.Helper()
		if _, err := e.apply(manifests, "--namespace=", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict", "--warnings-as-errors"); err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}
	build := func(dir string) string { return e.kubectl("kustomize", dir) }

	if exported := e.CLI("install", "--export", "--image="); exported != build(filepath.Join(e.Root, "clusters/base")) {
		t.Error("install --export is not what kustomize builds from clusters/base")
	}
	all := e.CLI("install", "--export", "--image=example.com/nebula:1", "--providers=modal,fake", "--cost-labels=", "--components="+strings.Join(clusters.Components(), ","))
	e.Contains(all, "NEBULA_PROVIDERS\n          value: modal,fake", "NEBULA_COST_LABELS\n          value: \"\"", "--external-certificate", "kind: Ingress", "kind: ServiceMonitor")
	check.Equal(e.T, "the images, and what is left of admission's own certificate", []int{strings.Count(all, "example.com/nebula:1"), strings.Count(all, "mutatingwebhookconfigurations")}, []int{2, 0})
	dryRun("the components", all)

	repository := e.folder(files{".git/HEAD": "ref: refs/heads/main", "clusters/prod/apps.yaml": "# someone's"})
	_, err = e.TryCLI("init", filepath.Join(repository, "clusters/prod"))
	e.Refused(err, "is not empty")
	scaffolded := filepath.Join(repository, "clusters/prod/gpus")
	e.CLI("init", scaffolded, "--forge=gitea")
	e.Contains(build(scaffolded)+build(scaffolded+"/source"), "path: ./clusters/prod/gpus/install", "path: clusters/prod/gpus/nebula", "type: gitea")
	e.Contains(e.readAll([]string{filepath.Join(repository, ".github/workflows/nebula-clusters-prod-gpus.yaml")})[0], "FLEET: clusters/prod/gpus/nebula", "nebula validate", "nebula plan")
	for _, dir := range []string{filepath.Join(e.Root, "clusters/production"), scaffolded} {
		parts := append(e.readAll([]string{dir + "/secrets.example.yaml", dir + "/nebula/pools.yaml", dir + "/nebula/weekly.yaml"}), build(dir), build(dir+"/install"), build(dir+"/source"))
		dryRun(dir, strings.Join(parts, "---\n"))
		e.CLI("validate", dir+"/nebula")
	}

	examples := 0
	for i, page := range e.readAll(e.manual()) {
		for _, block := range regexp.MustCompile("(?s)```(yaml|csv)\n(.*?)```").FindAllStringSubmatch(page, -1) {
			if examples++; block[1] == "csv" {
				e.CLI("validate", "--allow-empty", e.folder(files{"catalog/modal.csv": block[2]}))
			} else {
				dryRun(e.manual()[i], block[2])
			}
		}
	}
	check.Equal(e.T, "there are examples", examples >= 8, true)
}

func TestTheManualHasEveryFieldReasonCommandAndLink(t *testing.T) {
	t.Parallel()
	e := bare(t)
	page := func(names ...string) string {
		for i, name := range names {
			names[i] = filepath.Join(e.Root, "docs", name+".md")
		}
		return strings.Join(e.readAll(names), "\n")
	}
	mentions := func(text, where, word string) {
		t.Helper()
		if !regexp.MustCompile("`([^`\n]*[^`\\w\n])?" + word + "([^`\\w\n][^`\n]*)?`").MatchString(text) {
			t.Errorf("%s does not mention %s", where, word)
		}
	}
	for plural, text := range map[string]string{"nodepools": page("nodepools", "budgets"), "budgets": page("budgets"), "nodeclaims": page("nodeclaims"), "gitsources": page("git"), "costreports": page("reports")} {
		var crd apiextensionsv1.CustomResourceDefinition
		data, err := fs.ReadFile(v1alpha1.CRDs(), "crds/"+v1alpha1.Group+"_"+plural+".yaml")
		e.OK(errors.Join(err, yaml.Unmarshal(data, &crd)))
		var walk func(apiextensionsv1.JSONSchemaProps)
		walk = func(schema apiextensionsv1.JSONSchemaProps) {
			if schema.Items != nil {
				walk(*schema.Items.Schema)
			}
			for name, inner := range schema.Properties {
				// These are as everywhere in Kubernetes.
				if name != "conditions" && name != "observedGeneration" {
					if mentions(text, "the page on "+plural, name); name != "namespaceSelector" {
						walk(inner)
					}
				}
			}
		}
		walk(crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"])
		walk(crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"])
	}
	pages := e.readAll(e.manual())
	for _, reason := range regexp.MustCompile(`= "(\w+)"`).FindAllStringSubmatch(e.readAll([]string{filepath.Join(e.Root, "api/v1alpha1/reasons.go")})[0], -1) {
		mentions(strings.Join(pages, "\n"), "the manual", reason[1])
	}
	for _, command := range regexp.MustCompile(`(?m)^  ([a-z]+) `).FindAllStringSubmatch(e.CLI("--help"), -1) {
		if command[1] != "nebula" && command[1] != "help" {
			mentions(page("cli"), "the page on the command line", command[1])
		}
	}
	for i, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[)#]`).FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(e.manual()[i]), link[1])); err != nil {
				t.Error(err)
			}
		}
	}
}
