package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nebula-gitops/nebula/test/internal/stack"
)

const poolManifest = `apiVersion: nebula.inftyai.com/v1alpha1
kind: NodePool
metadata: {name: pool-%d}
spec:
  providers: [{name: fake}]
  limits: {gpus: %d}
`

// poolChange is a commit that sets the GPU limit of the first pools, and adds any of them that are missing.
type poolChange struct {
	name  string
	pools int
	gpus  int
}

// measureSync times how long after a push the manager has applied the commit.
func measureSync(ctx context.Context) error {
	return inNewCluster(ctx, withNebula, func(ctx context.Context, c *cluster) error {
		repository, err := c.addFleetRepository(ctx)
		if err != nil {
			return err
		}

		warmUp := poolChange{pools: 1, gpus: 2}
		if _, err := timeSync(ctx, repository, warmUp); err != nil {
			return err
		}

		changes := []poolChange{
			{name: "200 new pools", pools: 200, gpus: 3},
			{name: "200 changed pools", pools: 200, gpus: 4},
			{name: "one changed pool of 200", pools: 1, gpus: 5},
		}
		for _, change := range changes {
			took, err := timeSync(ctx, repository, change)
			if err != nil {
				return err
			}
			show(figure{
				name:   "push to applied, by webhook: " + change.name,
				value:  took.Seconds(),
				unit:   "s",
				target: 2,
			})
		}
		return nil
	})
}

// addFleetRepository starts Gitea with a repository of one pool, and connects it by a GitSource and a webhook.
func (c *cluster) addFleetRepository(ctx context.Context) (*stack.Repository, error) {
	forge, err := c.StartGitea(ctx)
	if err != nil {
		return nil, err
	}
	repository, err := forge.CreateRepository(ctx, "fleet", true)
	if err != nil {
		return nil, err
	}
	if _, err := pushChange(ctx, repository, poolChange{pools: 1, gpus: 1}); err != nil {
		return nil, err
	}

	source, err := repository.Source(ctx, "")
	if err != nil {
		return nil, err
	}
	if err := c.Client.Create(ctx, source); err != nil {
		return nil, err
	}
	return repository, repository.AddWebhook(c.manager)
}

// timeSync pushes a change, and returns the time from the end of the push until the commit is applied.
func timeSync(ctx context.Context, repository *stack.Repository, change poolChange) (time.Duration, error) {
	commit, err := pushChange(ctx, repository, change)
	if err != nil {
		return 0, err
	}

	began := time.Now()
	if err := repository.AwaitApplied(ctx, commit); err != nil {
		return 0, err
	}
	took := time.Since(began)

	// The work that this commit caused must not slow the next one.
	return took, letPass(ctx, 5*time.Second)
}

// pushChange returns the id of the new commit.
func pushChange(ctx context.Context, repository *stack.Repository, change poolChange) (string, error) {
	for n := range change.pools {
		path := filepath.Join(repository.Dir, fmt.Sprintf("pool-%d.yaml", n))
		manifest := fmt.Appendf(nil, poolManifest, n, change.gpus)
		if err := os.WriteFile(path, manifest, 0o600); err != nil {
			return "", err
		}
	}
	return repository.Push(ctx, "main", "Change the pools")
}
