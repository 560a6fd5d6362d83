package modal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	sdk "github.com/modal-labs/modal-client/go"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	buildTimeout = time.Hour
	// builtTTL is how long the result of a successful build is reused.
	builtTTL = 10 * time.Minute
	// rejectedTTL is how long the result of a build that Modal rejected is reused.
	rejectedTTL = 15 * time.Second
)

// imageKey identifies a build. It includes the registry login, so that a Pod
// cannot run a private image that another Pod's login pulled.
type imageKey struct {
	name         string
	login        providers.RegistryLogin
	noEntrypoint bool
}

// imageBuild is Modal's import of an image, which can take far longer than one Launch.
type imageBuild struct {
	// done is closed once id and err are set.
	done chan struct{}
	id   string
	err  error
	// expires is guarded by the session's lock, and is zero until the build is done.
	expires time.Time
}

// imageID returns the id of the workload's image, or a Throttled refusal if the import needs more time.
func (s *session) imageID(ctx context.Context, clock clock.Clock, app *sdk.App, workload providers.Workload) (string, error) {
	key := imageKey{name: workload.Image, noEntrypoint: len(workload.Command) > 0}
	if workload.Registry != nil {
		key.login = *workload.Registry
	}
	build := s.findOrStartBuild(ctx, clock, app, key)

	timer := clock.NewTimer(maxLaunchWait)
	defer timer.Stop()
	select {
	case <-build.done:
		return build.id, build.err
	case <-timer.C():
	case <-ctx.Done():
	}
	return "", &providers.Refusal{Kind: providers.Throttled, Message: "Modal is still importing the image", RetryAfter: time.Second}
}

// findOrStartBuild returns the image's build. A new build runs in the background, and outlives ctx.
func (s *session) findOrStartBuild(ctx context.Context, clock clock.Clock, app *sdk.App, key imageKey) *imageBuild {
	s.mu.Lock()
	defer s.mu.Unlock()

	maps.DeleteFunc(s.builds, func(_ imageKey, build *imageBuild) bool {
		return !build.expires.IsZero() && clock.Now().After(build.expires)
	})
	if build := s.builds[key]; build != nil {
		return build
	}

	build := &imageBuild{done: make(chan struct{})}
	s.builds[key] = build
	go s.runBuild(context.WithoutCancel(ctx), clock, app, key, build)
	return build
}

func (s *session) runBuild(ctx context.Context, clock clock.Clock, app *sdk.App, key imageKey, build *imageBuild) {
	defer close(build.done)
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()

	build.id, build.err = s.importImage(ctx, app, key)
	rejection, rejected := errors.AsType[sdk.RemoteError](build.err)
	// Any other failure expires at once, so that the next launch tries again.
	var ttl time.Duration
	switch {
	case rejected:
		build.err = &providers.Refusal{Kind: providers.BadWorkload, Message: fmt.Sprintf("%.500s", rejection.Exception)}
		ttl = rejectedTTL
	case build.err == nil:
		ttl = builtTTL
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	build.expires = clock.Now().Add(ttl)
}

// importImage has Modal pull the image from its registry, and returns Modal's id for it.
func (s *session) importImage(ctx context.Context, app *sdk.App, key imageKey) (string, error) {
	var params sdk.ImageFromRegistryParams
	if key.login != (providers.RegistryLogin{}) {
		login := map[string]string{"REGISTRY_USERNAME": key.login.Username, "REGISTRY_PASSWORD": key.login.Password}
		secret, err := s.sdk.Secrets.FromMap(ctx, login, nil)
		if err != nil {
			return "", err
		}
		params.Secret = secret
	}

	image := s.sdk.Images.FromRegistry(key.name, &params)
	if key.noEntrypoint {
		image = image.DockerfileCommands([]string{"ENTRYPOINT []"}, nil)
	}
	built, err := image.Build(ctx, app, nil)
	if err != nil {
		return "", err
	}
	return built.ImageID, nil
}
