package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/nebula-gitops/nebula/sources"
)

func TestValidateListsWhatAGoodFolderHolds(t *testing.T) {
	enterRepository(t)
	writeFile(t, "fleet/pools.yaml", poolYAML("training", "providers: [{name: local}]"))
	writeFile(t, "fleet/catalog/local.csv", "accelerator_type,capacity_type,price_per_hour\nH100,OnDemand,3\n")

	runCases(t, []commandCase{
		{name: "text", args: "validate fleet", want: outcome{Stdout: "valid: NodePool/training, local.csv\n"}},
		{name: "GitHub", args: "validate fleet -o github", want: outcome{Stdout: "valid: NodePool/training, local.csv\n"}},
		{name: "CSV", args: "validate fleet -o csv", want: outcome{Stdout: "file,line,message\n"}},
		{name: "JSON", args: "validate fleet -o json", want: outcome{Stdout: `
{
  "valid": true,
  "objects": [
    "NodePool/training"
  ],
  "prices": [
    "local.csv"
  ],
  "faults": []
}
`}},
	})
}

func TestValidateListsEveryFaultWithItsLineAndFails(t *testing.T) {
	enterRepository(t)
	writeFile(t, "fleet/pools.yaml", poolYAML("training", "providers: [{name: local}]", "stratgy: Ordered"))
	writeFile(t, "fleet/catalog/local.csv", "accelerator_type,capacity_type,price_per_hour\nH100,OnDemand,cheap\n")

	const refused = "sync would refuse fleet; faults: 2"
	runCases(t, []commandCase{
		{name: "text", args: "validate fleet", want: outcome{Err: refused, Stdout: `
fleet/catalog/local.csv:2: column price_per_hour: "cheap" is not a number such as 3.95
fleet/pools.yaml:7: NodePool training: unknown field "spec.stratgy"
`}},
		{name: "GitHub", args: "validate fleet -o github", want: outcome{Err: refused, Stdout: `
::error file=fleet/catalog/local.csv,line=2::column price_per_hour: "cheap" is not a number such as 3.95
::error file=fleet/pools.yaml,line=7::NodePool training: unknown field "spec.stratgy"
`}},
		{name: "CSV", args: "validate fleet -o csv", want: outcome{Err: refused, Stdout: `
file,line,message
fleet/catalog/local.csv,2,"column price_per_hour: ""cheap"" is not a number such as 3.95"
fleet/pools.yaml,7,"NodePool training: unknown field ""spec.stratgy"""
`}},
		{name: "JSON", args: "validate fleet -o json", want: outcome{Err: refused, Stdout: `
{
  "valid": false,
  "objects": [
    "NodePool/training"
  ],
  "prices": [],
  "faults": [
    {
      "file": "fleet/catalog/local.csv",
      "line": 2,
      "message": "column price_per_hour: \"cheap\" is not a number such as 3.95"
    },
    {
      "file": "fleet/pools.yaml",
      "line": 7,
      "message": "NodePool training: unknown field \"spec.stratgy\""
    }
  ]
}
`}},
	})
}

func TestValidateAcceptsAFolderWithNoPoolOnlyIfAllowed(t *testing.T) {
	enterRepository(t)
	writeFile(t, "fleet/catalog/local.csv", "accelerator_type,capacity_type,price_per_hour\nH100,OnDemand,3\n")

	expect(t, nebula(t, "validate fleet"), outcome{
		Stdout: `there is no NodePool in folder "fleet": check the path, or set allowEmpty` + "\n",
		Err:    "sync would refuse fleet; faults: 1",
	})
	expect(t, nebula(t, "validate fleet --allow-empty"), outcome{Stdout: "valid: local.csv\n"})
}

func TestOutsideARepositoryAFaultHasItsAbsolutePath(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	ok(t, err)
	t.Chdir(dir)
	writeFile(t, "fleet/pools.yaml", poolYAML("training", "providers: [{name: local}]", "stratgy: Ordered"))

	expect(t, nebula(t, "validate fleet"), outcome{
		Stdout: dir + `/fleet/pools.yaml:7: NodePool training: unknown field "spec.stratgy"` + "\n",
		Err:    "sync would refuse fleet; faults: 1",
	})
	expect(t, nebula(t, "validate fleet/pools.yaml"), outcome{
		Err: dir + "/fleet/pools.yaml is a file: name the folder that a GitSource's path would",
	})
}

func TestAFaultIsOneWorkflowCommandWhateverItsText(t *testing.T) {
	for want, fault := range map[string]sources.Fault{
		"::error::100%25%0D%0A::notice::hello":         {Message: "100%\r\n::notice::hello"},
		"::error file=a%2Cb%3Ac%0A.yaml,line=3::a, b:": {File: "a,b:c\n.yaml", Line: 3, Message: "a, b:"},
		"::error file=big.yaml,line=1::too large":      {File: "big.yaml", Message: "too large"},
	} {
		if got := workflowCommand("error")(fault); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestValidateJudgesWorkloadsAgainstAFleet(t *testing.T) {
	const job = `apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  template:
    metadata:
      labels: {nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: training}
    spec:
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-L4}
      containers: [{name: main, image: trainer, command: [train], resources: {limits: {nvidia.com/gpu: 1}}}]
`
	const (
		service = "apiVersion: v1\nkind: Service\nmetadata: {name: train}\n"
		removed = "Job train: the node selector nvidia.com/gpu.product=NVIDIA-L4 was removed: " +
			"the label nebula.inftyai.com/accelerator-type=l4 chooses the GPU\n"
		refused = "not every workload would run; faults: 1"
	)
	t.Setenv("NEBULA_LOCAL_RUNTIME", "")
	enterRepository(t)
	writeFile(t, "fleet/pools.yaml", poolYAML("training", "providers: [{name: local}]"))
	writeFile(t, "job.yaml", service+"---\n"+job)
	writeFile(t, "scratch.yaml", job+"      volumes: [{name: scratch, emptyDir: {}}]\n")
	writeFile(t, "service.yaml", service)
	writeFile(t, "miscased.yaml", strings.Replace(job, "kind: Job", "kind: job", 1))
	writeFile(t, "unquoted.yaml", strings.Replace(job, `"true"`, "true", 1))

	runCases(t, []commandCase{
		{name: "it runs", args: "validate --fleet fleet job.yaml", want: outcome{Stdout: "valid: Job/train\nwarning: job.yaml:9: " + removed}},
		{name: "it waits", args: "validate --fleet fleet scratch.yaml", want: outcome{Err: refused, Stdout: "scratch.yaml:5: Job train: would not run: " +
			"local: cannot honour spec.volumes[scratch] (the provider has no agent): do without, or use a pool and a provider with the agent\n" +
			"warning: scratch.yaml:5: " + removed}},
		{name: "nothing opts in", args: "validate --fleet fleet service.yaml", want: outcome{Err: refused,
			Stdout: "no Pod or Pod template in these files has the label nebula.inftyai.com/enabled: \"true\"\n"}},
		{name: "a label with no quotes", args: "validate --fleet fleet unquoted.yaml", want: outcome{Err: refused,
			Stdout: "unquoted.yaml:5: Job train: cannot work: metadata.labels must be text, and has a bool: put it in quotes\n"}},
		{name: "a kind in lower case", args: "validate --fleet fleet miscased.yaml", want: outcome{Err: refused,
			Stdout: "miscased.yaml:2: job train: cannot work: Kubernetes knows this kind only as Job\n" +
				"warning: miscased.yaml:5: " + strings.Replace(removed, "Job", "job", 1)}},
		{name: "no such file", args: "validate --fleet fleet absent.yaml", want: outcome{Err: refused, Stdout: "open absent.yaml: no such file or directory\n"}},
	})

	t.Setenv("NEBULA_LOCAL_RUNTIME", "runc")
	expect(t, nebula(t, "validate --fleet fleet scratch.yaml"), outcome{Stdout: "valid: Job/train\nwarning: scratch.yaml:5: " + removed})
}
