package sources

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"

	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// secret is a Secret in Nebula's namespace. The zero value has no keys.
type secret struct {
	name string
	data map[string][]byte
}

func readSecret(ctx context.Context, cluster client.Reader, name string) (secret, error) {
	var found corev1.Secret
	err := cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: name}, &found)
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("there is no Secret %s in namespace %s", name, v1alpha1.Namespace)
	}
	return secret{name, found.Data}, err
}

// text drops the newline that a value made from a file ends in.
func (s secret) text(key string) string { return strings.TrimRight(string(s.data[key]), "\r\n") }

func (s secret) needs(keys string) error { return fmt.Errorf("Secret %s needs %s", s.name, keys) }

// transport trusts the Secret's CA beside the system's, and presents its client certificate.
func (s secret) transport() (http.RoundTripper, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca := cmp.Or(s.text("ca.crt"), s.text("caFile")); ca != "" {
		if config.RootCAs, _ = x509.SystemCertPool(); config.RootCAs == nil {
			config.RootCAs = x509.NewCertPool()
		}
		if !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
			return nil, s.needs("a PEM certificate in ca.crt")
		}
	}
	if s.text("tls.crt")+s.text("tls.key") != "" {
		pair, err := tls.X509KeyPair(s.data["tls.crt"], s.data["tls.key"])
		if err != nil {
			return nil, s.needs("a matching PEM pair in tls.crt and tls.key")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	// It lasts for one pass, so it must leave no connection behind.
	return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}, nil
}

func (c *Client) remoteOf(ctx context.Context, source v1alpha1.GitSourceSpec) (r origin, err error) {
	var s secret
	overSSH := strings.HasPrefix(source.URL, "ssh://")
	if source.SecretRef != nil {
		s, err = readSecret(ctx, c.Cluster, source.SecretRef.Name)
	} else if overSSH || source.Provider == v1alpha1.GitHubApp {
		err = fmt.Errorf("an ssh:// URL, or the provider github, needs spec.secretRef")
	}
	if err != nil {
		return r, err
	} else if overSSH {
		return sshRemote(source.URL, s)
	}
	transport, err := s.transport()
	if err != nil {
		return r, err
	}
	user, password, bearer := s.text("username"), s.text("password"), s.text("bearerToken")
	switch {
	case source.Provider == v1alpha1.GitHubApp:
		repository, err := parseRepository(source.URL)
		if err != nil {
			return r, err
		}
		token, err := c.appToken(ctx, s, repository.gitHubAPI(), transport)
		return httpRemote(source.URL, transport, tokenLogin(token), token), err
	case s.isApp():
		return r, fmt.Errorf("Secret %s is a GitHub App's: set spec.provider to github", s.name)
	case user != "" && password != "":
		return httpRemote(source.URL, transport, &githttp.BasicAuth{Username: user, Password: password}, password), nil
	case bearer != "":
		return httpRemote(source.URL, transport, &githttp.TokenAuth{Token: bearer}, bearer), nil
	case s.name == "" || user+password == "" && s.text("ca.crt")+s.text("caFile")+s.text("tls.crt") != "":
		return httpRemote(source.URL, transport, nil, ""), nil
	default:
		return r, s.needs("the keys username and password, or bearerToken")
	}
}

// tokenLogin has the user name that GitHub asks for, and Gitea ignores.
func tokenLogin(token string) *githttp.BasicAuth {
	return &githttp.BasicAuth{Username: "x-access-token", Password: token}
}

// Access is what it takes to call a source's forge.
type Access struct {
	Repository
	// Branch is where pull requests go. It is empty if the source follows no branch.
	Branch string
	// API is the base of the forge's API, with no slash at the end.
	API       string
	Token     string
	Transport http.RoundTripper
}

// Access signs in to the forge of a source, which must have one.
func (c *Client) Access(ctx context.Context, source v1alpha1.GitSourceSpec) (a Access, err error) {
	url, ref, err := locate(ctx, c.Cluster, source)
	if err != nil {
		return a, err
	}
	if a.Repository, err = parseRepository(url); err != nil {
		return a, err
	}
	a.Branch = cmp.Or(followedBranch(ref), ref.Branch)
	s, err := readSecret(ctx, c.Cluster, source.Forge.SecretRef.Name)
	if err != nil {
		return a, err
	}
	if a.Transport, err = s.transport(); err != nil {
		return a, err
	}
	if given := strings.TrimRight(source.Forge.APIURL, "/"); given != "" {
		a.Forge = forgeOfAPI(given)
	}
	if a.API = a.Forge + "/api/v1"; source.Forge.Type == v1alpha1.GitHub {
		a.API = a.gitHubAPI()
	}
	if a.Token = cmp.Or(s.text("token"), s.text("bearerToken"), s.text("password")); s.isApp() {
		a.Token, err = c.appToken(ctx, s, a.API, a.Transport)
	} else if a.Token == "" {
		err = s.needs("the key token")
	}
	return a, err
}

func (c *Client) forgeRemoteOf(ctx context.Context, source v1alpha1.GitSourceSpec) (origin, error) {
	a, err := c.Access(ctx, source)
	return httpRemote(a.Forge+"/"+a.Owner+"/"+a.Name+".git", a.Transport, tokenLogin(a.Token), a.Token), err
}
