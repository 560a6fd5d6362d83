package main

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// timeFileCommands times the commands that read a fleet folder, and no ledger or cluster.
func timeFileCommands(ctx context.Context, s size, watch *stopwatch) (err error) {
	programs, err := stack.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, programs.Stop()) }()

	folders := map[string]folder{
		".":       {"jobs.yaml": jobsOf(s), "job.yaml": jobsOf(1)},
		"fleet":   fleetOf(s, onOneCloud, 1000),
		"changed": fleetOf(s, onAllClouds, 2000),
		"regions": pricedFleetOf(s, 3),
		"dearer":  pricedFleetOf(s, 4),
	}
	for name, files := range folders {
		if err := files.writeTo(filepath.Join(programs.Dir, name)); err != nil {
			return err
		}
	}

	err = watch.timeCommands(ctx, programs,
		"validate fleet",
		"validate --fleet fleet jobs.yaml",
		"plan fleet changed",
		"price --gpu H100:1 --catalog regions",
		"validate regions",
		"validate --fleet regions job.yaml",
		"plan regions dearer",
	)
	if err != nil {
		return err
	}
	return timeRefresh(s, watch)
}

// timeRefresh times what a refresh does once the provider has answered: here with a new price in every region.
func timeRefresh(s size, watch *stopwatch) error {
	file := catalog.File{Name: "aws.csv", Source: "aws.csv", Data: pricedFleetOf(s/2, 3)["catalog/aws.csv"]}
	// Half as many regions leave room in the file for the dates.
	quotes := make([]catalog.Quote, (s / 2).regions())
	for n := range quotes {
		quotes[n] = catalog.Quote{AcceleratorID: "p5.4xlarge", CapacityType: v1alpha1.Spot, Region: regionName(n), Rate: catalog.Rate(4 * catalog.Dollar)}
	}

	return watch.time("a refresh of the prices", func() error {
		refreshed, err := file.Refresh(quotes, time.Now())
		if err == nil && len(catalog.Diff(catalog.New(file), catalog.New(refreshed))) != len(quotes) {
			return errors.New("not every price has changed")
		}
		return err
	})
}
