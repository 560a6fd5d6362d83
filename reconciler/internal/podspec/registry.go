package podspec

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/providers"
)

// dockerConfig is the content of an image pull secret.
type dockerConfig struct {
	// Auths has the logins by registry.
	Auths map[string]dockerAuth `json:"auths"`
}

// dockerAuth is the login for one registry.
type dockerAuth struct {
	Username string `json:"username"`
	Password string `json:"password"`
	// Auth is username:password. It takes precedence over the other two fields.
	Auth []byte `json:"auth"`
}

// registryLogin returns the login for the image from the first pull secret that has one, or nil.
func (r *resolver) registryLogin(ctx context.Context) (*providers.RegistryLogin, error) {
	for _, pullSecret := range r.pod.Spec.ImagePullSecrets {
		data, err := r.dataOf(ctx, secretRef(pullSecret.Name), false)
		if err != nil {
			return nil, err
		}
		config, err := parseDockerConfig(data)
		if err != nil {
			// The parser's error is left out, because it can quote the Secret.
			return nil, UnresolvedError(fmt.Sprintf("Secret %q has no valid %s", pullSecret.Name, corev1.DockerConfigJsonKey))
		}

		if login := config.loginFor(r.container.Image); login != nil {
			r.secrets = append(r.secrets, login.Password)
			return login, nil
		}
	}
	return nil, nil
}

// parseDockerConfig reads a pull secret in the legacy .dockercfg format or the current one.
func parseDockerConfig(data map[string]string) (dockerConfig, error) {
	var config dockerConfig
	if legacy, ok := data[corev1.DockerConfigKey]; ok {
		err := json.Unmarshal([]byte(legacy), &config.Auths)
		return config, err
	}
	err := json.Unmarshal([]byte(data[corev1.DockerConfigJsonKey]), &config)
	return config, err
}

// loginFor returns the most specific login for an image, or nil.
func (c dockerConfig) loginFor(image string) *providers.RegistryLogin {
	// In reverse order, ghcr.io/acme comes before ghcr.io, and a host name before a wildcard.
	registries := slices.Sorted(maps.Keys(c.Auths))
	slices.Reverse(registries)

	for _, registry := range registries {
		if registryMatches(registry, image) {
			return c.Auths[registry].login()
		}
	}
	return nil
}

func (a dockerAuth) login() *providers.RegistryLogin {
	if len(a.Auth) == 0 {
		return &providers.RegistryLogin{Username: a.Username, Password: a.Password}
	}
	username, password, _ := strings.Cut(string(a.Auth), ":")
	return &providers.RegistryLogin{Username: username, Password: password}
}

// registryMatches reports whether an entry of a Docker config, such as
// https://index.docker.io/v1/, *.example.com or ghcr.io/acme, applies to an image.
func registryMatches(registry, image string) bool {
	if _, withoutScheme, ok := strings.Cut(registry, "://"); ok {
		registry = withoutScheme
	}
	hostPattern, prefix, _ := strings.Cut(strings.TrimSuffix(registry, "/"), "/")
	host, repository := splitImage(image)

	sameHost, _ := path.Match(hostAsPath(hostPattern), hostAsPath(host))
	isAPIVersion := prefix == "v1" || prefix == "v2"
	return sameHost && (isAPIVersion || strings.HasPrefix(repository, prefix))
}

// splitImage returns an image's registry host and the rest of its name. An image that names no host is on Docker Hub.
func splitImage(image string) (string, string) {
	host, repository, ok := strings.Cut(image, "/")
	if ok && (strings.ContainsAny(host, ".:") || host == "localhost") {
		return host, repository
	}
	return "docker.io", image
}

// hostAsPath turns dots into slashes, so that a wildcard in path.Match covers one label of a host name.
func hostAsPath(host string) string {
	return strings.ReplaceAll(strings.TrimPrefix(host, "index."), ".", "/")
}
