package sources

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

func (h *host) folder(name, entries string) string {
	return "040000 tree " + h.git(entries, "mktree") + "\t" + name + "\n"
}

// pools fetches the folder f, and returns the names of its pools.
func (h *host) pools() ([]string, error) {
	h.spec.Path = "f"
	var snapshot Snapshot
	var faults Faults
	if _, err := h.client.Fetch(h.Context(), h.spec, "", func(folder Folder) { snapshot, faults = folder.Parse() }); err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(snapshot.Pools())), faults.Err()
}

// commitMonorepo commits a folder f, its base, some megabytes of other files, and a folder with a million paths.
func (h *host) commitMonorepo(otherMiB int) {
	random := rand.NewChaCha8([32]byte{})
	other := ""
	for i := range 2 * otherMiB {
		noise := make([]byte, 512<<10)
		_, _ = random.Read(noise)
		other += h.blob(fmt.Sprint("data-", i), string(noise))
	}
	wide := h.blob("file", "1")
	for range 6 {
		inner := wide
		wide = ""
		for i := range 10 {
			wide += h.folder(fmt.Sprint(i), inner)
		}
	}

	// The pools are so alike that git sends one as a delta against the other.
	padding := strings.Repeat("# The same long comment is in both files.\n", 50)
	base := h.blob("kustomization.yaml", "resources: [a.yaml, b.yaml]") + h.blob("a.yaml", padding+pool("a", "")) + h.blob("b.yaml", padding+pool("b", ""))
	h.commit(h.folder("f", h.blob("kustomization.yaml", "resources: [../base]")) + h.folder("base", base) + h.folder("other", other) + h.folder("wide", wide))
}

func TestTheLimitsAreForWhatASourceUses(t *testing.T) {
	h := newHost(t)
	h.commitMonorepo(70)

	for _, server := range []struct {
		partialClones string
		mostSent      int64
	}{{"true", 64 << 10}, {"false", 71 << 20}} {
		h.git("", "config", "uploadpack.allowFilter", server.partialClones)
		h.sent.Store(0)
		pools, err := h.pools()
		if diff := cmp.Diff([]string{"a", "b"}, pools); diff != "" || err != nil || h.sent.Load() > server.mostSent {
			t.Errorf("%+v: %d bytes gave %v\n%s", server, h.sent.Load(), err, diff)
		}
	}
}

func TestAServerThatFailsHalfwayIsNoFaultOfTheRevision(t *testing.T) {
	h := newHost(t)
	h.commitMonorepo(1)
	if _, err := h.pools(); err != nil {
		t.Fatal(err)
	}

	requests := h.requests.Load()
	if requests != 4 {
		t.Errorf("got %d requests, want one each for the refs, the commit, the folder and the base", requests)
	}
	for failing := range requests {
		h.requests.Store(0)
		h.failFrom.Store(failing + 1)
		_, err := h.pools()
		if _, isFault := errors.AsType[Faults](err); isFault || !strings.Contains(fmt.Sprint(err), "502") {
			t.Errorf("a failure of request %d gave %#v", failing+1, err)
		}
	}
}

func TestAServerThatRefusesSingleFilesIsAskedForTheWholeCommit(t *testing.T) {
	h := newHost(t)
	h.commitMonorepo(1)
	h.refuse.Store(3)

	if pools, err := h.pools(); len(pools) != 2 || err != nil || h.requests.Load() != 4 {
		t.Errorf("%d requests gave %v, %v", h.requests.Load(), pools, err)
	}
}

func TestOneLargeFileUnderManyNamesIsNotUnpackedWithoutEnd(t *testing.T) {
	h := newHost(t)
	large := h.blob("NAME.json", strings.Repeat(" ", 31<<20))
	entries := ""
	for i := range 500 {
		entries += strings.Replace(large, "NAME", fmt.Sprint(i), 1)
	}
	h.commit(h.folder("f", entries))

	if _, err := h.pools(); !strings.Contains(fmt.Sprint(err), errTooMuchSearched.Error()) {
		t.Errorf("got %.200v", err)
	}
}

func TestNebulasOwnSecretsAreNeverSent(t *testing.T) {
	h := newHost(t)
	h.commit(h.blob("a", "1"))
	for name, kind := range map[string]corev1.SecretType{
		"nebula-modal": "", "nebula-aws": "", "nebula-runpod": "", "nebula-admission-tls": "", "nebula-admission-ca": "", "nebula-hook-tls": "",
		v1alpha1.AgentKeysSecret: "",
		"manager-token":          corev1.SecretTypeServiceAccountToken,
		"nebula-git":             "",
	} {
		h.client.Cluster = fake.NewClientBuilder().WithObjects(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: name},
			Type:       kind,
			Data:       map[string][]byte{"bearerToken": []byte(h.token), "ca.crt": []byte(h.ca)},
		}).Build()
		h.spec.SecretRef.Name = name
		h.spec.Forge = &v1alpha1.Forge{SecretRef: meta.LocalObjectReference{Name: name}}
		h.requests.Store(0)

		_, forgeErr := h.client.Access(h.Context(), h.spec)
		got := fmt.Sprint(h.fetch(""), " ", forgeErr)
		wantRefusals := 2
		if name == "nebula-git" {
			wantRefusals = 0
		}
		if strings.Count(got, "is Nebula's own") != wantRefusals || (h.requests.Load() == 0) != (wantRefusals > 0) {
			t.Errorf("%s gave %s, in %d requests", name, got, h.requests.Load())
		}
	}
}
