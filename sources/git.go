package sources

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/remote"
)

// origin is a remote repository, and the way to connect to it.
type origin struct {
	connect func(context.Context) (session, error)
	// credential is scrubbed from every error.
	credential string
}

// session is one connection to git-upload-pack. Nebula speaks that protocol itself,
// because a clone could neither stop after the list of refs nor limit what it unpacks.
type session interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	io.Closer
}

func httpOrigin(url string, roundTripper http.RoundTripper, auth transport.AuthMethod, credential string) origin {
	connect := func(context.Context) (session, error) {
		endpoint, err := transport.NewEndpoint(strings.TrimRight(url, "/"))
		if err != nil {
			return nil, err
		}
		client := githttp.NewClient(&http.Client{Transport: limitedTransport{roundTripper}})
		return client.NewUploadPackSession(endpoint, auth)
	}
	return origin{connect: connect, credential: credential}
}

// fetch returns the revision that a ref points at. Its errors are fit to show to a user.
func (o origin) fetch(ctx context.Context, ref v1alpha1.GitRef, knownDigest string) (Revision, error) {
	revision, err := o.fetchRevision(ctx, ref, knownDigest)
	if err != nil {
		return Revision{}, o.explain(err)
	}
	return revision, nil
}

func (o origin) explain(err error) error {
	denials := []error{
		transport.ErrAuthenticationRequired,
		transport.ErrAuthorizationFailed,
		transport.ErrRepositoryNotFound,
	}
	for _, denial := range denials {
		if errors.Is(err, denial) {
			return fmt.Errorf("%w: check the URL, and that the credentials may read the repository", denial)
		}
	}
	if errors.Is(err, errDownloadTooLarge) || errors.Is(err, errRevisionTooLarge) {
		// This is a fault of the revision: a retry cannot help, only another commit.
		return Faults{{Message: err.Error()}}
	}
	return remote.Scrub(err, o.credential)
}

func (o origin) fetchRevision(ctx context.Context, ref v1alpha1.GitRef, knownDigest string) (Revision, error) {
	if ref.Commit != "" {
		// A commit cannot move, so the server need not be asked again.
		if revision := pinnedTarget(ref).revision(); revision.Digest == knownDigest {
			return revision, nil
		}
	}

	server, err := o.connect(ctx)
	if err != nil {
		return Revision{}, err
	}
	defer server.Close()

	advertised, err := listRefs(ctx, server)
	if err != nil {
		return Revision{}, err
	}
	target, err := resolve(ref, advertised)
	if err != nil {
		return Revision{}, err
	}
	revision := target.revision()
	if revision.Digest == knownDigest {
		return revision, nil
	}

	pack, err := downloadPack(ctx, server, packRequest(target, ref.Branch, advertised))
	if err != nil {
		return Revision{}, fmt.Errorf("fetch %s: %w", revision.Name, err)
	}
	revision.Tree, err = treeInPack(pack, target.commit)
	return revision, err
}

// listRefs returns the server's refs. An empty repository has none, and is no error.
func listRefs(ctx context.Context, server session) (*packp.AdvRefs, error) {
	advertised, err := server.AdvertisedReferencesContext(ctx)
	if errors.Is(err, transport.ErrEmptyRemoteRepository) {
		return packp.NewAdvRefs(), nil
	}
	return advertised, err
}

// packRequest asks for one commit with no history and no large files, as far as the server allows.
func packRequest(target target, branch string, advertised *packp.AdvRefs) *packp.UploadPackRequest {
	offered := advertised.Capabilities
	request := packp.NewUploadPackRequestFromCapabilities(offered)

	// Set fails only for a capability that needs an argument, and none of these does.
	if offered.Supports(capability.NoProgress) {
		_ = request.Capabilities.Set(capability.NoProgress)
	}
	if offered.Supports(capability.Filter) {
		_ = request.Capabilities.Set(capability.Filter)
		request.Filter = packp.FilterBlobLimit(maxFile+1, packp.BlobLimitPrefixNone)
	}

	isTip := slices.Contains(slices.Collect(maps.Values(advertised.References)), target.want)
	if !isTip && !offered.Supports(capability.AllowReachableSHA1InWant) {
		// This server gives an older commit only as part of a branch's history.
		request.Wants = branchTips(advertised, branch)
		return request
	}

	request.Wants = []plumbing.Hash{target.want}
	if offered.Supports(capability.Shallow) {
		_ = request.Capabilities.Set(capability.Shallow)
		request.Depth = packp.DepthCommits(1)
	}
	return request
}

// branchTips returns the tip of one branch, or of every branch if none is named.
func branchTips(advertised *packp.AdvRefs, branch string) []plumbing.Hash {
	var tips []plumbing.Hash
	for reference, tip := range advertised.References {
		name, isBranch := strings.CutPrefix(reference, branchPrefix)
		if isBranch && (branch == "" || name == branch) {
			tips = append(tips, tip)
		}
	}
	return tips
}

func downloadPack(ctx context.Context, server session, request *packp.UploadPackRequest) ([]byte, error) {
	response, err := server.UploadPack(ctx, request)
	if err != nil {
		return nil, err
	}
	defer response.Close()

	switch {
	case request.Capabilities.Supports(capability.Sideband64k):
		return io.ReadAll(sideband.NewDemuxer(sideband.Sideband64k, response))
	case request.Capabilities.Supports(capability.Sideband):
		return io.ReadAll(sideband.NewDemuxer(sideband.Sideband, response))
	default:
		return io.ReadAll(response)
	}
}

func treeInPack(pack []byte, hash plumbing.Hash) (Tree, error) {
	objects, err := unpack(pack)
	if err != nil {
		return nil, err
	}
	commit, err := object.GetCommit(objects, hash)
	if err != nil {
		return nil, fmt.Errorf("the repository has no commit %s", hash)
	}
	return CommitTree(commit)
}
