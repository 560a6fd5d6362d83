package runpod

import (
	"context"
	"net/http"
	"regexp"

	"github.com/nebula-gitops/nebula/providers"
)

// Launch sends its create request once. A second request could create a second pod, even after a 500.
func (p *provider) Launch(ctx context.Context, ref providers.Ref, workload providers.Workload) (providers.Instance, error) {
	if err := validate(workload); err != nil {
		return providers.Instance{}, &providers.Refusal{Kind: providers.BadWorkload, Message: err.Error()}
	}
	a, err := p.api.Get(ctx)
	if err != nil {
		return providers.Instance{}, providers.Definite(err)
	}
	if err := a.download.Check(workload); err != nil {
		return providers.Instance{}, err
	}
	if err := a.checkLogAccess(ctx); err != nil {
		return providers.Instance{}, err
	}
	if err := a.approve(ctx, workload); err != nil {
		return providers.Instance{}, err
	}
	dataCenters, err := a.dataCentersFor(ctx, workload)
	if err != nil {
		return providers.Instance{}, providers.Definite(err)
	}

	request := a.requestFor(ref, workload, dataCenters)
	if workload.Registry != nil {
		request.Registry, err = a.ensureLogin(ctx, ref, *workload.Registry)
		if err != nil {
			return providers.Instance{}, providers.Definite(err)
		}
	}

	var created pod
	if err := a.call(ctx, canWait, http.MethodPost, "/pods", request, &created); err != nil {
		return providers.Instance{}, classifyCreate(err)
	}
	if created.ID == "" {
		return providers.Instance{}, errNoPodInAnswer
	}
	return p.instanceOf(a, ref, created), nil
}

// soldOut matches RunPod's messages for a lack of capacity. Only the text tells that 400 from any other.
var soldOut = regexp.MustCompile(
	`(?i)no (longer any )?instances (currently )?available|(no|insufficient|not enough) capacity|does not have the resources`)

// classifyCreate turns the error of a create request into a Refusal if it shows that no pod was created.
func classifyCreate(err error) error {
	status := statusOf(err)
	if status == http.StatusBadRequest && soldOut.MatchString(err.Error()) {
		return &providers.Refusal{Kind: providers.NoCapacity, Message: err.Error()}
	}
	if status == http.StatusForbidden && !lacksScope(err) {
		// The account may not use this pool of GPUs, and may well use others.
		return &providers.Refusal{Kind: providers.NoCapacity, Message: err.Error()}
	}
	switch status {
	case http.StatusBadRequest, http.StatusNotFound, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return &providers.Refusal{Kind: providers.BadWorkload, Message: err.Error()}
	default:
		return err
	}
}
