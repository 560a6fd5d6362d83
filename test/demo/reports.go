package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"code.gitea.io/sdk/gitea"
)

// reportSampleWeeks reports the two made-up weeks. It books one run of the first week
// only after that week is closed, so that the second report has an adjustment to show.
func (s *story) reportSampleWeeks(ctx context.Context) (string, error) {
	firstWeek := lastWeek().Previous()
	if err := s.runReport(ctx, "--period", firstWeek.Name); err != nil {
		return "", err
	}
	if err := s.bookSamples(ctx, sampleLateRun(firstWeek.From)); err != nil {
		return "", err
	}
	if err := s.runReport(ctx); err != nil {
		return "", err
	}

	pull, err := s.findPullRequest(
		lastWeek().Name+".csv",
		sampleSource,
		"```mermaid",
		"Biggest movers",
		"| Budget vision |",
		"### Idle GPUs",
		"never touched",
		"### Statements",
		"| orphans |",
		"### Savings",
		"### Against the bill",
		"| billed with no run | a leak | sample-stray |",
		"adjustments to earlier periods",
	)
	if err != nil {
		return "", err
	}
	s.sampleReportURL = pull.HTMLURL
	return fmt.Sprintf("`nebula report` closed the two made-up weeks, and opened a pull request for each. The last is %q.",
		pull.Title), nil
}

// reportCurrentWeek reports the open week, which has the two Jobs that really ran.
func (s *story) reportCurrentWeek(ctx context.Context) (string, error) {
	if err := s.runReport(ctx, "--to-date"); err != nil {
		return "", err
	}

	pull, err := s.findPullRequest("Job/pretrain", "Job/finetune")
	if err != nil {
		return "", err
	}
	s.currentReportURL = pull.HTMLURL
	return fmt.Sprintf("`nebula report --to-date` opened %q, with both Jobs in it.", pull.Title), nil
}

func (s *story) runReport(ctx context.Context, flags ...string) error {
	args := slices.Concat([]string{"report"}, flags, []string{"--data-dir", s.DataDir()})
	_, err := s.Run(ctx, s.Nebula(), args...)
	return err
}

// findPullRequest returns an open pull request whose description contains all of the texts.
func (s *story) findPullRequest(texts ...string) (*gitea.PullRequest, error) {
	onlyOpen := gitea.ListPullRequestsOptions{State: gitea.StateOpen}
	pulls, _, err := s.fleet.API.ListRepoPullRequests(s.fleet.User, s.fleet.Name, onlyOpen)
	if err != nil {
		return nil, err
	}

	for _, pull := range pulls {
		if containsAll(pull.Body, texts) {
			return pull, nil
		}
	}
	return nil, fmt.Errorf("no open pull request has all of %q in it", texts)
}

func containsAll(body string, texts []string) bool {
	for _, text := range texts {
		if !strings.Contains(body, text) {
			return false
		}
	}
	return true
}
