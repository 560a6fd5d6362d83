package images

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
)

var login = providers.RegistryLogin{Username: "ci", Password: "secret"}

// fixture is a resolver on a fake clock, and a private registry on loopback.
type fixture struct {
	*testing.T
	resolver *Resolver
	clock    *testingclock.FakeClock
	// image is a tag in the registry, and heads counts the requests for it.
	image string
	heads atomic.Int32
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, clock: testingclock.NewFakeClock(time.Date(2026, 12, 22, 0, 0, 0, 0, time.UTC))}
	f.resolver = NewResolver(f.clock)
	open := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != login.Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "what only this server's users may read", http.StatusUnauthorized)
			return
		}
		if r.Method == http.MethodHead && strings.Contains(r.URL.Path, "/manifests/") {
			f.heads.Add(1)
		}
		open.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.image = server.Listener.Addr().String() + "/team/train:v1"
	return f
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// push puts a new image under the tag, and returns its name by digest.
func (f *fixture) push() string {
	image, err := random.Image(16, 1)
	f.ok(err)
	tag, err := name.NewTag(f.image)
	f.ok(err)
	f.ok(remote.Write(tag, image, remote.WithAuth(&authn.Basic{Username: login.Username, Password: login.Password})))
	digest, err := image.Digest()
	f.ok(err)
	f.heads.Store(0)
	return strings.TrimSuffix(f.image, ":v1") + "@" + digest.String()
}

// request is that of a Pod which was created just now.
func (f *fixture) request(pod string) Request {
	return Request{Pod: v1alpha1.PodRef{Name: pod}, Image: f.image, Login: &login, NotBefore: f.clock.Now()}
}

// resolve asks again when it is woken, as placement does.
func (f *fixture) resolve(request Request) (string, error) {
	image, err := f.read(request)
	return image.Pinned, err
}

func (f *fixture) read(request Request) (Image, error) {
	image, err := f.resolver.Resolve(f.Context(), request)
	if !errors.Is(err, ErrPending) {
		return image, err
	}
	if woken := <-f.resolver.Answered(); woken.Object != request.Pod {
		f.Fatalf("%v was woken", woken.Object)
	}
	return f.resolver.Resolve(f.Context(), request)
}

func (f *fixture) gets(request Request, want string) {
	f.Helper()
	if got, err := f.resolve(request); got != want || err != nil {
		f.Errorf("Pod %s got %q, %v; want %q", request.Pod.Name, got, err, want)
	}
}

func TestAPodGetsTheImageThatWasPushedJustBeforeIt(t *testing.T) {
	f := newFixture(t)
	for _, pod := range []string{"first", "second"} {
		pushed := f.push()
		f.gets(f.request(pod), pushed)
	}
}

func TestOlderPodsShareAnAnswerForAWhile(t *testing.T) {
	f := newFixture(t)
	pushed := f.push()
	var requests []Request
	for i := range 100 {
		requests = append(requests, f.request(fmt.Sprint(i)))
	}
	f.clock.Step(time.Second)
	for _, request := range requests {
		f.gets(request, pushed)
	}
	if f.heads.Load() != 1 {
		t.Errorf("the registry was asked %d times", f.heads.Load())
	}

	pushed = f.push()
	f.clock.Step(keepFor + time.Second)
	f.gets(requests[0], pushed)
}

func TestAnImageWithADigestNeedsNoRegistry(t *testing.T) {
	f := newFixture(t)
	request := f.request("pod")
	request.Image = "127.0.0.1:0/train@sha256:" + strings.Repeat("0", 64)
	f.gets(request, request.Image)
}

func TestWhyThereIsNoDigest(t *testing.T) {
	f := newFixture(t)
	pushed := f.push()
	older := f.request("older")
	f.clock.Step(time.Second)
	f.gets(older, pushed)

	for want, change := range map[string]func(*Request){
		"its registry has no such image":                         func(r *Request) { r.Image += "-typo" },
		"its registry answers the manager with 401 Unauthorized": func(r *Request) { r.Login = nil },
		"its registry does not answer the manager":               func(r *Request) { r.Image = "127.0.0.1:0/train" },
		"it is not a valid name for an image":                    func(r *Request) { r.Image = "127.0.0.1:0/Train me" },
	} {
		request := older
		change(&request)
		if got, err := f.resolve(request); got != "" || fmt.Sprint(err) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestALinkLocalAddressIsNotDialled(t *testing.T) {
	for address, refused := range map[string]bool{"169.254.0.1:80": true, "[::ffff:169.254.0.1]:80": true, "10.0.0.7:5000": false} {
		if err := refuseLinkLocal("tcp", address, nil); (err != nil) != refused {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestTheAgentGetsTheConfigOfItsOwnArchitecture(t *testing.T) {
	f := newFixture(t)
	index := v1.ImageIndex(empty.Index)
	for architecture, entrypoint := range map[string]string{"amd64": "serve", "arm64": "other", "huge": strings.Repeat("x", maxKeptBytes)} {
		image, err := mutate.Config(empty.Image, v1.Config{Entrypoint: []string{entrypoint}, User: "app", Env: []string{"KEY=private", "HOME=/own"}})
		f.ok(err)
		platform := &v1.Platform{OS: "linux", Architecture: architecture}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	tag, err := name.NewTag(f.image)
	f.ok(err)
	f.ok(remote.WriteIndex(tag, index, remote.WithAuth(login.Authenticator())))

	request := f.request("train")
	request.ConfigFor = "amd64"
	want := &v1alpha1.ImageConfig{Entrypoint: []string{"serve"}, User: "app", Home: "/own"}
	byTag, err := f.read(request)
	f.ok(err)
	request.Image = byTag.Pinned
	byDigest, err := f.read(request)
	f.ok(err)
	if !cmp.Equal(byTag.Config, want) || !cmp.Equal(byDigest, byTag) {
		t.Errorf("got %+v and %+v", byTag, byDigest)
	}

	request.ConfigFor = "huge"
	if image, err := f.read(request); !errors.Is(err, errTooLarge) || image.Pinned != byTag.Pinned || image.Config != nil {
		t.Errorf("got %+v, %v", image, err)
	}
}
