package sources

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/nebula-gitops/nebula/internal/remote"
)

// Repository is where a forge keeps a repository.
type Repository struct {
	// Forge is the forge's web address, with no slash at the end.
	Forge       string
	Owner, Name string
}

// parseRepository reads a clone URL. What comes before its last two parts is the forge's.
func parseRepository(cloneURL string) (Repository, error) {
	u, err := url.Parse(cloneURL)
	if err != nil {
		return Repository{}, remote.Scrub(err, "")
	}
	parts := strings.Split(strings.TrimSuffix(strings.TrimRight(u.Path, "/"), ".git"), "/")
	last := len(parts) - 1
	if last < 2 {
		return Repository{}, fmt.Errorf("the URL's path %q does not end in an owner and a repository", u.Path)
	}
	forge := url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: strings.Join(parts[:last-1], "/")}
	if u.Scheme == "ssh" {
		forge.Scheme, forge.Host = "https", strings.ToLower(u.Hostname())
	}
	if strings.HasSuffix(forge.Host, ".github.com") {
		// Such as ssh.github.com.
		forge.Host = "github.com"
	}
	return Repository{Forge: forge.String(), Owner: parts[last-1], Name: parts[last]}, nil
}

// hosted tells GitHub's own services, whose API has a host of its own, from an Enterprise Server.
func hosted(forge string) bool {
	return forge == "https://github.com" || strings.HasSuffix(forge, ".ghe.com")
}

func (r Repository) gitHubAPI() string {
	if hosted(r.Forge) {
		return strings.Replace(r.Forge, "://", "://api.", 1)
	}
	return r.Forge + "/api/v3"
}

// forgeOfAPI takes the address of a forge or of its API, and returns the first.
func forgeOfAPI(address string) string {
	if web := strings.Replace(address, "://api.", "://", 1); hosted(web) {
		return web
	}
	return strings.TrimSuffix(strings.TrimSuffix(address, "/api/v1"), "/api/v3")
}
