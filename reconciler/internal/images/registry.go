package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

const (
	// askTimeout is how long a registry may take over an image's digest, and again over its config.
	askTimeout = 5 * time.Second
	// maxConfigBytes bounds what is read of a config, and maxKeptBytes what goes into a claim.
	maxConfigBytes = 4 << 20
	maxKeptBytes   = 64 << 10
)

var errTooLarge = errors.New("its config is too large")

// ErrNotFound means that the registry has answered, and has no such image.
var ErrNotFound = errors.New("its registry has no such image")

var registries = &http.Transport{
	Proxy:           http.ProxyFromEnvironment,
	DialContext:     (&net.Dialer{Control: refuseLinkLocal}).DialContext,
	IdleConnTimeout: time.Minute,
}

// refuseLinkLocal keeps an image's name from leading the manager to its node's metadata service.
func refuseLinkLocal(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err == nil && target.Addr().Unmap().IsLinkLocalUnicast() {
		return errors.New("a link-local address is no registry")
	}
	return err
}

// askRegistry finds a digest with a HEAD request, which registries do not count as a pull.
func askRegistry(ctx context.Context, asked subject) (Image, error) {
	reference, err := name.ParseReference(asked.image)
	if err != nil {
		return Image{}, errors.New("it is not a valid name for an image")
	}
	options := []remote.Option{remote.WithAuth(asked.login.Authenticator()), remote.WithTransport(registries)}

	var image Image
	if strings.Contains(asked.image, "@") {
		image.Pinned = asked.image
	}
	headCtx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	manifest, err := remote.Head(reference, append(options, remote.WithContext(headCtx))...)
	if err != nil {
		return image, explain(err)
	}
	// Some clouds refuse a name that has both a tag and a digest.
	image.Pinned = cmp.Or(image.Pinned, strings.TrimSuffix(asked.image, ":"+reference.Identifier())+"@"+manifest.Digest.String())
	if asked.configFor == "" {
		return image, nil
	}

	ctx, cancel = context.WithTimeout(ctx, askTimeout)
	defer cancel()
	options = append(options, remote.WithContext(ctx), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: asked.configFor}))
	image.Config, err = readConfig(reference.Context().Digest(manifest.Digest.String()), options)
	return image, err
}

func readConfig(digest name.Digest, options []remote.Option) (*v1alpha1.ImageConfig, error) {
	image, err := remote.Image(digest, options...)
	if err != nil {
		return nil, explain(err)
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, explain(err)
	}
	if manifest.Config.Size <= 0 || manifest.Config.Size > maxConfigBytes {
		return nil, errTooLarge
	}
	file, err := image.ConfigFile()
	if err != nil {
		return nil, explain(err)
	}
	config := v1alpha1.ImageConfig(providers.ImageOf(file.Config))
	if len(fmt.Sprint(config)) > maxKeptBytes {
		return nil, errTooLarge
	}
	return &config, nil
}

// explain leaves out what the server said. The Pod's author chose the server, and may have no right to read it.
func explain(err error) error {
	refusal, answered := errors.AsType[*transport.Error](err)
	switch {
	case !answered:
		return errors.New("its registry does not answer the manager")
	case refusal.StatusCode == http.StatusNotFound && refusal.Request.Method == http.MethodHead:
		return ErrNotFound
	default:
		return fmt.Errorf("its registry answers the manager with %d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode))
	}
}
