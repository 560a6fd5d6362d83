package sources

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/nebula-gitops/nebula/internal/remote"
)

// These are the paths of the APIs of Gitea and of GitHub Enterprise Server.
const (
	giteaAPIPath      = "/api/v1"
	enterpriseAPIPath = "/api/v3"
)

// Repository names a repository on a forge.
type Repository struct {
	// Forge is the forge's web address, with no slash at the end.
	Forge string
	Owner string
	Name  string
}

// parseRepository reads a clone URL. The last two segments of its path are the
// owner and the name, and all before them is the forge's address.
func parseRepository(cloneURL string) (Repository, error) {
	parsed, err := url.Parse(cloneURL)
	if err != nil {
		return Repository{}, remote.Scrub(err, "")
	}

	path := strings.TrimSuffix(strings.TrimRight(parsed.Path, "/"), ".git")
	segments := strings.Split(path, "/")
	// The first segment is empty, as the path begins with a slash.
	if len(segments) < 3 {
		return Repository{}, fmt.Errorf("the URL's path %q does not end in an owner and a repository", parsed.Path)
	}
	ownerIndex := len(segments) - 2

	forge := url.URL{
		Scheme: parsed.Scheme,
		Host:   strings.ToLower(parsed.Host),
		Path:   strings.Join(segments[:ownerIndex], "/"),
	}
	if parsed.Scheme == "ssh" {
		forge.Scheme = "https"
		forge.Host = strings.ToLower(parsed.Hostname())
	}
	if strings.HasSuffix(forge.Host, ".github.com") {
		// A host such as ssh.github.com is only another way in.
		forge.Host = "github.com"
	}
	return Repository{Forge: forge.String(), Owner: segments[ownerIndex], Name: segments[ownerIndex+1]}, nil
}

// hostedByGitHub tells GitHub's own services, whose API has a host of its own, from an Enterprise Server.
func hostedByGitHub(forge string) bool {
	return forge == "https://github.com" || strings.HasSuffix(forge, ".ghe.com")
}

func (r Repository) gitHubAPI() string {
	if hostedByGitHub(r.Forge) {
		return strings.Replace(r.Forge, "://", "://api.", 1)
	}
	return r.Forge + enterpriseAPIPath
}

func (r Repository) giteaAPI() string {
	return r.Forge + giteaAPIPath
}

// forgeOfAPI returns a forge's web address, given that or the address of its API.
func forgeOfAPI(address string) string {
	if web := strings.Replace(address, "://api.", "://", 1); hostedByGitHub(web) {
		return web
	}
	address = strings.TrimSuffix(address, giteaAPIPath)
	return strings.TrimSuffix(address, enterpriseAPIPath)
}
