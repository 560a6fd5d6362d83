package review

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/internal/inputs"
	"github.com/nebula-gitops/nebula/sources"
)

// update is a commit status or a plan that the forge should have.
type update struct {
	// key changes whenever the update must be sent again.
	key  string
	send func() error
}

// publish sends each update that the forge has not been sent. One that fails does not hold up the others, unless the source's name is taken.
func (c *Controller) publish(ctx context.Context, source *v1alpha1.GitSource) error {
	updates, err := c.updatesFor(ctx, source)
	if err != nil {
		return err
	}

	before := c.publishedFor(source.Name)
	published := sets.New[string]()
	var failures []error
	for _, update := range updates {
		if !before.Has(update.key) {
			err := update.send()
			if _, taken := errors.AsType[nameTakenError](err); taken {
				return err
			}
			if err != nil {
				failures = append(failures, err)
				continue
			}
		}
		published.Insert(update.key)
	}
	c.remember(source.Name, published)
	return errors.Join(failures...)
}

// updatesFor returns the status of the source's last commit, and a plan for each of its open pull requests.
func (c *Controller) updatesFor(ctx context.Context, source *v1alpha1.GitSource) ([]update, error) {
	repo, err := c.forges.Connect(ctx, source)
	if err != nil {
		return nil, err
	}
	var pulls []*forge.PullRequest
	if repo.Base != "" {
		pulls, err = repo.ListOpenPulls(ctx, repo.Base)
		if err != nil {
			return nil, err
		}
	}
	planner := c.planner
	planner.KeepsRemoved = !source.Spec.Prune
	planner.Namespaces, err = inputs.NamespaceLabels(ctx, c.cluster)
	if err != nil {
		return nil, err
	}

	var updates []update
	if repo.MovedTo != "" {
		updates = append(updates, c.movedEvent(source, repo.MovedTo))
	}
	if status, decided := syncStatus(source); decided {
		commit := sources.CommitOf(source.Status.LastAttemptedRevision)
		updates = append(updates, update{
			key: fmt.Sprintf("%s %s %s", source.UID, commit, status.Description),
			send: func() error {
				status.URL = repo.CommitURL(commit)
				_, err := repo.PostStatus(ctx, commit, status)
				if conflict, found := errors.AsType[forge.ConflictError](err); found {
					return nameTakenError{conflict}
				}
				return err
			},
		})
	}

	reviewer := reviewer{source: source, repo: repo, fetcher: c.fetcher, planner: planner}
	for _, pull := range pulls {
		updates = append(updates, update{
			key:  fmt.Sprintf("%s %d %d %s %s %t", source.UID, source.Generation, pull.Number, pull.Head, pull.Base, repo.HidesSpend()),
			send: func() error { return reviewer.review(ctx, pull) },
		})
	}
	return updates, nil
}

// movedEvent is an update so that it is sent once, though it goes to the cluster.
func (c *Controller) movedEvent(source *v1alpha1.GitSource, url string) update {
	message := "the repository has moved to " + url + ": put that in the URL, as webhooks for it are ignored until then"
	send := func() error {
		c.events.Event(source, corev1.EventTypeWarning, v1alpha1.RepositoryMovedReason, message)
		return nil
	}
	return update{key: fmt.Sprintf("%s %s", source.UID, url), send: send}
}

// syncStatus returns sync's verdict on the last commit that it fetched, and false if it has none yet.
func syncStatus(source *v1alpha1.GitSource) (forge.Status, bool) {
	status := forge.Status{Context: "nebula/sync/" + source.Name}
	// The condition's message names the revision, and then any faults.
	message := conditions.GetMessage(source, meta.ReadyCondition)
	if faults, refused := strings.CutPrefix(message, "refused "+source.Status.LastAttemptedRevision); refused {
		status.Description = "Refused" + faults
		return status, true
	}

	status.Passed = true
	status.Description = "Applied."
	return status, strings.HasPrefix(message, "applied "+source.Status.LastAttemptedRevision)
}

func (c *Controller) publishedFor(source string) sets.Set[string] {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.published[source]
}

func (c *Controller) remember(source string, published sets.Set[string]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.published[source] = published
}

func (c *Controller) forget(source string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.published, source)
}
