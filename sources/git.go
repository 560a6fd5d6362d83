package sources

import (
	"cmp"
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

// origin is a repository, and a way in.
type origin struct {
	open func(context.Context) (session, error)
	// credential must stay out of every error.
	credential string
}

// session is one conversation with git-upload-pack. It is spoken directly, as a
// clone could neither stop after the list of refs nor bound what it unpacks.
type session interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	io.Closer
}

func httpRemote(url string, through http.RoundTripper, auth transport.AuthMethod, credential string) origin {
	return origin{credential: credential, open: func(context.Context) (session, error) {
		endpoint, err := transport.NewEndpoint(strings.TrimRight(url, "/"))
		if err != nil {
			return nil, err
		}
		return githttp.NewClient(&http.Client{Transport: bounded{through}}).NewUploadPackSession(endpoint, auth)
	}}
}

func (r origin) fetch(ctx context.Context, ref v1alpha1.GitRef, known string) (Revision, error) {
	revision, err := r.converse(ctx, ref, known)
	for _, denied := range []error{transport.ErrAuthenticationRequired, transport.ErrAuthorizationFailed, transport.ErrRepositoryNotFound} {
		if errors.Is(err, denied) {
			return Revision{}, fmt.Errorf("%w: check the URL, and that the credentials may read the repository", denied)
		}
	}
	if errors.Is(err, errDownload) || errors.Is(err, errUnpacked) {
		// Only another commit can mend it.
		return Revision{}, Faults{{Message: err.Error()}}
	}
	return revision, remote.Scrub(err, r.credential)
}

func (r origin) converse(ctx context.Context, ref v1alpha1.GitRef, known string) (Revision, error) {
	if revision := pinned(ref).revision(); ref.Commit != "" && revision.Digest == known {
		return revision, nil
	}
	s, err := r.open(ctx)
	if err != nil {
		return Revision{}, err
	}
	defer s.Close()
	advertised, err := s.AdvertisedReferencesContext(ctx)
	if errors.Is(err, transport.ErrEmptyRemoteRepository) {
		advertised = packp.NewAdvRefs()
	} else if err != nil {
		return Revision{}, err
	}
	target, err := resolve(ref, advertised)
	revision := target.revision()
	if err != nil || revision.Digest == known {
		return revision, err
	}
	pack, err := download(ctx, s, requestFor(target, ref.Branch, advertised))
	if err != nil {
		return Revision{}, fmt.Errorf("fetch %s: %w", revision.Name, err)
	}
	objects, err := unpack(pack)
	if err != nil {
		return Revision{}, err
	}
	commit, err := object.GetCommit(objects, target.commit)
	if err != nil {
		return Revision{}, fmt.Errorf("the repository has no commit %s", target.commit)
	}
	revision.Tree, err = CommitTree(commit)
	return revision, err
}

// requestFor asks for one commit with no history and no large files, as far as the server allows.
func requestFor(t target, branch string, advertised *packp.AdvRefs) *packp.UploadPackRequest {
	offered := advertised.Capabilities
	request := packp.NewUploadPackRequestFromCapabilities(offered)
	use := func(c capability.Capability) bool { return offered.Supports(c) && request.Capabilities.Set(c) == nil }
	use(capability.NoProgress)
	if use(capability.Filter) {
		request.Filter = packp.FilterBlobLimit(maxFile+1, packp.BlobLimitPrefixNone)
	}
	request.Wants = []plumbing.Hash{t.want}
	if !offered.Supports(capability.AllowReachableSHA1InWant) && !slices.Contains(slices.Collect(maps.Values(advertised.References)), t.want) {
		// This server gives an older commit only as part of a branch's history.
		request.Wants = nil
		for name, tip := range advertised.References {
			if strings.HasPrefix(name, branches) && name == branches+cmp.Or(branch, name[len(branches):]) {
				request.Wants = append(request.Wants, tip)
			}
		}
	} else if use(capability.Shallow) {
		request.Depth = packp.DepthCommits(1)
	}
	return request
}

func download(ctx context.Context, s session, request *packp.UploadPackRequest) ([]byte, error) {
	response, err := s.UploadPack(ctx, request)
	if err != nil {
		return nil, err
	}
	defer response.Close()
	var pack io.Reader = response
	if request.Capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, response)
	} else if request.Capabilities.Supports(capability.Sideband) {
		pack = sideband.NewDemuxer(sideband.Sideband, response)
	}
	return io.ReadAll(pack)
}
