package sources

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// secret is a Secret in Nebula's namespace. The zero value stands for no Secret, and has no keys.
type secret struct {
	name string
	data map[string][]byte
}

func readSecret(ctx context.Context, cluster client.Reader, name string) (secret, error) {
	refusal := fmt.Errorf("Secret %s is Nebula's own, and a GitSource may not use it: give the source a Secret of its own", name)
	if isOwnSecret(name) {
		return secret{}, refusal
	}

	var found corev1.Secret
	err := cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: name}, &found)
	if apierrors.IsNotFound(err) {
		return secret{}, fmt.Errorf("there is no Secret %s in namespace %s", name, v1alpha1.Namespace)
	}
	if err != nil {
		return secret{}, err
	}
	if found.Type == corev1.SecretTypeServiceAccountToken {
		return secret{}, refusal
	}
	return secret{name: name, data: found.Data}, nil
}

// isOwnSecret reports whether a Secret holds a provider's credentials, or a key of the install.
// Whoever may edit a GitSource could otherwise have that sent to a server of theirs.
func isOwnSecret(name string) bool {
	purpose, prefixed := strings.CutPrefix(name, "nebula-")
	ownPurposes := append(catalog.Providers(), "admission-tls", "admission-ca", "agent-keys", "backup", "hook-tls")
	return prefixed && slices.Contains(ownPurposes, purpose)
}

// text returns a key's value, without the newline that ends a value made from a file.
func (s secret) text(key string) string {
	return strings.TrimRight(string(s.data[key]), "\r\n")
}

// has reports whether a key has a value.
func (s secret) has(key string) bool {
	return s.text(key) != ""
}

// needs returns the error for a Secret that lacks something.
func (s secret) needs(what string) error {
	return fmt.Errorf("Secret %s needs %s", s.name, what)
}

// caBundle returns the Secret's CA certificates. caFile is Flux's older name for the key.
func (s secret) caBundle() string {
	return cmp.Or(s.text("ca.crt"), s.text("caFile"))
}

// transport returns an HTTP transport that trusts the Secret's CA as well as the
// system's, and presents the Secret's client certificate.
func (s secret) transport() (http.RoundTripper, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}

	if bundle := s.caBundle(); bundle != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM([]byte(bundle)) {
			return nil, s.needs("a PEM certificate in ca.crt")
		}
		config.RootCAs = roots
	}

	if s.has("tls.crt") || s.has("tls.key") {
		pair, err := tls.X509KeyPair(s.data["tls.crt"], s.data["tls.key"])
		if err != nil {
			return nil, s.needs("a matching PEM pair in tls.crt and tls.key")
		}
		config.Certificates = []tls.Certificate{pair}
	}

	return &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: config,
		// The transport is used for one pass only, so it must leave no connection open.
		DisableKeepAlives: true,
	}, nil
}
