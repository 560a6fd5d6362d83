package runpod

import (
	"context"
	"net/http"
	"net/url"

	"github.com/nebula-gitops/nebula/providers"
)

// storedLogin is a registry login that RunPod stores. Each claim that needs one has its own, named for the claim.
type storedLogin struct {
	ID   string
	Name string
}

// loginRequest is the body of a request to store a registry login.
type loginRequest struct {
	Name     string `json:"name"`
	Username string `json:"username"`
	Password string `json:"password"`
}

// listLogins returns the account's registry logins, or none if the key may not read them.
func (a *api) listLogins(ctx context.Context) ([]storedLogin, error) {
	var reply struct{ Registries []storedLogin }
	err := a.call(ctx, canWait, http.MethodGet, "/registries", nil, &reply)
	if err != nil && !outOfScope(err) {
		return nil, err
	}
	return reply.Registries, nil
}

// ensureLogin stores a claim's login and returns its id. A launch that was throttled may have stored it already.
func (a *api) ensureLogin(ctx context.Context, ref providers.Ref, login providers.RegistryLogin) (string, error) {
	logins, err := a.listLogins(ctx)
	if err != nil {
		return "", err
	}
	for _, stored := range logins {
		if stored.Name == claimName(ref) {
			return stored.ID, nil
		}
	}

	var created storedLogin
	request := loginRequest{Name: claimName(ref), Username: login.Username, Password: login.Password}
	err = a.call(ctx, canWait, http.MethodPost, "/registries", request, &created)
	switch statusOf(err) {
	case http.StatusForbidden, http.StatusBadRequest, http.StatusUnprocessableEntity:
		// This refusal does not block the account, because Pods with a public image can still run.
		return "", &providers.Refusal{Kind: providers.BadWorkload, Message: "cannot store the registry's login: " + err.Error()}
	default:
		return created.ID, err
	}
}

// deleteLogin returns a Throttled refusal while a pod still uses the login.
func (a *api) deleteLogin(ctx context.Context, id string) error {
	err := a.call(ctx, canWait, http.MethodDelete, "/registries/"+url.PathEscape(id), nil, nil)
	switch statusOf(err) {
	case http.StatusBadRequest:
		return &providers.Refusal{Kind: providers.Throttled, Message: err.Error()}
	case http.StatusNotFound:
		return nil
	default:
		return err
	}
}
