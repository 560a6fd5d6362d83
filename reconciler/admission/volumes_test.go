package admission

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/aws"
	"github.com/nebula-gitops/nebula/providers/modal"
	"github.com/nebula-gitops/nebula/providers/runpod"
)

// cluster has what the cases' Pods may mount.
const cluster = `
Classes:
- {metadata: {name: nebula}, provisioner: nebula.inftyai.com/volume}
- {metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}, provisioner: pd.csi.storage.gke.io}
PVCs:
- {metadata: {name: once}, spec: {storageClassName: nebula, accessModes: [ReadWriteOnce]}}
- {metadata: {name: other}, spec: {storageClassName: nebula, accessModes: [ReadWriteOnce]}}
- {metadata: {name: many}, spec: {storageClassName: nebula, accessModes: [ReadWriteMany]}}
- {metadata: {name: readers}, spec: {storageClassName: nebula, accessModes: [ReadOnlyMany]}}
- {metadata: {name: large}, spec: {storageClassName: nebula, resources: {requests: {storage: 5Ti}}}}
- {metadata: {name: absurd}, spec: {storageClassName: nebula, resources: {requests: {storage: 1e30}}}}
- {metadata: {name: defaulted}}
- {metadata: {name: classless}, spec: {storageClassName: ""}}
- {metadata: {name: block}, spec: {storageClassName: nebula, volumeMode: Block}}
- {metadata: {name: clone}, spec: {storageClassName: nebula, dataSource: {kind: PersistentVolumeClaim, name: once}}}
- {metadata: {name: tuned}, spec: {storageClassName: nebula, volumeAttributesClassName: fast}}
- {metadata: {name: nfs}, spec: {storageClassName: nebula, volumeName: nfs}}
- {metadata: {name: east}, spec: {volumeName: east}}
- {metadata: {name: west}, spec: {volumeName: west}}
- {metadata: {name: nameless}, spec: {volumeName: nameless}}
PVs:
- {metadata: {name: nfs}, spec: {nfs: {server: files, path: /}}}
- metadata:
    name: east
    annotations: {nebula.inftyai.com/provider: aws, nebula.inftyai.com/volume-id: vol-1, nebula.inftyai.com/region: us-east-1, nebula.inftyai.com/zone: us-east-1a}
  spec: {csi: {driver: nebula.inftyai.com, volumeHandle: east}}
- metadata:
    name: west
    annotations: {nebula.inftyai.com/provider: aws, nebula.inftyai.com/volume-id: vol-2, nebula.inftyai.com/region: us-west-9, nebula.inftyai.com/zone: us-west-9a}
  spec: {csi: {driver: nebula.inftyai.com, volumeHandle: west}}
- {metadata: {name: nameless}, spec: {csi: {driver: nebula.inftyai.com, volumeHandle: vol-3}}}
`

// verdictAt judges a Pod for a pool of one provider. Each mount is a PVC's name or emptyDir, a path, and any more fields, with spaces between.
func verdictAt(t *testing.T, provider string, mounts ...string) Verdict {
	t.Helper()
	fleet := fleetWith(t, "{spec: {providers: [{name: "+provider+"}]}}")
	wall := clock.RealClock{}
	agent := providers.AgentProgram{}
	for name, node := range NodesOf([]providers.Provider{aws.New(nil, agent, wall), modal.New(nil, agent, wall), runpod.New(nil, agent, wall)}) {
		delete(node.Annotations, v1alpha1.NoAgentAnnotation)
		fleet.Nodes[name] = node
	}
	fleet.Storage = &Storage{}

	var volumes, volumeMounts []string
	for _, mount := range mounts {
		words := strings.SplitN(mount+" ", " ", 3)
		source := "persistentVolumeClaim: {claimName: " + words[0] + "}"
		if words[0] == "emptyDir" {
			source = "emptyDir: {}"
		}
		volumes = append(volumes, "{name: "+words[0]+", "+source+"}")
		volumeMounts = append(volumeMounts, "{name: "+words[0]+", mountPath: "+words[1]+", "+words[2]+"}")
	}
	pod := &corev1.Pod{}
	manifest := `{metadata: {labels: {nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: training, nebula.inftyai.com/accelerator-type: h100}},
		spec: {volumes: [` + strings.Join(volumes, ", ") + `], containers: [{name: main, command: [id], volumeMounts: [` + strings.Join(volumeMounts, ", ") + `]}]}}`
	for text, into := range map[string]any{cluster: fleet.Storage, strings.ReplaceAll(manifest, "\t", " "): pod} {
		if err := yaml.UnmarshalStrict([]byte(text), into); err != nil {
			t.Fatal(err)
		}
	}
	return Admit(pod, fleet)
}

func TestWhatKeepsAPodFromItsVolumesIsNamed(t *testing.T) {
	for _, c := range []struct {
		provider string
		mounts   []string
		wait     string
	}{
		{"aws", []string{"once /data subPath: a", "once /weights readOnly: true", "other /data/inner"}, ""},
		{"aws", []string{"east /data", "once /new"}, ""},
		{"modal", []string{"many /data", "readers /weights", "large /large"}, ""},
		{"runpod", []string{"many /data", "emptyDir /database"}, ""},

		{"aws", []string{"many /data"}, "aws: cannot honour the access mode ReadWriteMany"},
		{"runpod", []string{"readers /data"}, "runpod: cannot honour the access mode ReadOnlyMany, readOnly on a PersistentVolumeClaim"},
		{"runpod", []string{"once /data subPath: a"}, "runpod: cannot honour subPath on a PersistentVolumeClaim"},
		{"modal", []string{"once /a", "once /b"}, "modal: cannot honour one PersistentVolumeClaim at several mountPaths"},
		{"runpod", []string{"large /data"}, `runpod: PersistentVolumeClaim "large": a volume holds at most 4096G, and not 5Ti`},
		{"aws", []string{"absurd /data"}, "a volume holds at most 64Ti"},
		{"runpod", []string{"once /a", "other /b"}, "runpod: the Pod has 2 PersistentVolumeClaims, and a machine can mount 1"},
		{"fake", []string{"once /data"}, "fake: cannot honour spec.volumes[once] (the provider has no agent), and in any case lacks a PersistentVolumeClaim"},

		{"modal", []string{"east /data"}, `modal: PersistentVolumeClaim "east" is at aws/us-east-1a`},
		{"aws", []string{"west /data"}, `aws: PersistentVolumeClaim "west" is at aws/us-west-9a`},

		{"aws", []string{"defaulted /data"}, `"defaulted" has the storage class "standard", whose volumes no cloud's machine can mount: create it again with storageClassName: nebula`},
		{"aws", []string{"classless /data"}, `"classless" has no storage class of Nebula's`},
		{"aws", []string{"nfs /data"}, `"nfs" is bound to the PersistentVolume "nfs", which is not Nebula's`},
		{"aws", []string{"block /data"}, "volumeMode: Block"},
		{"aws", []string{"tuned /data"}, "has a volumeAttributesClassName"},
		{"aws", []string{"clone /data"}, "has a dataSource"},
		{"aws", []string{"nameless /data"}, "needs the annotations nebula.inftyai.com/provider and nebula.inftyai.com/volume-id"},
		{"aws", []string{"once /data", "emptyDir /data/tmp"}, "only a PersistentVolumeClaim can be in or around the one at /data"},
		{"aws", []string{"once /home/cache", "emptyDir /home"}, "only a PersistentVolumeClaim can be in or around the one at /home/cache"},
	} {
		verdict := verdictAt(t, c.provider, c.mounts...)
		what := c.provider + " with " + strings.Join(c.mounts, "; ")
		if c.wait != "" {
			expectLines(t, what, verdict.Waits, c.wait)
			continue
		}
		expectLines(t, what, append(verdict.Waits, verdict.Notes...))
	}
}

func TestVolumesInTwoZonesAndAMissingPVCAreNamed(t *testing.T) {
	expectLines(t, "the waits", verdictAt(t, "aws", "east /a", "west /b").Waits, `"east" is at aws/us-east-1a and "west" at aws/us-west-9a`, `"west" is at`)

	missing := verdictAt(t, "aws", "absent /data")
	expectLines(t, "the waits", missing.Waits)
	expectLines(t, "the notes", missing.Notes, `"absent" is not there`)
}
