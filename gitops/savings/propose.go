package savings

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/gitops/forge"
	"github.com/nebula-gitops/nebula/gitops/internal/format"
	"github.com/nebula-gitops/nebula/gitops/internal/inputs"
	"github.com/nebula-gitops/nebula/gitops/internal/markdown"
	"github.com/nebula-gitops/nebula/sources"
)

const (
	maxOpen = 3
	// maxTries bounds the new offers that one pass looks at, as each costs calls to the forge.
	maxTries = 30
	maxTitle = 250

	// withdrawnMark begins each note with which Nebula closes a pull request. One that a person closed lacks it.
	withdrawnMark = "**Closed by Nebula,"
	untrueNote    = withdrawnMark + " as this no longer holds.**"
	outdatedNote  = withdrawnMark + " as the lines that it edits have changed. A new pull request takes its place.**"
	turnedOffNote = withdrawnMark + " as proposeSavings is off.**"

	footer = "Nebula keeps this up to date, closes it when it no longer holds, and never merges it. If you close it, it does not come back."
)

// repeatSuffix is what a key gains in the name of its second branch, and of later ones.
var repeatSuffix = regexp.MustCompile(`-[0-9]+$`)

// Proposer keeps the pull requests for savings in one source's repository.
type Proposer struct {
	Source  *v1alpha1.GitSource
	Repo    *forge.Remote
	Fetcher *sources.Client
	Ledger  *accrual.Ledger
}

// Result is a pull request, and what a pass did about it.
type Result struct {
	Title  string
	URL    string
	Action forge.Action
}

// pass is the work of one Propose.
type pass struct {
	*Proposer
	tip     *forge.Commit
	results []Result
}

func (p *Proposer) branchPrefix() string { return "nebula/savings/" + p.Source.Name + "/" }

// Propose brings the open pull requests up to date, and opens the largest of the other offers while there is room.
// It goes by what the forge shows, so it can be repeated after any failure. With an error, it also returns what it had done.
func (p *Proposer) Propose(ctx context.Context, basis Basis) ([]Result, error) {
	open, err := p.Repo.OwnOpenPulls(ctx, p.branchPrefix())
	if err != nil {
		return nil, err
	}
	tip, err := p.Repo.BaseTip(ctx)
	if err != nil {
		return nil, err
	}
	snapshot, err := inputs.Snapshot(ctx, p.Fetcher, p.Source, inputs.Commit{ID: tip.ID})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", p.Repo.Base, err)
	}
	offers, err := p.findOffers(ctx, basis, tip.ID, snapshot)
	if err != nil {
		return nil, err
	}

	current := &pass{Proposer: p, tip: tip}
	for _, pull := range open {
		if err := current.tend(ctx, pull, offers); err != nil {
			return current.results, err
		}
	}
	for _, next := range offers[:min(len(offers), maxTries)] {
		if len(StillOpen(current.results)) >= maxOpen {
			break
		}
		if err := current.open(ctx, next); err != nil {
			return current.results, err
		}
	}
	return current.results, nil
}

// WithdrawAll closes the open pull requests, except those that a person has pushed to.
func (p *Proposer) WithdrawAll(ctx context.Context) ([]Result, error) {
	open, err := p.Repo.OwnOpenPulls(ctx, p.branchPrefix())
	if err != nil {
		return nil, err
	}
	current := &pass{Proposer: p}
	for _, pull := range open {
		if err := current.withdraw(ctx, pull, turnedOffNote); err != nil {
			return current.results, err
		}
	}
	return current.results, nil
}

// StillOpen returns the URLs of the pull requests that a pass has left open.
func StillOpen(results []Result) []string {
	var urls []string
	for _, result := range results {
		if result.Action != forge.Withdrawn && result.Action != forge.LeftClosed {
			urls = append(urls, result.URL)
		}
	}
	return urls
}

// tend updates or closes a pull request that is open.
func (p *pass) tend(ctx context.Context, pull *forge.PullRequest, offers []offer) error {
	key := repeatSuffix.ReplaceAllString(strings.TrimPrefix(pull.Branch, p.branchPrefix()), "")
	at := slices.IndexFunc(offers, func(candidate offer) bool { return candidate.key == key })
	if at < 0 {
		return p.withdraw(ctx, pull, untrueNote)
	}
	files, err := offers[at].edit(ctx)
	if cannotBeOffered(err) {
		return p.withdraw(ctx, pull, untrueNote)
	}
	if err != nil {
		return err
	}

	made := stampIn(pull.Body)
	wanted := stampOf(files)
	switch {
	case made.files == wanted.files:
		return p.send(ctx, p.proposal(offers[at], pull.Branch, files, wanted))
	case made.hunks == wanted.hunks:
		// A commit of the whole files would bring the base's other changes into the pull request.
		proposal := p.proposal(offers[at], pull.Branch, files, made)
		proposal.Files = nil
		return p.send(ctx, proposal)
	default:
		return p.withdraw(ctx, pull, outdatedNote)
	}
}

// open makes a pull request for an offer, unless it has one, or a person has closed the last.
func (p *pass) open(ctx context.Context, next offer) error {
	mayRepeat := func(pull *forge.PullRequest) bool {
		return pull.WasWithdrawn(withdrawnMark) || (pull.Merged && next.recurs)
	}
	branch, existing, err := p.Repo.FindLatestPull(ctx, p.branchPrefix()+next.key, mayRepeat)
	if err != nil || existing != nil {
		return err
	}
	files, err := next.edit(ctx)
	if cannotBeOffered(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return p.send(ctx, p.proposal(next, branch, files, stampOf(files)))
}

func cannotBeOffered(err error) bool { return isManual(err) || errors.Is(err, errMerged) }

func (p *pass) proposal(offered offer, branch string, files []sources.EditedFile, made stamp) forge.Proposal {
	proposal := forge.Proposal{Branch: branch, Title: format.Truncate(offered.title, maxTitle), Parent: p.tip}
	var notes markdown.Page
	for _, file := range files {
		proposal.Files = append(proposal.Files, forge.File{Path: file.Path, Content: file.After})
		if !sources.Concerns(p.Source.Spec.Path, file.Path) {
			notes.Paragraph("> **%s is outside this source's folder**, so other clusters may use it too.", markdown.Escape(file.Path))
		}
	}
	notes.Paragraph("<sub>%s</sub>", footer)
	proposal.Body = markdown.Fit(offered.body) + "\n" + notes.String() + "\n" + made.String()
	return proposal
}

func (p *pass) send(ctx context.Context, proposal forge.Proposal) error {
	pull, action, err := p.Repo.Propose(ctx, proposal)
	if err != nil {
		return err
	}
	p.results = append(p.results, Result{Title: proposal.Title, URL: pull.URL, Action: action})
	return nil
}

func (p *pass) withdraw(ctx context.Context, pull *forge.PullRequest, note string) error {
	closed, err := p.Repo.Withdraw(ctx, pull, note)
	if err != nil {
		return err
	}
	action := forge.LeftEdited
	if closed {
		action = forge.Withdrawn
	}
	p.results = append(p.results, Result{Title: pull.Title, URL: pull.URL, Action: action})
	return nil
}
