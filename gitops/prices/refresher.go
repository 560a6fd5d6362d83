package prices

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/runtime/patch"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/inputs"
	"github.com/nebula-gitops/nebula/gitops/plan"
	"github.com/nebula-gitops/nebula/sources"
)

// maxStatusError is the most characters of an error that a source's status keeps.
const maxStatusError = 2000

// Refresher proposes the providers' current prices to a source's repository.
type Refresher struct {
	cluster client.Client
	fetcher *sources.Client
	forges  *forge.Connector
	planner plan.Planner
}

// Result is the pull request that has the current prices, and what a refresh did about it.
type Result struct {
	URL    string
	Action forge.Action
}

// NewRefresher returns a Refresher that reads the prices of the planner's providers, and tells
// the time by the planner's clock. The cluster's client must not cache.
func NewRefresher(cluster client.Client, fetcher *sources.Client, forges *forge.Connector, planner plan.Planner) *Refresher {
	return &Refresher{cluster: cluster, fetcher: fetcher, forges: forges, planner: planner}
}

// Refresh proposes the current prices, and records the outcome in the source's status. The Result is
// empty if no price has changed. With an error, it may name a pull request that has some of the prices.
func (r *Refresher) Refresh(ctx context.Context, source *v1alpha1.GitSource) (Result, error) {
	result, refreshErr := r.propose(ctx, source)
	statusErr := r.writeStatus(ctx, source, result.URL, refreshErr)
	return result, errors.Join(refreshErr, statusErr)
}

// writeStatus patches status.lastPriceRefresh alone, so it cannot conflict with sync, which writes the rest.
func (r *Refresher) writeStatus(ctx context.Context, source *v1alpha1.GitSource, url string, failure error) error {
	helper, err := patch.NewHelper(source, r.cluster)
	if err != nil {
		return err
	}

	refresh := &v1alpha1.RefreshedPrices{Time: metav1.NewTime(r.planner.Clock.Now()), URL: url}
	if failure != nil {
		refresh.Error = format.Truncate(strings.ReplaceAll(failure.Error(), "\n", "; "), maxStatusError)
	}
	source.Status.LastPriceRefresh = refresh
	return helper.Patch(ctx, source)
}

// propose opens a pull request for each new set of prices, and closes the earlier ones. Updating an earlier
// one would leave its branch behind any edit of the files since, such as a new contract's price.
func (r *Refresher) propose(ctx context.Context, source *v1alpha1.GitSource) (Result, error) {
	repo, err := r.forges.ConnectForPulls(ctx, source)
	if err != nil {
		return Result{}, err
	}
	tip, err := repo.BaseTip(ctx)
	if err != nil {
		return Result{}, err
	}
	before, err := inputs.Snapshot(ctx, r.fetcher, source, inputs.Commit{ID: tip.ID})
	if err != nil {
		return Result{}, fmt.Errorf("read %s: %w", repo.Base, err)
	}
	earlier, err := repo.OwnOpenPulls(ctx, branchPrefix(source))
	if err != nil {
		return Result{}, err
	}

	folder := strings.Trim(source.Spec.Path, "/")
	changed, readErr := Reprice(ctx, r.planner.Providers, folder, before.Catalog, r.planner.Clock.Now())
	if readErr != nil && len(earlier) > 0 {
		// The open pull request may have prices that are missing from this reading.
		return Result{URL: earlier[0].URL, Action: forge.Unchanged}, readErr
	}

	var result Result
	if len(changed) > 0 {
		change := priceChange{source: source, tip: tip, before: before, files: changed, readErr: readErr}
		current, action, err := r.publish(ctx, repo, change)
		if err != nil {
			return Result{}, errors.Join(readErr, err)
		}
		result = Result{URL: current.URL, Action: action}
		earlier = slices.DeleteFunc(earlier, func(pull *forge.PullRequest) bool { return pull.Number == current.Number })
	}

	closeErr := closeSuperseded(ctx, repo, earlier)
	return result, errors.Join(readErr, closeErr)
}
