package sources

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	_ "crypto/sha256" // The digest package offers only the hashes that are linked in.
	_ "crypto/sha512" // This one provides SHA-384 too.
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/opencontainers/go-digest"
)

// artifactTree downloads a Flux artifact, checks its digest, and returns its files.
func artifactTree(ctx context.Context, artifact *meta.Artifact) (Tree, error) {
	archive, err := downloadArtifact(ctx, artifact.URL)
	if err != nil {
		return nil, err
	}
	if err := verifyDigest(archive, artifact.Digest); err != nil {
		return nil, err
	}
	return untar(archive)
}

func downloadArtifact(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}

	// The transport uses no proxy, as the address is inside the cluster. It does not
	// decompress either, as the digest is of the compressed bytes.
	transport := limitedTransport{&http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

func verifyDigest(archive []byte, want string) error {
	name, _, _ := strings.Cut(want, ":")
	algorithm := digest.Algorithm(name)
	if !algorithm.Available() {
		return fmt.Errorf("its digest %q is none of sha256, sha384 and sha512", want)
	}
	if algorithm.FromBytes(archive).String() != want {
		return fmt.Errorf("the download does not match the digest %s", want)
	}
	return nil
}

// untar reads a gzipped tar archive into memory.
func untar(archive []byte) (Tree, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	reader := tar.NewReader(limitReader(unzipped, maxUnpacked, errRevisionTooLarge))

	tree := memoryTree{}
	for range maxEntries {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return tree, nil
		}
		if err != nil {
			return nil, err
		}
		if err := addTarEntry(tree, header, reader); err != nil {
			return nil, err
		}
	}
	return nil, errRevisionTooLarge
}

func addTarEntry(tree memoryTree, header *tar.Header, content io.Reader) error {
	if !filepath.IsLocal(header.Name) {
		return fmt.Errorf("%q is outside the repository", header.Name)
	}
	if header.Typeflag == tar.TypeDir {
		return nil
	}

	name := cleanPath(header.Name)
	switch {
	case header.Typeflag != tar.TypeReg:
		tree.addLink(name)
	case header.Size > maxFile:
		// A large file is a fault only if something reads it.
		tree[name] = func() ([]byte, error) { return nil, errFileTooLarge }
	default:
		data, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		tree[name] = func() ([]byte, error) { return data, nil } //nolint:unparam // The tree sets the signature.
	}
	return nil
}
