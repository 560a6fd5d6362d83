package stack

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"code.gitea.io/sdk/gitea"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Source returns a GitSource for a folder of the repository. It creates the source's Secrets, but not
// the source. The interval is so long that only a webhook explains a prompt sync.
func (r *Repository) Source(ctx context.Context, path string) (*v1alpha1.GitSource, error) {
	credentials := meta.LocalObjectReference{Name: r.Name}
	webhook := meta.LocalObjectReference{Name: r.Name + "-webhook"}
	source := &v1alpha1.GitSource{
		ObjectMeta: metav1.ObjectMeta{Name: r.Name},
		Spec: v1alpha1.GitSourceSpec{
			URL:              r.CloneURL,
			Ref:              v1alpha1.GitRef{Branch: "main"},
			Path:             path,
			Interval:         &metav1.Duration{Duration: time.Hour},
			Prune:            true,
			SecretRef:        &credentials,
			Forge:            &v1alpha1.Forge{Type: v1alpha1.Gitea, SecretRef: credentials},
			WebhookSecretRef: &webhook,
		},
	}

	login := map[string]string{"username": r.User, "password": r.Token, "token": r.Token}
	if err := r.createSecret(ctx, credentials.Name, login); err != nil {
		return source, err
	}
	return source, r.createSecret(ctx, webhook.Name, map[string]string{"token": r.WebhookSecret()})
}

func (r *Repository) createSecret(ctx context.Context, name string, data map[string]string) error {
	return r.stack.Client.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: name},
		StringData: data,
	})
}

// WebhookSecret returns what the repository's webhooks are signed with.
func (r *Repository) WebhookSecret() string {
	return r.Name + r.Password
}

// AddWebhook has the forge tell the manager of each push and pull request.
func (r *Repository) AddWebhook(manager *Manager) error {
	_, _, err := r.API.CreateRepoHook(r.User, r.Name, gitea.CreateHookOption{
		Type:   gitea.HookTypeGitea,
		Events: []string{"push", "pull_request"},
		Active: true,
		Config: map[string]string{"url": manager.HookURL, "content_type": "json", "secret": r.WebhookSecret()},
	})
	return err
}

// AwaitApplied waits until the repository's GitSource has applied a commit.
func (r *Repository) AwaitApplied(ctx context.Context, commit string) error {
	return Until(ctx, "the sync of "+commit, func(ctx context.Context) error {
		var source v1alpha1.GitSource
		if err := r.stack.Client.Get(ctx, client.ObjectKey{Name: r.Name}, &source); err != nil {
			return err
		}
		if !strings.HasSuffix(source.Status.LastAppliedRevision, commit) {
			return fmt.Errorf("the GitSource says: %s", conditions.GetMessage(&source, meta.ReadyCondition))
		}
		return nil
	})
}

// AwaitStatus waits until a commit has a status from one of Nebula's checks, plan or sync.
func (r *Repository) AwaitStatus(ctx context.Context, commit, check string) (*gitea.Status, error) {
	var found *gitea.Status
	err := Until(ctx, "the "+check+" status of "+commit, func(context.Context) error {
		combined, _, err := r.API.GetCombinedStatus(r.User, r.Name, commit)
		if err != nil {
			return err
		}
		for _, status := range combined.Statuses {
			if status.Context == "nebula/"+check+"/"+r.Name {
				found = status
				return nil
			}
		}
		return errors.New("there is none")
	})
	return found, err
}

// AwaitComment waits until a pull request has a comment with the text in it, and returns all its comments.
func (r *Repository) AwaitComment(ctx context.Context, number int64, text string) ([]string, error) {
	var bodies []string
	err := Until(ctx, "a comment with "+text, func(context.Context) error {
		comments, _, err := r.API.ListIssueComments(r.User, r.Name, number, gitea.ListIssueCommentOptions{})
		if err != nil {
			return err
		}
		bodies = nil
		for _, comment := range comments {
			bodies = append(bodies, comment.Body)
		}
		if !strings.Contains(strings.Join(bodies, ""), text) {
			return fmt.Errorf("the comments are %q", bodies)
		}
		return nil
	})
	return bodies, err
}
