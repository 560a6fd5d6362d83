package runpod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// The statuses of a pod that matter to Nebula. A pod is RUNNING from its creation, also while it pulls.
const (
	statusRunning    = "RUNNING"
	statusExited     = "EXITED"
	statusError      = "ERROR"
	statusTerminated = "TERMINATED"
)

const maxNameLength = 191

var errNoPodInAnswer = errors.New("RunPod's answer names no pod")

// pod is the part of RunPod's record that Nebula reads.
type pod struct {
	disks
	ID        string
	Name      string
	Status    string
	Cost      price
	Ports     []string
	GPU       struct{ ID string }
	CreatedAt time.Time
	StartedAt time.Time
	// Runtime is nil until the container is up. It is also nil in lists, and whenever the host is slow to answer RunPod.
	Runtime *struct {
		Uptime float64
		Ports  []publicPort
	}
}

func (p pod) stopped() bool { return p.Status == statusExited || p.Status == statusError }

// neverStarted reports whether RunPod itself says that the pod is still being prepared for its first start.
func (p pod) neverStarted() bool {
	return p.Status != statusRunning && !p.stopped() && p.StartedAt.IsZero()
}

// uptime is zero unless RunPod reports that the container has run.
func (p pod) uptime() time.Duration {
	if p.Runtime == nil {
		return 0
	}
	return time.Duration(p.Runtime.Uptime * float64(time.Second))
}

// endpoint returns the URLs of the pod's ports at RunPod's proxy.
func (p pod) endpoint() string {
	var urls []string
	for _, port := range p.Ports {
		if number, proxied := strings.CutSuffix(port, "/http"); proxied {
			urls = append(urls, fmt.Sprintf("https://%s-%s.proxy.runpod.net", p.ID, number))
		}
	}
	return strings.Join(urls, ",")
}

// claimName identifies a claim at RunPod. It is the name of the claim's registry login.
func claimName(ref providers.Ref) string { return "nebula_" + ref.Install + "_" + string(ref.Claim) }

// nameOf returns the name of a claim's pod. It has the Pod's UID, if that is known and fits. With the agent it ends in the key's generation.
func nameOf(ref providers.Ref, agent *providers.AgentLaunch) string {
	var generation string
	if agent != nil {
		generation = "_" + agent.KeyGeneration
	}

	name := claimName(ref) + "_" + string(ref.Pod) + generation
	if len(name) > maxNameLength {
		name = claimName(ref) + "_" + generation
	}
	return strings.TrimSuffix(name, "_")
}

// keyGeneration is empty unless the pod runs the agent.
func (p pod) keyGeneration() string {
	if parts := strings.Split(p.Name, "_"); len(parts) == 5 {
		return parts[4]
	}
	return ""
}

// refOf is the inverse of nameOf and claimName. The ref is empty if Nebula did not make the name.
func refOf(name string) providers.Ref {
	parts := strings.Split(name, "_")
	if len(parts) < 3 || len(parts) > 5 || parts[0] != "nebula" || parts[1] == "" {
		return providers.Ref{}
	}
	ref := providers.Ref{Install: parts[1], Claim: types.UID(parts[2])}
	if len(parts) > 3 {
		ref.Pod = types.UID(parts[3])
	}
	return ref
}

// listPods returns all of the account's pods, or an error.
func (a *api) listPods(ctx context.Context, priority priority) ([]pod, error) {
	return listAll(ctx, a, priority, "/pods", func(p page) *[]pod { return p.Pods })
}

// locate returns the API client and a claim's pod, or ErrNotFound.
func (p *provider) locate(ctx context.Context, priority priority, ref providers.Ref) (*api, pod, error) {
	a, err := p.api.Get(ctx)
	if err != nil {
		return nil, pod{}, err
	}

	var found pod
	if ref.ID != "" {
		found, err = a.podByID(ctx, priority, ref.ID)
	} else {
		found, err = a.podByClaim(ctx, priority, ref)
	}
	if err == nil {
		a.account.found(ref.Account)
	}
	if foreign := a.account.check(ref.Account); foreign != nil && errors.Is(err, providers.ErrNotFound) {
		return nil, pod{}, fmt.Errorf("look for the pod: %w", foreign)
	}
	return a, found, err
}

// recall is locate without a call, for a pod whose watch has seen it start or end.
func (p *provider) recall(ctx context.Context, priority priority, ref providers.Ref) (*api, pod, error) {
	a, err := p.api.Get(ctx)
	if err != nil {
		return nil, pod{}, err
	}
	w := p.watched(ref.ID)
	if w == nil || w.ref.Account != a.account.name {
		return p.locate(ctx, priority, ref)
	}
	if seen := w.seen(); !seen.started && !seen.settled() {
		return p.locate(ctx, priority, ref)
	}
	latest, _ := w.record()
	return a, latest, nil
}

// podByID returns ErrNotFound for a pod that is unknown or terminated.
func (a *api) podByID(ctx context.Context, priority priority, id string) (pod, error) {
	var found pod
	err := a.call(ctx, priority, http.MethodGet, "/pods/"+url.PathEscape(id), nil, &found)
	switch {
	case statusOf(err) == http.StatusNotFound:
		return pod{}, providers.ErrNotFound
	case err != nil:
		return pod{}, err
	case found.ID == "":
		return pod{}, errNoPodInAnswer
	case found.Status == statusTerminated:
		return pod{}, providers.ErrNotFound
	default:
		return found, nil
	}
}

// podByClaim returns a claim's first pod that is not terminated, or ErrNotFound.
func (a *api) podByClaim(ctx context.Context, priority priority, ref providers.Ref) (pod, error) {
	pods, err := a.listPods(ctx, priority)
	if err != nil {
		return pod{}, err
	}
	for _, candidate := range pods {
		owner := refOf(candidate.Name)
		if owner.Install == ref.Install && owner.Claim == ref.Claim && candidate.Status != statusTerminated && candidate.ID != "" {
			return candidate, nil
		}
	}
	return pod{}, providers.ErrNotFound
}

// recordOf returns what RunPod's own record says of a pod. A pod is billed from its creation.
func (a *api) recordOf(ref providers.Ref, pod pod) providers.Instance {
	ref.ID = pod.ID
	ref.Pod = cmp.Or(ref.Pod, refOf(pod.Name).Pod)
	ref.Account = a.account.name
	return providers.Instance{
		Ref:       ref,
		State:     providers.Running,
		CreatedAt: pod.CreatedAt,
		StartedAt: pod.CreatedAt,
		Rate:      catalog.Rate(pod.Cost),
		Extras:    pod.extras(),
		Endpoint:  pod.endpoint(),
		Unsure:    pod.stopped(),

		AcceleratorID: pod.GPU.ID,
		Agent:         providers.AgentRecord{KeyGeneration: pod.keyGeneration()},
	}
}

// instanceOf joins RunPod's record of a pod with what its log has shown, and starts a watch on that log.
// A stopped pod counts as exited only once its log has been read, which may hold the command's result.
func (p *provider) instanceOf(a *api, ref providers.Ref, pod pod) providers.Instance {
	instance := a.recordOf(ref, pod)
	p.watchOf(instance.Ref, pod).show(&instance, pod)
	return instance
}
