// Package forge writes to a GitSource's repository through the API of its hosting service, which is
// GitHub, Gitea or Forgejo. It makes commits, pull requests, comments and commit statuses.
package forge

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/gitops/internal/format"
)

// The author of Nebula's commits, unless it is a GitHub App.
const (
	botName  = "Nebula"
	botEmail = "nebula@noreply.invalid"
)

// maxDescription is GitHub's limit, in characters, on the description of a commit status.
const maxDescription = 140

// Repository is one repository at its forge. A look-up that fails returns an error, and
// never an empty result. A Repository is not safe for concurrent use.
type Repository interface {
	// Describe returns the repository as the forge has it now, also after it was renamed.
	Describe(ctx context.Context) (Description, error)

	// Tip returns the last commit of a branch, or nil if there is no such branch.
	Tip(ctx context.Context, branch string) (*Commit, error)
	// CommitFiles commits the files to branch, on top of parent. The parent is that branch's tip or, for
	// a new branch, another's. The call fails rather than undo a commit that came since, and does
	// nothing if an existing branch already has the files.
	CommitFiles(ctx context.Context, parent Commit, branch, message string, files []File) error
	// lastStatus returns a commit's newest status for one check, or nil if it has none.
	lastStatus(ctx context.Context, commit, check string) (*Status, error)
	// setStatus sets a commit's status, and returns the login that the forge knows Nebula by.
	setStatus(ctx context.Context, commit string, status Status) (login string, err error)

	// FindPull returns a pull request from head to base in any state, or nil if there is none.
	FindPull(ctx context.Context, base, head string) (*PullRequest, error)
	// ListOpenPulls returns the open pull requests to base, oldest first.
	ListOpenPulls(ctx context.Context, base string) ([]*PullRequest, error)
	CreatePull(ctx context.Context, base, head, title, body string) (*PullRequest, error)
	EditPull(ctx context.Context, number int64, title, body string) error
	// ClosePull closes a pull request, and stores its Body.
	ClosePull(ctx context.Context, pull *PullRequest) error
	AddLabels(ctx context.Context, number int64, labels []string) error
	// RequestReview asks a user, or a team that is named as org/team, to review a pull request.
	RequestReview(ctx context.Context, number int64, reviewer string) error
	// Changes returns the commit that a pull request branched from, and two entries for each file that
	// it touches: the file's name, and its name before a rename or else an empty one.
	Changes(ctx context.Context, pull *PullRequest) (mergeBase string, files []string, err error)

	ListComments(ctx context.Context, number int64) ([]Comment, error)
	// PutComment edits a comment, or adds it if it has no ID.
	PutComment(ctx context.Context, number int64, comment Comment) error
}

// Description says where a repository is, and who can read it.
type Description struct {
	Owner string
	Name  string
	// URL is that of its web page.
	URL string
	// Public means that it can be read by people whom nobody has given access.
	Public bool
}

// Commit is the tip of a branch.
type Commit struct {
	Branch string
	ID     string

	message  string
	byNebula bool
}

// ByPerson reports whether anyone but Nebula wrote or committed it. It is false for a nil commit.
func (c *Commit) ByPerson() bool {
	return c != nil && !c.byNebula
}

func isByBot(authorEmail, committerEmail string) bool {
	return authorEmail == botEmail && committerEmail == botEmail
}

// File is a file to commit.
type File struct {
	// Path is slash-separated.
	Path    string
	Content []byte
}

// Status is the result of a check on a commit.
type Status struct {
	// Context is the name of the check.
	Context     string
	Description string
	URL         string
	Passed      bool

	// creator is the login that set the status, if it was read from the forge.
	creator string
}

func (s Status) state() string {
	if s.Passed {
		return "success"
	}
	return "failure"
}

// shortDescription fits GitHub, which also refuses a character of four bytes, such as an emoji.
func (s Status) shortDescription() string {
	dropWide := func(char rune) rune {
		if char > 0xFFFF {
			return -1
		}
		return char
	}
	return format.Truncate(strings.Map(dropWide, s.Description), maxDescription)
}

// PullRequest is what Nebula reads of a pull request.
type PullRequest struct {
	Number int64
	URL    string
	Open   bool
	Merged bool
	// ClosedAt is when it was last closed, by the forge's clock.
	ClosedAt time.Time
	// Fork means that its author may have no write access to the repository.
	Fork   bool
	Title  string
	Body   string
	Branch string
	// Head is its last commit.
	Head string
	// Base is a commit that changes whenever the one that it branched from may have changed.
	Base string
}

// Comment is a comment on a pull request.
type Comment struct {
	ID     int64
	Author string
	Body   string
}

// reviewerLists puts one reviewer in the list of users or the list of teams, which both forges take.
func reviewerLists(reviewer string) (users, teams []string) {
	if _, team, isTeam := strings.Cut(reviewer, "/"); isTeam {
		return nil, []string{team}
	}
	return []string{strings.TrimPrefix(reviewer, "@")}, nil
}

// meansNoBranch reports whether a look-up of a branch found none. An empty repository answers with a conflict.
func meansNoBranch(code int) bool {
	return code == http.StatusNotFound || code == http.StatusConflict
}

// allPages gathers a list. Each call of fetch returns the number of the next page, or 0 after the last.
func allPages[T any](fetch func(page int) (items []T, next int, err error)) ([]T, error) {
	var all []T
	page := 1
	for {
		items, next, err := fetch(page)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if next <= page {
			return all, nil
		}
		page = next
	}
}
