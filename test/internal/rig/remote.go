package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/nebula-gitops/nebula/providers"
)

// These are the methods of a Call. A Call with any other method asks only for the provider's name and capabilities.
const (
	Launch    = "Launch"
	Get       = "Get"
	List      = "List"
	Recall    = "Recall"
	Terminate = "Terminate"
	Forget    = "Forget"

	CreateVolume  = "CreateVolume"
	GetVolume     = "GetVolume"
	ListVolumes   = "ListVolumes"
	DeleteVolume  = "DeleteVolume"
	AttachVolumes = "AttachVolumes"
)

// Call carries the Provider interface from the manager to a test's cloud, as JSON.
type Call struct {
	Method   string
	Ref      providers.Ref
	Workload providers.Workload
	Grace    time.Duration
	Volume   providers.VolumeRef
	Request  providers.VolumeRequest
}

// Reply is the cloud's answer to a Call.
type Reply struct {
	Name         string
	Capabilities providers.Capabilities
	// Account is the one that the manager's credentials are for, if the reply says so.
	Account   string
	Instance  providers.Instance
	Instances []providers.Instance
	Volume    providers.Volume
	Volumes   []providers.Volume

	// The first of these that is set becomes the call's error.
	NotFound bool
	NoVolume bool
	Refusal  *providers.Refusal
	Error    string
}

func (r Reply) err() error {
	switch {
	case r.NotFound:
		return providers.ErrNotFound
	case r.NoVolume:
		return providers.ErrNoVolume
	case r.Refusal != nil:
		return r.Refusal
	case r.Error != "":
		return errors.New(r.Error)
	default:
		return nil
	}
}

// remote is a provider that forwards each call to a cloud in the test's process.
type remote struct {
	url          string
	name         string
	capabilities providers.Capabilities
	// account is the last that a list has named.
	account *atomic.Value
}

// dialAll asks the cloud at each URL for its name and capabilities.
func dialAll(ctx context.Context, urls []string) ([]providers.Provider, error) {
	var remotes []providers.Provider
	for _, url := range urls {
		answer, err := remote{url: url}.send(ctx, Call{})
		if err != nil {
			return nil, err
		}
		account := &atomic.Value{}
		account.Store(answer.Account)
		remotes = append(remotes, remote{url: url, name: answer.Name, capabilities: answer.Capabilities, account: account})
	}
	return remotes, nil
}

// send returns the answer even with its error, as a List may fail halfway.
func (r remote) send(ctx context.Context, call Call) (Reply, error) {
	body, err := json.Marshal(call)
	if err != nil {
		return Reply{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()

	var answer Reply
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return Reply{}, err
	}
	return answer, answer.err()
}

func (r remote) Name() string { return r.name }

func (r remote) Capabilities() providers.Capabilities { return r.capabilities }

func (r remote) Launch(ctx context.Context, ref providers.Ref, workload providers.Workload) (providers.Instance, error) {
	answer, err := r.send(ctx, Call{Method: Launch, Ref: ref, Workload: workload})
	return answer.Instance, err
}

func (r remote) Get(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	answer, err := r.send(ctx, Call{Method: Get, Ref: ref})
	return answer.Instance, err
}

func (r remote) List(ctx context.Context, install string) ([]providers.Instance, error) {
	answer, err := r.send(ctx, Call{Method: List, Ref: providers.Ref{Install: install}})
	if err == nil {
		r.account.Store(answer.Account)
	}
	return answer.Instances, err
}

func (r remote) Recall(ctx context.Context, install string) ([]providers.Instance, error) {
	answer, err := r.send(ctx, Call{Method: Recall, Ref: providers.Ref{Install: install}})
	return answer.Instances, err
}

func (r remote) Account() string { return r.account.Load().(string) }

func (r remote) Terminate(ctx context.Context, ref providers.Ref, grace time.Duration) error {
	_, err := r.send(ctx, Call{Method: Terminate, Ref: ref, Grace: grace})
	return err
}

func (r remote) Forget(ctx context.Context, ref providers.Ref) error {
	_, err := r.send(ctx, Call{Method: Forget, Ref: ref})
	return err
}

// A cloud that does not declare the feature Volumes gets none of these calls.

func (r remote) CreateVolume(ctx context.Context, ref providers.VolumeRef, request providers.VolumeRequest) (providers.Volume, error) {
	answer, err := r.send(ctx, Call{Method: CreateVolume, Volume: ref, Request: request})
	return answer.Volume, err
}

func (r remote) GetVolume(ctx context.Context, ref providers.VolumeRef) (providers.Volume, error) {
	answer, err := r.send(ctx, Call{Method: GetVolume, Volume: ref})
	return answer.Volume, err
}

func (r remote) ListVolumes(ctx context.Context, install string) ([]providers.Volume, error) {
	answer, err := r.send(ctx, Call{Method: ListVolumes, Volume: providers.VolumeRef{Install: install}})
	return answer.Volumes, err
}

func (r remote) DeleteVolume(ctx context.Context, ref providers.VolumeRef) error {
	_, err := r.send(ctx, Call{Method: DeleteVolume, Volume: ref})
	return err
}

func (r remote) AttachVolumes(ctx context.Context, instance providers.Ref, _ []providers.VolumeRef) error {
	_, err := r.send(ctx, Call{Method: AttachVolumes, Ref: instance})
	return err
}
