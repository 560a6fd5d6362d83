package forge

import (
	"context"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	sdk "github.com/google/go-github/v60/github"

	"github.com/nebula-gitops/nebula/sources"
)

// What a GitHub token or App needs, as errors name it.
const (
	contentsPermission = `the permission "Contents: read and write"`
	pullsPermission    = `the permission "Pull requests: read and write"`
	statusPermission   = `the permission "Commit statuses: read and write"`
)

// github is a Repository on GitHub, or on an Enterprise Server.
type github struct {
	sources.Access
	api *sdk.Client
}

func newGitHub(access sources.Access, httpClient *http.Client) (Repository, error) {
	baseURL, err := url.Parse(access.API + "/")
	if err != nil {
		return nil, err
	}
	api := sdk.NewClient(httpClient).WithAuthToken(access.Token)
	api.BaseURL = baseURL
	return github{Access: access, api: api}, nil
}

func (g github) wrap(action, permission string, response *sdk.Response, err error) error {
	return callError(g.Access, action, permission, githubCode(response), err)
}

func (g github) Describe(ctx context.Context) (Description, error) {
	found, response, err := g.api.Repositories.Get(ctx, g.Owner, g.Name)
	if err != nil {
		return Description{}, g.wrap("look up the repository", contentsPermission, response, err)
	}
	// An enterprise's internal repository is private too.
	return Description{Owner: found.GetOwner().GetLogin(), Name: found.GetName(), URL: found.GetHTMLURL(), Public: !found.GetPrivate()}, nil
}

func (g github) Tip(ctx context.Context, branch string) (*Commit, error) {
	ref, response, err := g.api.Git.GetRef(ctx, g.Owner, g.Name, "heads/"+branch)
	if meansNoBranch(githubCode(response)) {
		return nil, nil
	}
	if err != nil {
		return nil, g.wrap("read branch "+branch, contentsPermission, response, err)
	}

	last, response, err := g.api.Git.GetCommit(ctx, g.Owner, g.Name, ref.GetObject().GetSHA())
	if err != nil {
		return nil, g.wrap("read branch "+branch, contentsPermission, response, err)
	}
	return &Commit{Branch: branch, ID: last.GetSHA(), message: last.GetMessage(), byNebula: g.isOwn(last)}, nil
}

// isOwn reports whether Nebula made a commit. GitHub names an App as the author, and itself as the committer of what it signs.
func (g github) isOwn(commit *sdk.Commit) bool {
	author := commit.GetAuthor()
	committer := commit.GetCommitter()
	if g.AppLogin == "" || author.GetName() != g.AppLogin {
		return isByBot(author.GetEmail(), committer.GetEmail())
	}
	return committer.GetName() == g.AppLogin || strings.HasPrefix(committer.GetEmail(), "noreply@")
}

func (g github) CommitFiles(ctx context.Context, parent Commit, branch, message string, files []File) error {
	action := "commit to branch " + branch
	branchExists := parent.Branch == branch

	old, response, err := g.api.Git.GetCommit(ctx, g.Owner, g.Name, parent.ID)
	if err != nil {
		return g.wrap(action, contentsPermission, response, err)
	}
	// Without the base tree, the commit would delete every other file.
	baseTree := old.GetTree().GetSHA()
	entries, err := g.treeEntries(ctx, files)
	if err != nil {
		return err
	}
	tree, response, err := g.api.Git.CreateTree(ctx, g.Owner, g.Name, baseTree, entries)
	if err != nil {
		return g.wrap(action, contentsPermission, response, err)
	}
	if branchExists && tree.GetSHA() == baseTree {
		return nil
	}

	commit := &sdk.Commit{Message: &message, Tree: tree, Parents: []*sdk.Commit{{SHA: &parent.ID}}}
	// GitHub signs an App's commit only if it names nobody.
	if g.AppLogin == "" {
		commit.Author = &sdk.CommitAuthor{Name: new(botName), Email: new(botEmail)}
		commit.Committer = commit.Author
	}
	created, response, err := g.api.Git.CreateCommit(ctx, g.Owner, g.Name, commit, nil)
	if err != nil {
		return g.wrap(action, contentsPermission, response, err)
	}

	ref := &sdk.Reference{Ref: new("refs/heads/" + branch), Object: &sdk.GitObject{SHA: created.SHA}}
	if branchExists {
		const force = false
		_, response, err = g.api.Git.UpdateRef(ctx, g.Owner, g.Name, ref, force)
	} else {
		_, response, err = g.api.Git.CreateRef(ctx, g.Owner, g.Name, ref)
	}
	return g.wrap(action, contentsPermission, response, err)
}

// treeEntries sends a file that is not UTF-8 as a blob, as JSON would change its bytes.
func (g github) treeEntries(ctx context.Context, files []File) ([]*sdk.TreeEntry, error) {
	var entries []*sdk.TreeEntry
	for _, file := range files {
		entry := &sdk.TreeEntry{Path: &file.Path, Mode: new("100644"), Type: new("blob")}
		entries = append(entries, entry)
		if utf8.Valid(file.Content) {
			entry.Content = new(string(file.Content))
			continue
		}

		encoded := &sdk.Blob{Encoding: new("base64"), Content: new(base64.StdEncoding.EncodeToString(file.Content))}
		blob, response, err := g.api.Git.CreateBlob(ctx, g.Owner, g.Name, encoded)
		if err != nil {
			return nil, g.wrap("write "+file.Path, contentsPermission, response, err)
		}
		entry.SHA = blob.SHA
	}
	return entries, nil
}

func (g github) lastStatus(ctx context.Context, commit, check string) (*Status, error) {
	list := func(page sdk.ListOptions) ([]*sdk.RepoStatus, *sdk.Response, error) {
		return g.api.Repositories.ListStatuses(ctx, g.Owner, g.Name, commit, &page)
	}
	newestFirst, err := githubList(g, "list the commit's statuses", statusPermission, list)
	if err != nil {
		return nil, err
	}

	for _, found := range newestFirst {
		if found.GetContext() == check {
			return &Status{
				Context:     check,
				Description: found.GetDescription(),
				URL:         found.GetTargetURL(),
				Passed:      found.GetState() == "success",
				creator:     found.GetCreator().GetLogin(),
			}, nil
		}
	}
	return nil, nil
}

func (g github) setStatus(ctx context.Context, commit string, status Status) (string, error) {
	wanted := &sdk.RepoStatus{
		State:       new(status.state()),
		Context:     &status.Context,
		Description: new(status.shortDescription()),
	}
	if status.URL != "" {
		wanted.TargetURL = &status.URL
	}

	created, response, err := g.api.Repositories.CreateStatus(ctx, g.Owner, g.Name, commit, wanted)
	if err != nil {
		return "", g.wrap("set a commit status", statusPermission, response, err)
	}
	return created.GetCreator().GetLogin(), nil
}

// FindPull returns the open pull request if the branch has had several, or else the oldest.
func (g github) FindPull(ctx context.Context, base, head string) (*PullRequest, error) {
	pulls, err := g.listPulls(ctx, sdk.PullRequestListOptions{State: "all", Base: base, Head: g.Owner + ":" + head})
	if err != nil {
		return nil, err
	}
	if len(pulls) == 0 {
		return nil, nil
	}

	for _, pull := range pulls {
		if pull.Open {
			return pull, nil
		}
	}
	return pulls[0], nil
}

func (g github) ListOpenPulls(ctx context.Context, base string) ([]*PullRequest, error) {
	return g.listPulls(ctx, sdk.PullRequestListOptions{State: "open", Base: base})
}

func (g github) listPulls(ctx context.Context, filter sdk.PullRequestListOptions) ([]*PullRequest, error) {
	filter.Direction = "asc"
	list := func(page sdk.ListOptions) ([]*sdk.PullRequest, *sdk.Response, error) {
		filter.ListOptions = page
		return g.api.PullRequests.List(ctx, g.Owner, g.Name, &filter)
	}
	all, err := githubList(g, "list the pull requests", pullsPermission, list)
	if err != nil {
		return nil, err
	}

	var pulls []*PullRequest
	for _, found := range all {
		pulls = append(pulls, githubPull(found))
	}
	return pulls, nil
}

func (g github) CreatePull(ctx context.Context, base, head, title, body string) (*PullRequest, error) {
	wanted := &sdk.NewPullRequest{Base: &base, Head: &head, Title: &title, Body: &body}
	created, response, err := g.api.PullRequests.Create(ctx, g.Owner, g.Name, wanted)
	if err != nil {
		return nil, g.wrap("open the pull request", pullsPermission, response, err)
	}
	return githubPull(created), nil
}

func (g github) EditPull(ctx context.Context, number int64, title, body string) error {
	edit := &sdk.PullRequest{Title: &title, Body: &body}
	_, response, err := g.api.PullRequests.Edit(ctx, g.Owner, g.Name, int(number), edit)
	return g.wrap("edit the pull request", pullsPermission, response, err)
}

func (g github) ClosePull(ctx context.Context, pull *PullRequest) error {
	edit := &sdk.PullRequest{Body: &pull.Body, State: new("closed")}
	_, response, err := g.api.PullRequests.Edit(ctx, g.Owner, g.Name, int(pull.Number), edit)
	return g.wrap("close the pull request", pullsPermission, response, err)
}

func (g github) AddLabels(ctx context.Context, number int64, labels []string) error {
	_, response, err := g.api.Issues.AddLabelsToIssue(ctx, g.Owner, g.Name, int(number), labels)
	return g.wrap("add the labels", pullsPermission, response, err)
}

func (g github) RequestReview(ctx context.Context, number int64, reviewer string) error {
	users, teams := reviewerLists(reviewer)
	request := sdk.ReviewersRequest{Reviewers: users, TeamReviewers: teams}
	_, response, err := g.api.PullRequests.RequestReviewers(ctx, g.Owner, g.Name, int(number), request)
	return g.wrap("ask "+reviewer+" for a review", pullsPermission, response, err)
}

func (g github) Changes(ctx context.Context, pull *PullRequest) (string, []string, error) {
	// Only the merge base is read from the comparison, so the smallest page will do.
	smallest := &sdk.ListOptions{PerPage: 1}
	comparison, response, err := g.api.Repositories.CompareCommits(ctx, g.Owner, g.Name, pull.Base, pull.Head, smallest)
	if err != nil {
		return "", nil, g.wrap("compare commits", contentsPermission, response, err)
	}

	list := func(page sdk.ListOptions) ([]*sdk.CommitFile, *sdk.Response, error) {
		return g.api.PullRequests.ListFiles(ctx, g.Owner, g.Name, int(pull.Number), &page)
	}
	files, err := githubList(g, "list the pull request's files", pullsPermission, list)
	if err != nil {
		return "", nil, err
	}

	var names []string
	for _, file := range files {
		names = append(names, file.GetFilename(), file.GetPreviousFilename())
	}
	return comparison.GetMergeBaseCommit().GetSHA(), names, nil
}

func (g github) ListComments(ctx context.Context, number int64) ([]Comment, error) {
	list := func(page sdk.ListOptions) ([]*sdk.IssueComment, *sdk.Response, error) {
		return g.api.Issues.ListComments(ctx, g.Owner, g.Name, int(number), &sdk.IssueListCommentsOptions{ListOptions: page})
	}
	all, err := githubList(g, "list the comments", pullsPermission, list)
	if err != nil {
		return nil, err
	}

	var comments []Comment
	for _, found := range all {
		comments = append(comments, Comment{ID: found.GetID(), Author: found.GetUser().GetLogin(), Body: found.GetBody()})
	}
	return comments, nil
}

func (g github) PutComment(ctx context.Context, number int64, comment Comment) error {
	wanted := &sdk.IssueComment{Body: &comment.Body}
	if comment.ID == 0 {
		_, response, err := g.api.Issues.CreateComment(ctx, g.Owner, g.Name, int(number), wanted)
		return g.wrap("write a comment", pullsPermission, response, err)
	}
	_, response, err := g.api.Issues.EditComment(ctx, g.Owner, g.Name, comment.ID, wanted)
	return g.wrap("write a comment", pullsPermission, response, err)
}

// githubList calls list for every page.
func githubList[T any](g github, action, permission string, list func(sdk.ListOptions) ([]T, *sdk.Response, error)) ([]T, error) {
	return allPages(func(page int) ([]T, int, error) {
		items, response, err := list(sdk.ListOptions{Page: page, PerPage: 100})
		if err != nil {
			return nil, 0, g.wrap(action, permission, response, err)
		}
		return items, response.NextPage, nil
	})
}

// githubCode returns the HTTP status of a response, or 0 if there was none.
func githubCode(response *sdk.Response) int {
	if response == nil || response.Response == nil {
		return 0
	}
	return response.StatusCode
}

func githubPull(found *sdk.PullRequest) *PullRequest {
	head := found.GetHead()
	base := found.GetBase()
	return &PullRequest{
		Number: int64(found.GetNumber()),
		URL:    found.GetHTMLURL(),
		Open:   found.GetState() == "open",
		// A list has only the time of the merge.
		Merged:   found.MergedAt != nil,
		ClosedAt: found.GetClosedAt().Time,
		Fork:     head.GetRepo().GetID() != base.GetRepo().GetID(),
		Title:    found.GetTitle(),
		Body:     found.GetBody(),
		Branch:   head.GetRef(),
		Head:     head.GetSHA(),
		Base:     base.GetSHA(),
	}
}
