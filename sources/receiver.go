package sources

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const (
	// maxDelivery is the largest body that GitHub sends.
	maxDelivery = 25 << 20
	// deliveryTimeout is the longest that GitHub waits for a reply.
	deliveryTimeout = 30 * time.Second
)

// These are the events that the receiver acts on, as X-GitHub-Event names them.
const (
	pushEvent        = "push"
	pullRequestEvent = "pull_request"
)

// Receiver answers a forge's webhooks. A delivery only triggers a pass, and none of
// its content is applied, so a replayed or lost one does no harm.
type Receiver struct {
	Cluster client.Reader
	// Pushed is called for each GitSource that a push is for. It must not block.
	Pushed func(source *v1alpha1.GitSource)
	// Proposed is called for each GitSource that a pull request is for. It must not block.
	Proposed func(source *v1alpha1.GitSource)
}

// event is the part of a webhook's payload that the receiver reads.
type event struct {
	kind       string
	Ref        string `json:"ref"`
	Repository struct {
		FullName string `json:"full_name"`
	} `json:"repository"`
}

// ServeHTTP takes one delivery. Its reply says what came of it, and the forge shows that to the user.
func (r Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	// A writer that has no deadlines is served without one.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(deliveryTimeout))

	body := http.MaxBytesReader(w, request.Body, maxDelivery)
	status, reply := r.receive(request.Context(), request.Header, body)

	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, reply)
}

// receive checks a delivery's signature and acts on it. It returns the status and the text of the reply.
func (r Receiver) receive(ctx context.Context, header http.Header, content io.Reader) (int, string) {
	signature, err := hex.DecodeString(strings.TrimPrefix(header.Get("X-Hub-Signature-256"), "sha256="))
	if err != nil || len(signature) != sha256.Size {
		return http.StatusUnauthorized, "refused: there is no X-Hub-Signature-256; give the webhook a secret"
	}
	body, err := io.ReadAll(content)
	if err != nil {
		return http.StatusRequestEntityTooLarge, "refused: the body was cut off, or is over 25 MiB"
	}

	payload := body
	signedTexts := [][]byte{body}
	if bytes.HasPrefix(body, []byte("payload=")) {
		// A malformed form fails the later checks.
		form, _ := url.ParseQuery(string(body))
		payload = []byte(form.Get("payload"))
		// GitHub signs the whole form, and Gitea only the JSON in it.
		signedTexts = append(signedTexts, payload)
	}

	signers, err := r.findSigners(ctx, signature, signedTexts)
	if err != nil {
		return http.StatusServiceUnavailable, "cannot read the GitSources"
	}
	if len(signers) == 0 {
		return http.StatusUnauthorized, "refused: X-Hub-Signature-256 matches the webhookSecretRef of no GitSource"
	}

	delivered := event{kind: header.Get("X-GitHub-Event")}
	if delivered.kind != pushEvent && delivered.kind != pullRequestEvent {
		return http.StatusOK, fmt.Sprintf("ignored: the event is %q, not a push or a pull_request", delivered.kind)
	}
	if err := json.Unmarshal(payload, &delivered); err != nil {
		return http.StatusBadRequest, "refused: the body is not the JSON of a " + delivered.kind
	}
	return r.dispatch(ctx, delivered, signers)
}

// dispatch triggers a pass for each of the sources that an event is for.
func (r Receiver) dispatch(ctx context.Context, delivered event, sources []v1alpha1.GitSource) (int, string) {
	trigger := r.Pushed
	action := "syncing"
	if delivered.kind == pullRequestEvent {
		trigger = r.Proposed
		action = "planning for"
	}

	var triggered, ignored []string
	for _, source := range sources {
		if reason := r.reasonToIgnore(ctx, delivered, source.Spec); reason != "" {
			ignored = append(ignored, source.Name+" "+reason)
			continue
		}
		if trigger != nil {
			trigger(&source)
			triggered = append(triggered, source.Name)
		}
	}

	if len(triggered) == 0 {
		return http.StatusOK, "ignored: " + strings.Join(ignored, "; ")
	}
	return http.StatusAccepted, action + " " + strings.Join(triggered, ", ")
}

// findSigners returns the sources whose webhook token made the signature, of any one of the texts.
func (r Receiver) findSigners(ctx context.Context, signature []byte, texts [][]byte) ([]v1alpha1.GitSource, error) {
	var all v1alpha1.GitSourceList
	if err := r.Cluster.List(ctx, &all); err != nil {
		return nil, err
	}

	var signers []v1alpha1.GitSource
	for _, source := range all.Items {
		if source.Spec.WebhookSecretRef == nil {
			continue
		}
		token, err := r.webhookToken(ctx, source.Spec.WebhookSecretRef.Name)
		if err != nil {
			log.FromContext(ctx).Error(err, "Cannot check a webhook's signature", "source", source.Name)
			continue
		}
		if signedAny(token, signature, texts) {
			signers = append(signers, source)
		}
	}
	return signers, nil
}

func (r Receiver) webhookToken(ctx context.Context, secretName string) (string, error) {
	webhookSecret, err := readSecret(ctx, r.Cluster, secretName)
	if err != nil {
		return "", err
	}
	if !webhookSecret.has("token") {
		return "", webhookSecret.needs("the key token")
	}
	return webhookSecret.text("token"), nil
}

func signedAny(token string, signature []byte, texts [][]byte) bool {
	for _, text := range texts {
		mac := hmac.New(sha256.New, []byte(token))
		mac.Write(text)
		if hmac.Equal(signature, mac.Sum(nil)) {
			return true
		}
	}
	return false
}

// reasonToIgnore says why an event is not for a source, or returns "" if it is.
// It does not compare hosts, as a forge may be known by several names.
func (r Receiver) reasonToIgnore(ctx context.Context, delivered event, source v1alpha1.GitSourceSpec) string {
	address, ref, err := locate(ctx, r.Cluster, source)
	if err != nil {
		return "has no repository: " + err.Error()
	}
	// A URL that does not parse has no owner or name, so it matches no event.
	repository, _ := parseRepository(address)

	switch {
	case !strings.EqualFold(delivered.Repository.FullName, repository.Owner+"/"+repository.Name):
		return fmt.Sprintf("is not of the repository %q", delivered.Repository.FullName)
	case source.Suspend:
		return "is suspended"
	case delivered.kind == pushEvent && !follows(ref, delivered.Ref):
		return fmt.Sprintf("does not follow %q", delivered.Ref)
	case delivered.kind == pullRequestEvent && source.Forge == nil:
		return "has no spec.forge to comment with"
	default:
		return ""
	}
}
