package modal

import (
	"context"
	"maps"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	buildTimeout = time.Hour
	// builtTTL is how long the result of a successful build is reused. So it is also how often a tag is pulled again.
	builtTTL = 10 * time.Minute
	// rejectedTTL is how long the result of a build that Modal rejected is reused.
	rejectedTTL = 15 * time.Second
)

// imageKey identifies a build. It includes the registry login, so that a Pod
// cannot run a private image that another Pod's login pulled.
type imageKey struct {
	appID string
	// name is the whole reference, with its tag or digest.
	name         string
	login        providers.RegistryLogin
	noEntrypoint bool
	usesCmd      bool
}

// mountKey identifies the mount that has the agent, by its App.
type mountKey string

// builder makes an image or a mount at Modal, and returns its id.
type builder func(context.Context) (string, error)

// imageBuild is Modal's import of an image, or the upload of the agent, which can take far longer than one Launch.
type imageBuild struct {
	// done is closed once id and err are set.
	done chan struct{}
	id   string
	err  error
	// expires is guarded by the session's lock, and is zero until the build is done.
	expires time.Time
}

// imageID returns the id of the workload's image, or a Throttled refusal if the import needs more time.
func (s *session) imageID(ctx context.Context, clock clock.Clock, appID string, workload providers.Workload) (string, error) {
	key := imageKey{
		appID:        appID,
		name:         workload.Image,
		noEntrypoint: len(workload.Command) > 0,
		usesCmd:      len(workload.Command) == 0 && len(workload.Args) == 0,
	}
	if workload.Registry != nil {
		key.login = *workload.Registry
	}
	return s.awaitBuild(ctx, clock, key, func(ctx context.Context) (string, error) { return s.importImage(ctx, key) })
}

// mountID is imageID for the mount that has the agent.
func (s *session) mountID(ctx context.Context, clock clock.Clock, appID string, program providers.AgentProgram) (string, error) {
	return s.awaitBuild(ctx, clock, mountKey(appID), func(ctx context.Context) (string, error) { return s.mountAgent(ctx, appID, program) })
}

// awaitBuild takes an imageKey or a mountKey.
func (s *session) awaitBuild(ctx context.Context, clock clock.Clock, key any, run builder) (string, error) {
	build := s.findOrStartBuild(ctx, clock, key, run)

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

// findOrStartBuild returns the key's build. A new build runs in the background, and outlives ctx.
func (s *session) findOrStartBuild(ctx context.Context, clock clock.Clock, key any, run builder) *imageBuild {
	s.mu.Lock()
	defer s.mu.Unlock()

	maps.DeleteFunc(s.builds, func(_ any, build *imageBuild) bool {
		return !build.expires.IsZero() && clock.Now().After(build.expires)
	})
	if build := s.builds[key]; build != nil {
		return build
	}

	build := &imageBuild{done: make(chan struct{})}
	s.builds[key] = build
	go s.runBuild(context.WithoutCancel(ctx), clock, run, build)
	return build
}

func (s *session) runBuild(ctx context.Context, clock clock.Clock, run builder, build *imageBuild) {
	defer close(build.done)
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()

	build.id, build.err = run(ctx)

	// Any other failure expires at once, so that the next launch tries again.
	var ttl time.Duration
	switch {
	case providers.Refused(build.err, providers.BadWorkload):
		ttl = rejectedTTL
	case build.err == nil:
		ttl = builtTTL
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	build.expires = clock.Now().Add(ttl)
}

// forgetImages makes the next launch import its image again, and make a new mount.
func (s *session) forgetImages() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.builds)
}
