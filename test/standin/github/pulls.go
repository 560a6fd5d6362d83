package github

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	sdk "github.com/google/go-github/v60/github"
)

// These are the ids of the repository, and of any fork of it.
const (
	repositoryID int64 = 1
	forkID       int64 = 2
)

func (s *Server) addPullRoutes() {
	route(s, "GET", "/pulls", Pulls, s.listPulls)
	route(s, "POST", "/pulls", Pulls, s.createPull)
	pullRoute(s, "PATCH", "/pulls/{number}", editPull)
	pullRoute(s, "GET", "/pulls/{number}/files", s.listFiles)
	pullRoute(s, "POST", "/issues/{number}/labels", addLabels)
	pullRoute(s, "POST", "/pulls/{number}/requested_reviewers", s.requestReviews)
}

// pullRoute adds a call whose path has a pull request's number.
func pullRoute[Body any](s *Server, method, path string, answer func(call, *sdk.PullRequest, Body) (any, error)) {
	route(s, method, path, Pulls, func(c call, in Body) (any, error) {
		number, _ := strconv.Atoi(c.PathValue("number"))
		if number < 1 || number > len(s.pulls) {
			return nil, notFound()
		}
		pull := s.pulls[number-1]
		s.followBranches(c, pull)
		return answer(c, pull, in)
	})
}

// followBranches moves an open pull request to the tips of its branches.
func (s *Server) followBranches(c call, pull *sdk.PullRequest) {
	if pull.GetState() != "open" {
		return
	}
	pull.Head.SHA = new(s.tipOf(c, pull.Head.GetRef()))
	pull.Base.SHA = new(s.tipOf(c, pull.Base.GetRef()))
}

// checkLength applies GitHub's limit for the body of a pull request or a comment.
func checkLength(body string) error {
	if utf8.RuneCountInString(body) > 65_536 {
		return invalid("body is too long (maximum is 65536 characters)")
	}
	return nil
}

func (s *Server) listPulls(c call, _ noBody) (any, error) {
	query := c.URL.Query()
	var found []*sdk.PullRequest
	for _, pull := range s.pulls {
		if matches(pull, query) {
			s.followBranches(c, pull)
			found = append(found, pull)
		}
	}
	if query.Get("direction") != "asc" {
		slices.Reverse(found)
	}
	return page(c, found), nil
}

// matches reports whether a pull request passes the filters of a list.
func matches(pull *sdk.PullRequest, query url.Values) bool {
	if state := cmp.Or(query.Get("state"), "open"); state != "all" && state != pull.GetState() {
		return false
	}
	if base := query.Get("base"); base != "" && base != pull.Base.GetRef() {
		return false
	}
	// GitHub ignores a head with no owner in it.
	head := query.Get("head")
	return !strings.Contains(head, ":") || head == pull.Head.GetLabel()
}

func (s *Server) createPull(c call, in sdk.NewPullRequest) (any, error) {
	head := parseHead(in.GetHead())
	ahead, err := s.Git(c.Context(), "", "rev-list", "refs/heads/"+in.GetBase()+"..refs/heads/"+head.GetRef())
	switch {
	case err != nil:
		return nil, invalid("Validation Failed")
	case ahead == "":
		return nil, invalid("No commits between " + in.GetBase() + " and " + head.GetRef())
	case s.hasOpenPull(head.GetLabel()):
		return nil, invalid("A pull request already exists for " + head.GetLabel())
	}
	if err := checkLength(in.GetBody()); err != nil {
		return nil, err
	}

	number := len(s.pulls) + 1
	pull := &sdk.PullRequest{
		Number:  &number,
		State:   new("open"),
		Title:   in.Title,
		Body:    in.Body,
		User:    c.user,
		HTMLURL: new(fmt.Sprintf("%s/%s/%s/pull/%d", s.URL, Owner, Name, number)),
		Head:    head,
		Base:    &sdk.PullRequestBranch{Ref: in.Base, Repo: &sdk.Repository{ID: new(repositoryID)}},
	}
	s.pulls = append(s.pulls, pull)
	s.followBranches(c, pull)
	return pull, nil
}

// parseHead reads a head such as someone:branch as a fork's branch. A fork's commits are kept in this repository too.
func parseHead(head string) *sdk.PullRequestBranch {
	owner, branch, hasOwner := strings.Cut(head, ":")
	if hasOwner && owner != Owner {
		return &sdk.PullRequestBranch{Label: &head, Ref: &branch, Repo: &sdk.Repository{ID: new(forkID)}}
	}
	return &sdk.PullRequestBranch{Label: new(Owner + ":" + head), Ref: &head, Repo: &sdk.Repository{ID: new(repositoryID)}}
}

func (s *Server) hasOpenPull(headLabel string) bool {
	return slices.ContainsFunc(s.pulls, func(pull *sdk.PullRequest) bool {
		return pull.GetState() == "open" && pull.Head.GetLabel() == headLabel
	})
}

func editPull(_ call, pull *sdk.PullRequest, in sdk.PullRequest) (any, error) {
	if err := checkLength(in.GetBody()); err != nil {
		return nil, err
	}
	pull.Title = cmp.Or(in.Title, pull.Title)
	pull.Body = cmp.Or(in.Body, pull.Body)
	if in.GetState() == "closed" && pull.GetState() == "open" {
		pull.ClosedAt = &sdk.Timestamp{Time: time.Now().Truncate(time.Second)}
	}
	pull.State = cmp.Or(in.State, pull.State)
	return pull, nil
}

func (s *Server) listFiles(c call, pull *sdk.PullRequest, _ noBody) (any, error) {
	names, err := s.Git(c.Context(), "", "diff", "--name-only", "--no-renames", pull.Base.GetSHA()+"..."+pull.Head.GetSHA())
	if err != nil {
		return nil, err
	}
	var files []sdk.CommitFile
	for name := range strings.Lines(names) {
		files = append(files, sdk.CommitFile{Filename: new(strings.TrimSpace(name))})
	}
	return page(c, files), nil
}

func addLabels(_ call, pull *sdk.PullRequest, names []string) (any, error) {
	for _, name := range names {
		if !slices.ContainsFunc(pull.Labels, func(label *sdk.Label) bool { return label.GetName() == name }) {
			pull.Labels = append(pull.Labels, &sdk.Label{Name: &name})
		}
	}
	return pull.Labels, nil
}

func (s *Server) requestReviews(_ call, pull *sdk.PullRequest, in sdk.ReviewersRequest) (any, error) {
	for _, login := range in.Reviewers {
		if !s.isCollaborator(login) {
			return nil, invalid("Reviews may only be requested from collaborators.")
		}
		if !slices.ContainsFunc(pull.RequestedReviewers, func(user *sdk.User) bool { return user.GetLogin() == login }) {
			pull.RequestedReviewers = append(pull.RequestedReviewers, &sdk.User{Login: &login})
		}
	}
	return pull, nil
}

// isCollaborator counts everyone who has a token as one.
func (s *Server) isCollaborator(login string) bool {
	for _, account := range s.accounts {
		if account.login == login {
			return true
		}
	}
	return false
}
