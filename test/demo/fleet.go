package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"code.gitea.io/sdk/gitea"
)

// fleetPath is the fleet folder, both in Nebula's repository and in the one that the demo pushes to.
const fleetPath = "clusters/demo"

// pushFleet pushes the fleet folder to Gitea, and creates the GitSource that applies it.
func (s *story) pushFleet(ctx context.Context) (string, error) {
	original := os.DirFS(filepath.Join(s.Root, fleetPath))
	if err := os.CopyFS(filepath.Join(s.fleet.Dir, fleetPath), original); err != nil {
		return "", err
	}
	commit, err := s.fleet.Push(ctx, "main", "Add the training pool")
	if err != nil {
		return "", err
	}

	source, err := s.fleet.Source(ctx, fleetPath)
	if err != nil {
		return "", err
	}
	// The repository is public, so that its links open with no login.
	source.Spec.Forge.PublishSpend = true
	if err := s.Client.Create(ctx, source); err != nil {
		return "", err
	}
	if err := s.fleet.AddWebhook(s.manager); err != nil {
		return "", err
	}

	if err := s.fleet.AwaitApplied(ctx, commit); err != nil {
		return "", err
	}
	return fmt.Sprintf("Pushed %s as %.7s, and Nebula applied its NodePools, its Budgets, its prices and its CostReport.",
		fleetPath, commit), nil
}

// proposeSpot opens a pull request, and waits for a plan that moves the first Job to Spot.
func (s *story) proposeSpot(ctx context.Context) (string, error) {
	if err := s.editFleet("training.yaml", "[OnDemand]", "[Spot, OnDemand]"); err != nil {
		return "", err
	}
	if err := s.editFleet("catalog/local.csv", "Spot,2.40", "Spot,1.85"); err != nil {
		return "", err
	}
	pull, err := s.fleet.Propose(ctx, "prefer-spot", "Prefer Spot, at its new price")
	if err != nil {
		return "", err
	}
	s.spotChange = pull

	const jobMovesToSpot = "| default/Job/pretrain | local/OnDemand | local/Spot |"
	if _, err := s.fleet.AwaitComment(ctx, pull.Index, jobMovesToSpot); err != nil {
		return "", err
	}
	status, err := s.fleet.AwaitStatus(ctx, pull.Head.Sha, "plan")
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Opened the pull request %q, and Nebula commented with a plan: %s",
		pull.Title, status.Description), nil
}

// mergeSpot merges that pull request, and waits for the commit status that says it was applied.
func (s *story) mergeSpot(ctx context.Context) (string, error) {
	if err := s.fleet.Merge(ctx, s.spotChange.Index); err != nil {
		return "", err
	}
	merged, _, err := s.fleet.API.GetPullRequest(s.fleet.User, s.fleet.Name, s.spotChange.Index)
	if err != nil {
		return "", err
	}
	commit := *merged.MergedCommitID

	status, err := s.fleet.AwaitStatus(ctx, commit, "sync")
	if err != nil {
		return "", err
	}
	if status.State != gitea.StatusSuccess {
		return "", errors.New(status.Description)
	}
	return fmt.Sprintf("Merged it. Its webhook had Nebula apply %.7s, and mark that commit as applied.", commit), nil
}

// editFleet replaces the first match of a text in a file of the checked-out fleet folder.
func (s *story) editFleet(name, from, to string) error {
	path := filepath.Join(s.fleet.Dir, fleetPath, name)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, bytes.Replace(text, []byte(from), []byte(to), 1), 0o600)
}
