package sources

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-github/v60/github"

	"github.com/nebula-gitops/nebula/internal/remote"
)

// renewal is how long a token must still last: longer than any pass that uses it.
const renewal = 15 * time.Minute

// app is one installation of a GitHub App.
type app struct{ api, id, key, installation, owner string }

type appToken struct {
	value   string
	expires time.Time
}

func (s secret) isApp() bool { return s.text("githubAppID") != "" }

// appToken returns an installation token, and makes a new one only near the end of the last.
func (c *Client) appToken(ctx context.Context, s secret, api string, transport http.RoundTripper) (string, error) {
	a := app{
		api: cmp.Or(strings.TrimRight(s.text("githubAppBaseURL"), "/"), api), id: s.text("githubAppID"), key: s.text("githubAppPrivateKey"),
		installation: s.text("githubAppInstallationID"), owner: s.text("githubAppInstallationOwner"),
	}
	if a.id == "" || a.key == "" || (a.installation == "") == (a.owner == "") {
		return "", s.needs("githubAppID, githubAppPrivateKey, and one of githubAppInstallationID and githubAppInstallationOwner")
	}
	now := c.Clock.Now()
	c.mu.Lock()
	maps.DeleteFunc(c.tokens, func(_ app, t appToken) bool { return t.expires.Sub(now) < renewal })
	token, fresh := c.tokens[a]
	c.mu.Unlock()
	if fresh {
		return token.value, nil
	}
	token, err := a.signIn(ctx, transport, now)
	if err != nil {
		return "", fmt.Errorf("sign in as the GitHub App of Secret %s: %w", s.name, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tokens == nil {
		c.tokens = map[app]appToken{}
	}
	c.tokens[a] = token
	return token.value, nil
}

func (a app) signIn(ctx context.Context, transport http.RoundTripper, now time.Time) (appToken, error) {
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(a.key))
	if err != nil {
		return appToken{}, fmt.Errorf("githubAppPrivateKey: %w", err)
	}
	// GitHub allows ten minutes, by a clock that may differ from ours.
	claims := jwt.RegisteredClaims{Issuer: a.id, IssuedAt: jwt.NewNumericDate(now.Add(-time.Minute)), ExpiresAt: jwt.NewNumericDate(now.Add(8 * time.Minute))}
	signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(key)
	if err != nil {
		return appToken{}, err
	}
	api := github.NewClient(remote.APIClient(transport)).WithAuthToken(signed)
	if api.BaseURL, err = url.Parse(a.api + "/"); err != nil {
		return appToken{}, fmt.Errorf("githubAppBaseURL: %w", err)
	}
	id, err := a.find(ctx, api)
	if err != nil {
		return appToken{}, err
	}
	token, _, err := api.Apps.CreateInstallationToken(ctx, id, nil)
	return appToken{token.GetToken(), token.GetExpiresAt().Time}, remote.Scrub(err, signed)
}

func (a app) find(ctx context.Context, api *github.Client) (int64, error) {
	if a.owner == "" {
		id, err := strconv.ParseInt(a.installation, 10, 64)
		if err != nil {
			err = fmt.Errorf("githubAppInstallationID is not a number")
		}
		return id, err
	}
	found, _, err := api.Apps.FindOrganizationInstallation(ctx, a.owner)
	if err != nil {
		found, _, err = api.Apps.FindUserInstallation(ctx, a.owner)
	}
	return found.GetID(), remote.Scrub(err, "")
}
