package sources

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/remote"
)

// GitRepositoryKind is the kind of Flux's that a sourceRef names.
func GitRepositoryKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "source.toolkit.fluxcd.io", Version: "v1", Kind: "GitRepository"}
}

// gitRepository is the part that we read. Flux's own types would tie our
// Kubernetes libraries to its release.
type gitRepository struct {
	Spec struct {
		URL string          `json:"url"`
		Ref v1alpha1.GitRef `json:"ref"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
		Artifact   *meta.Artifact     `json:"artifact"`
	} `json:"status"`
}

func readGitRepository(ctx context.Context, cluster client.Reader, ref v1alpha1.FluxSource) (repository gitRepository, err error) {
	var object unstructured.Unstructured
	object.SetGroupVersionKind(GitRepositoryKind())
	switch err := cluster.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &object); {
	case apimeta.IsNoMatchError(err):
		return repository, errors.New("Flux is not installed: the cluster has no kind GitRepository")
	case apierrors.IsNotFound(err):
		return repository, fmt.Errorf("there is no GitRepository %s in namespace %s", ref.Name, ref.Namespace)
	case err != nil:
		return repository, err
	}
	return repository, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &repository)
}

// locate returns the URL and the ref of a source, or of its GitRepository.
func locate(ctx context.Context, cluster client.Reader, source v1alpha1.GitSourceSpec) (string, v1alpha1.GitRef, error) {
	if source.SourceRef == nil {
		return source.URL, source.Ref, nil
	}
	repository, err := readGitRepository(ctx, cluster, *source.SourceRef)
	return repository.Spec.URL, repository.Spec.Ref, err
}

func (c *Client) fetchArtifact(ctx context.Context, ref v1alpha1.FluxSource, known string) (Revision, error) {
	repository, err := readGitRepository(ctx, c.Cluster, ref)
	if err != nil {
		return Revision{}, err
	}
	artifact, ready := repository.Status.Artifact, apimeta.FindStatusCondition(repository.Status.Conditions, meta.ReadyCondition)
	if artifact == nil {
		why := "Flux has not fetched it"
		if ready != nil {
			why = ready.Message
		}
		return Revision{}, remote.Scrub(fmt.Errorf("GitRepository %s has no artifact yet: %s", ref.Name, why), "")
	}
	// Flux's ignore rules can change the content of a commit.
	revision := Revision{Name: artifact.Revision, Digest: artifact.Revision + " " + artifact.Digest}
	if ready != nil && ready.Status == metav1.ConditionFalse {
		revision.Behind = remote.Scrub(fmt.Errorf("GitRepository %s cannot fetch anything newer: %s", ref.Name, ready.Message), "")
	}
	if revision.Digest == known {
		return revision, nil
	}
	archive, err := downloadArtifact(ctx, artifact.URL)
	if err == nil {
		err = verify(archive, artifact.Digest)
	}
	if err == nil {
		revision.Tree, err = untar(archive)
	}
	if err != nil {
		return Revision{}, remote.Scrub(fmt.Errorf("the artifact of GitRepository %s: %w", ref.Name, err), "")
	}
	return revision, nil
}

func downloadArtifact(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	// With no proxy, as the address is inside the cluster, and with the bytes as they were hashed.
	response, err := bounded{&http.Transport{DisableKeepAlives: true, DisableCompression: true}}.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

func verify(archive []byte, digest string) error {
	algorithm, want, _ := strings.Cut(digest, ":")
	start, supported := map[string]func() hash.Hash{"sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New}[algorithm]
	if !supported {
		return fmt.Errorf("its digest %q is none of sha256, sha384 and sha512", digest)
	}
	sum := start()
	if sum.Write(archive); hex.EncodeToString(sum.Sum(nil)) != want {
		return fmt.Errorf("the download does not match the digest %s", digest)
	}
	return nil
}

func untar(archive []byte) (Tree, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	tree, entries := memoryTree{}, tar.NewReader(&limited{unzipped, maxUnpacked, errUnpacked})
	for range maxEntries {
		header, err := entries.Next()
		var data []byte
		switch {
		case errors.Is(err, io.EOF):
			return tree, nil
		case err != nil:
			return nil, err
		case !filepath.IsLocal(header.Name):
			return nil, fmt.Errorf("%q is outside the repository", header.Name)
		case header.Typeflag == tar.TypeDir:
			continue
		case header.Typeflag != tar.TypeReg:
			tree[clean(header.Name)] = nil
			continue
		case header.Size > maxFile:
			err = errFile
		default:
			if data, err = io.ReadAll(entries); err != nil {
				return nil, err
			}
		}
		tree[clean(header.Name)] = func() ([]byte, error) { return data, err }
	}
	return nil, errUnpacked
}
