package runpod

import (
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

// The statuses of a pod that matter to Nebula. With any other, the pod has not started yet.
const (
	statusRunning    = "RUNNING"
	statusExited     = "EXITED"
	statusError      = "ERROR"
	statusTerminated = "TERMINATED"
)

var errNoPodInAnswer = errors.New("RunPod's answer names no pod")

// pod is the part of RunPod's record that Nebula reads.
type pod struct {
	ID        string
	Name      string
	Status    string
	Cost      price
	Ports     []string
	CreatedAt time.Time
	StartedAt time.Time
}

// startTime returns when the pod started, or when it was created if RunPod gives no later time.
func (p pod) startTime() time.Time {
	if p.StartedAt.After(p.CreatedAt) {
		return p.StartedAt
	}
	return p.CreatedAt
}

// endpoint returns the URLs of the pod's ports at RunPod's proxy.
func (p pod) endpoint() string {
	var urls []string
	for _, port := range p.Ports {
		urls = append(urls, fmt.Sprintf("https://%s-%s.proxy.runpod.net", p.ID, strings.TrimSuffix(port, "/http")))
	}
	return strings.Join(urls, ",")
}

// nameOf returns the name of a claim's pod, which its registry login has too.
func nameOf(ref providers.Ref) string { return "nebula_" + ref.Install + "_" + string(ref.Claim) }

// refOf is the inverse of nameOf. The ref is empty if Nebula did not make the name.
func refOf(name string) providers.Ref {
	parts := strings.Split(name, "_")
	if len(parts) != 3 || parts[0] != "nebula" || parts[1] == "" {
		return providers.Ref{}
	}
	return providers.Ref{Install: parts[1], Claim: types.UID(parts[2])}
}

// podPage is one page of the account's pods.
type podPage struct {
	// Pods is nil if the answer has no list at all, which must not pass for an empty list.
	Pods       *[]pod
	Pagination struct {
		NextCursor  string
		HasNextPage bool
	}
}

// listPods returns all of the account's pods, or an error.
func (a *api) listPods(ctx context.Context) ([]pod, error) {
	var pods []pod
	query := ""
	for {
		var page podPage
		if err := a.call(ctx, http.MethodGet, "/pods"+query, nil, &page); err != nil {
			return nil, err
		}
		nextQuery := "?cursor=" + url.QueryEscape(page.Pagination.NextCursor)
		stuck := page.Pagination.HasNextPage && (page.Pagination.NextCursor == "" || nextQuery == query)
		if page.Pods == nil || stuck {
			return nil, errors.New("RunPod's list of pods is cut short")
		}

		pods = append(pods, *page.Pods...)
		if !page.Pagination.HasNextPage {
			return pods, nil
		}
		query = nextQuery
	}
}

// locate returns the API client and a claim's pod, or ErrNotFound.
func (p *provider) locate(ctx context.Context, ref providers.Ref) (*api, pod, error) {
	a, err := p.api.Get(ctx)
	if err != nil {
		return nil, pod{}, err
	}

	var found pod
	if ref.ID != "" {
		found, err = a.podByID(ctx, ref.ID)
	} else {
		found, err = a.podByName(ctx, nameOf(ref))
	}
	if errors.Is(err, providers.ErrNotFound) && ref.Account != "" && ref.Account != a.account {
		return nil, pod{}, fmt.Errorf(
			"the pod is in the RunPod account %s, and the key is for another, or may not read it: put the old key back until it has ended",
			ref.Account)
	}
	return a, found, err
}

// podByID returns ErrNotFound for a pod that is unknown or terminated.
func (a *api) podByID(ctx context.Context, id string) (pod, error) {
	var found pod
	err := a.call(ctx, http.MethodGet, "/pods/"+url.PathEscape(id), nil, &found)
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

// podByName returns the first pod with a name that is not terminated, or ErrNotFound.
func (a *api) podByName(ctx context.Context, name string) (pod, error) {
	pods, err := a.listPods(ctx)
	if err != nil {
		return pod{}, err
	}
	for _, candidate := range pods {
		if candidate.Name == name && candidate.Status != statusTerminated && candidate.ID != "" {
			return candidate, nil
		}
	}
	return pod{}, providers.ErrNotFound
}

// instanceOf joins RunPod's record of a pod with what the wrapper has printed.
// It starts a watch on the log of a pod that runs or has stopped.
func (p *provider) instanceOf(a *api, ref providers.Ref, pod pod) providers.Instance {
	running := pod.Status == statusRunning
	stopped := pod.Status == statusExited || pod.Status == statusError

	ref.ID = pod.ID
	ref.Account = a.account
	instance := providers.Instance{
		Ref:       ref,
		State:     providers.Queued,
		CreatedAt: pod.CreatedAt,
		Rate:      catalog.Rate(pod.Cost),
		Endpoint:  pod.endpoint(),
		Unsure:    stopped,
	}
	if !running && !stopped {
		return instance
	}

	progress := p.watchedProgress(ref)
	if running || progress.started || !pod.StartedAt.IsZero() {
		instance.State = providers.Running
		instance.StartedAt = pod.startTime()
	}
	switch {
	case stopped && (progress.caughtUp || progress.readError != ""):
		// A stopped pod counts as exited only now, because its log may hold the command's result.
		instance.State = providers.Exited
		instance.Message = "the pod was stopped at RunPod, with the status " + pod.Status
	case progress.readError != "":
		instance.Message = "its log cannot be read, so its end will not be seen: " + progress.readError
	}
	progress.applyTo(&instance, pod)
	return instance
}
