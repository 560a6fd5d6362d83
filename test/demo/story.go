package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"code.gitea.io/sdk/gitea"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// story holds the running programs, and what the demo's earlier steps leave for its later ones.
type story struct {
	*stack.Stack
	manager *stack.Manager
	fleet   *stack.Repository
	// image is what the Pods run. If no containers can run, noContainers says why, and the Pods' commands are plain processes.
	image        string
	noContainers string
	// spotChange is the pull request that makes the training pool prefer Spot.
	spotChange *gitea.PullRequest
	// saving is the one that Nebula offers for the serving pool.
	saving *gitea.PullRequest

	sampleReportURL  string
	currentReportURL string
}

// step does one thing, checks that it took effect, and returns a summary for the user.
type step func(context.Context) (string, error)

func (s *story) steps() []step {
	return []step{
		s.start,
		s.pushFleet,
		s.runJob(demoJob{name: "pretrain", team: "vision", wantCapacityType: v1alpha1.OnDemand, wantRate: "31.2"}),
		s.proposeSpot,
		s.mergeSpot,
		s.runJob(demoJob{name: "finetune", team: "speech", wantCapacityType: v1alpha1.Spot, wantRate: "14.8"}),
		s.runWholePod,
		s.importSampleBill,
		s.reportSampleWeeks,
		s.reportCurrentWeek,
		s.showSaving,
	}
}

// start starts Gitea and the cluster side by side.
func (s *story) start(ctx context.Context) (string, error) {
	forgeStarted := make(chan error, 1)
	go func() { forgeStarted <- s.startForge(ctx) }()

	clusterErr := s.startCluster(ctx)
	forgeErr := <-forgeStarted
	if err := errors.Join(clusterErr, forgeErr); err != nil {
		return "", err
	}
	return "Started a control plane, Gitea, and `nebula run --standalone --providers local`, " +
		"with two made-up weeks in its ledger.", nil
}

func (s *story) startForge(ctx context.Context) error {
	forge, err := s.StartGitea(ctx)
	if err != nil {
		return err
	}
	s.fleet, err = forge.CreateRepository(ctx, "fleet", false)
	return err
}

func (s *story) startCluster(ctx context.Context) error {
	err := s.StartControlPlane(ctx, stack.Flags{})
	if err != nil {
		return err
	}
	if err := s.bookSamples(ctx, sampleHistory(lastWeek().Previous().From)); err != nil {
		return err
	}
	s.manager, err = s.StartNebula(ctx, "--cost-labels=team", "--accrual-schedule=@every 5s")
	return err
}

// withManagerLog adds the end of the manager's log to an error, if the manager was started.
func (s *story) withManagerLog(err error) error {
	if s.manager == nil || s.manager.Process == nil {
		return err
	}
	return fmt.Errorf("%w\n\nThe end of the manager's log:\n%s", err, s.manager.Tail())
}

// printAddresses tells the user where to look at what the story has made.
func (s *story) printAddresses() {
	fmt.Println()
	fmt.Printf("Sample week   %s\n", s.sampleReportURL)
	fmt.Printf("This week     %s\n", s.currentReportURL)
	fmt.Printf("Plan          %s\n", s.spotChange.HTMLURL)
	fmt.Printf("Saving        %s\n", s.saving.HTMLURL)
	fmt.Printf("Login         %s / %s\n", s.fleet.User, s.fleet.Password)
	fmt.Printf("Cluster       export KUBECONFIG=%s NEBULA_DATA_DIR=%s\n", s.Kubeconfig, s.DataDir())
	fmt.Printf("Programs      export PATH=\"%s:%s:$PATH\"\n", filepath.Dir(s.Nebula()), filepath.Dir(s.Tool("kubectl")))
	if s.noContainers == "" {
		fmt.Printf("A shell       kubectl exec -it llm -c server -- sh\n")
	}
	fmt.Printf("Ledger        nebula cost --by team\n")
	fmt.Println()
}
