package forge

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"

	sdk "code.gitea.io/sdk/gitea"
	"github.com/go-git/go-git/v5/plumbing"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/sources"
)

// What a Gitea token needs, as errors name it.
const (
	repositoryScope = "the scope write:repository, and write access"
	issueScope      = "the scope write:issue"
)

// gitea is a Repository on Gitea or Forgejo.
type gitea struct {
	sources.Access
	client *sdk.Client
}

func newGitea(access sources.Access, httpClient *http.Client) (Repository, error) {
	client, err := sdk.NewClient(access.Forge, sdk.SetToken(access.Token), sdk.SetGiteaVersion(""), sdk.SetHTTPClient(httpClient))
	if err != nil {
		return nil, err
	}
	return gitea{Access: access, client: client}, nil
}

// api returns the client, set to use ctx. The SDK's calls take no context of their own.
func (g gitea) api(ctx context.Context) *sdk.Client {
	g.client.SetContext(ctx)
	return g.client
}

func (g gitea) wrap(action, scope string, response *sdk.Response, err error) error {
	return callError(g.Access, action, scope, giteaCode(response), err)
}

func (g gitea) Describe(ctx context.Context) (Description, error) {
	found, response, err := g.api(ctx).GetRepo(g.Owner, g.Name)
	if err != nil {
		return Description{}, g.wrap("look up the repository", repositoryScope, response, err)
	}
	// Internal means that only the members of its organization can see it.
	return Description{Owner: giteaLogin(found.Owner), Name: found.Name, URL: found.HTMLURL, Public: !found.Private && !found.Internal}, nil
}

func (g gitea) Tip(ctx context.Context, branch string) (*Commit, error) {
	found, response, err := g.api(ctx).GetRepoBranch(g.Owner, g.Name, branch)
	if giteaCode(response) == http.StatusNotFound {
		return g.unlistedTip(ctx, branch)
	}
	if err != nil {
		return nil, g.wrap("read branch "+branch, repositoryScope, response, err)
	}

	last := found.Commit
	if last == nil || last.Author == nil || last.Committer == nil {
		return &Commit{Branch: branch}, nil
	}
	return &Commit{Branch: branch, ID: last.ID, message: last.Message, byNebula: isByBot(last.Author.Email, last.Committer.Email)}, nil
}

// unlistedTip looks for a branch in Git itself, and not in Gitea's database. A commit whose request was
// cut off can leave a branch that Gitea has no record of, and yet will not create again.
func (g gitea) unlistedTip(ctx context.Context, branch string) (*Commit, error) {
	found, response, err := g.api(ctx).ListRepoCommits(g.Owner, g.Name, sdk.ListCommitOptions{
		SHA:         "refs/heads/" + branch,
		ListOptions: sdk.ListOptions{PageSize: 1},
	})
	if meansNoBranch(giteaCode(response)) {
		return nil, nil
	}
	if err != nil {
		return nil, g.wrap("read branch "+branch, repositoryScope, response, err)
	}
	if len(found) == 0 {
		return nil, nil
	}

	last := found[0].RepoCommit
	if last == nil || last.Author == nil || last.Committer == nil || found[0].CommitMeta == nil {
		return &Commit{Branch: branch}, nil
	}
	return &Commit{Branch: branch, ID: found[0].SHA, message: last.Message, byNebula: isByBot(last.Author.Email, last.Committer.Email)}, nil
}

func (g gitea) CommitFiles(ctx context.Context, parent Commit, branch, message string, files []File) error {
	var operations []*sdk.ChangeFileOperation
	changed := false
	for _, file := range files {
		operation, err := g.fileOperation(ctx, parent, file)
		if err != nil {
			return err
		}
		operations = append(operations, operation)
		if operation.SHA != plumbing.ComputeHash(plumbing.BlobObject, file.Content).String() {
			changed = true
		}
	}
	if parent.Branch == branch && !changed {
		return nil
	}

	bot := sdk.Identity{Name: botName, Email: botEmail}
	_, response, err := g.api(ctx).ChangeFiles(g.Owner, g.Name, sdk.ChangeFilesOptions{
		Branch:    parent.Branch,
		NewBranch: branch,
		Message:   message,
		Author:    bot,
		Committer: bot,
		Files:     operations,
	})
	return g.wrap("commit to branch "+branch, repositoryScope, response, err)
}

// fileOperation creates or updates a file. An update names the file's blob as of
// parent, so Gitea refuses it if the file has changed since.
func (g gitea) fileOperation(ctx context.Context, parent Commit, file File) (*sdk.ChangeFileOperation, error) {
	operation := &sdk.ChangeFileOperation{
		Operation: "create",
		Path:      file.Path,
		Content:   base64.StdEncoding.EncodeToString(file.Content),
	}
	old, response, err := g.api(ctx).GetContents(g.Owner, g.Name, parent.ID, file.Path)
	if giteaCode(response) == http.StatusNotFound {
		return operation, nil
	}
	if err != nil {
		return nil, g.wrap("read "+file.Path, repositoryScope, response, err)
	}

	operation.Operation = "update"
	operation.SHA = old.SHA
	return operation, nil
}

func (g gitea) lastStatus(ctx context.Context, commit, check string) (*Status, error) {
	list := func(page sdk.ListOptions) ([]*sdk.Status, *sdk.Response, error) {
		return g.api(ctx).ListStatuses(g.Owner, g.Name, commit, sdk.ListStatusesOption{ListOptions: page})
	}
	all, err := giteaList(g, "list the commit's statuses", repositoryScope, untilEmptyPage(list))
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(found *sdk.Status) bool { return found.Context != check })
	if len(all) == 0 {
		return nil, nil
	}

	last := slices.MaxFunc(all, func(a, b *sdk.Status) int { return cmp.Compare(a.ID, b.ID) })
	return &Status{
		Context:     check,
		Description: last.Description,
		URL:         last.TargetURL,
		Passed:      last.State == sdk.StatusSuccess,
		creator:     giteaLogin(last.Creator),
	}, nil
}

func (g gitea) setStatus(ctx context.Context, commit string, status Status) (string, error) {
	created, response, err := g.api(ctx).CreateStatus(g.Owner, g.Name, commit, sdk.CreateStatusOption{
		State:       sdk.StatusState(status.state()),
		Context:     status.Context,
		Description: status.shortDescription(),
		TargetURL:   status.URL,
	})
	if err != nil {
		return "", g.wrap("set a commit status", repositoryScope, response, err)
	}
	return giteaLogin(created.Creator), nil
}

func (g gitea) FindPull(ctx context.Context, base, head string) (*PullRequest, error) {
	found, response, err := g.api(ctx).GetPullRequestByBaseHead(g.Owner, g.Name, base, head)
	if err == nil {
		return giteaPull(found), nil
	}
	if giteaCode(response) == http.StatusNotFound {
		// A repository that the token cannot see gives the same answer, and that is an error.
		_, err := g.Describe(ctx)
		return nil, err
	}
	return nil, g.wrap("look for the pull request", repositoryScope, response, err)
}

func (g gitea) ListOpenPulls(ctx context.Context, base string) ([]*PullRequest, error) {
	list := func(page sdk.ListOptions) ([]*sdk.PullRequest, *sdk.Response, error) {
		options := sdk.ListPullRequestsOptions{ListOptions: page, State: sdk.StateOpen, Sort: "oldest"}
		return g.api(ctx).ListRepoPullRequests(g.Owner, g.Name, options)
	}
	all, err := giteaList(g, "list the pull requests", repositoryScope, list)
	if err != nil {
		return nil, err
	}

	var pulls []*PullRequest
	for _, found := range all {
		if found.Base != nil && found.Base.Ref == base {
			pulls = append(pulls, giteaPull(found))
		}
	}
	return pulls, nil
}

func (g gitea) CreatePull(ctx context.Context, base, head, title, body string) (*PullRequest, error) {
	options := sdk.CreatePullRequestOption{Base: base, Head: head, Title: title, Body: body}
	created, response, err := g.api(ctx).CreatePullRequest(g.Owner, g.Name, options)
	if err != nil {
		return nil, g.wrap("open the pull request", repositoryScope, response, err)
	}
	return giteaPull(created), nil
}

func (g gitea) EditPull(ctx context.Context, number int64, title, body string) error {
	edit := sdk.EditPullRequestOption{Title: title, Body: &body}
	_, response, err := g.api(ctx).EditPullRequest(g.Owner, g.Name, number, edit)
	return g.wrap("edit the pull request", repositoryScope, response, err)
}

func (g gitea) ClosePull(ctx context.Context, pull *PullRequest) error {
	edit := sdk.EditPullRequestOption{Title: pull.Title, Body: &pull.Body, State: new(sdk.StateClosed)}
	_, response, err := g.api(ctx).EditPullRequest(g.Owner, g.Name, pull.Number, edit)
	return g.wrap("close the pull request", repositoryScope, response, err)
}

// AddLabels creates the labels that the repository lacks, as GitHub does by itself.
func (g gitea) AddLabels(ctx context.Context, number int64, names []string) error {
	list := func(page sdk.ListOptions) ([]*sdk.Label, *sdk.Response, error) {
		return g.api(ctx).ListRepoLabels(g.Owner, g.Name, sdk.ListLabelsOptions{ListOptions: page})
	}
	known, err := giteaList(g, "list the labels", issueScope, untilEmptyPage(list))
	if err != nil {
		return err
	}

	var ids []int64
	for _, name := range names {
		at := slices.IndexFunc(known, func(label *sdk.Label) bool { return strings.EqualFold(label.Name, name) })
		if at >= 0 {
			ids = append(ids, known[at].ID)
			continue
		}
		created, response, err := g.api(ctx).CreateLabel(g.Owner, g.Name, sdk.CreateLabelOption{Name: name, Color: "#ededed"})
		if err != nil {
			return g.wrap("create the label "+name, issueScope, response, err)
		}
		known = append(known, created)
		ids = append(ids, created.ID)
	}

	_, response, err := g.api(ctx).AddIssueLabels(g.Owner, g.Name, number, sdk.IssueLabelsOption{Labels: ids})
	return g.wrap("add the labels", issueScope, response, err)
}

func (g gitea) RequestReview(ctx context.Context, number int64, reviewer string) error {
	users, teams := reviewerLists(reviewer)
	request := sdk.PullReviewRequestOptions{Reviewers: users, TeamReviewers: teams}
	response, err := g.api(ctx).CreateReviewRequests(g.Owner, g.Name, number, request)
	return g.wrap("ask "+reviewer+" for a review", repositoryScope, response, err)
}

func (g gitea) Changes(ctx context.Context, pull *PullRequest) (string, []string, error) {
	list := func(page sdk.ListOptions) ([]*sdk.ChangedFile, *sdk.Response, error) {
		return g.api(ctx).ListPullRequestFiles(g.Owner, g.Name, pull.Number, sdk.ListPullRequestFilesOptions{ListOptions: page})
	}
	files, err := giteaList(g, "list the pull request's files", repositoryScope, list)
	if err != nil {
		return "", nil, err
	}

	var names []string
	for _, file := range files {
		names = append(names, file.Filename, file.PreviousFilename)
	}
	return pull.Base, names, nil
}

func (g gitea) ListComments(ctx context.Context, number int64) ([]Comment, error) {
	list := func(page sdk.ListOptions) ([]*sdk.Comment, *sdk.Response, error) {
		return g.api(ctx).ListIssueComments(g.Owner, g.Name, number, sdk.ListIssueCommentOptions{ListOptions: page})
	}
	all, err := giteaList(g, "list the comments", issueScope, list)
	if err != nil {
		return nil, err
	}

	var comments []Comment
	for _, found := range all {
		comments = append(comments, Comment{ID: found.ID, Author: giteaLogin(found.Poster), Body: found.Body})
	}
	return comments, nil
}

func (g gitea) PutComment(ctx context.Context, number int64, comment Comment) error {
	if comment.ID == 0 {
		_, response, err := g.api(ctx).CreateIssueComment(g.Owner, g.Name, number, sdk.CreateIssueCommentOption{Body: comment.Body})
		return g.wrap("write a comment", issueScope, response, err)
	}
	_, response, err := g.api(ctx).EditIssueComment(g.Owner, g.Name, comment.ID, sdk.EditIssueCommentOption{Body: comment.Body})
	return g.wrap("write a comment", issueScope, response, err)
}

// giteaPager returns one page of a list.
type giteaPager[T any] = func(sdk.ListOptions) ([]T, *sdk.Response, error)

// untilEmptyPage is for a list that has no link to its next page. A short page is not the last, as a server may limit their size.
func untilEmptyPage[T any](list giteaPager[T]) giteaPager[T] {
	// A server that ignores the page would otherwise be asked for ever.
	const maxPages = 200

	return func(page sdk.ListOptions) ([]T, *sdk.Response, error) {
		items, response, err := list(page)
		if err == nil && len(items) > 0 && page.Page < maxPages {
			response.NextPage = page.Page + 1
		}
		return items, response, err
	}
}

// giteaList calls list for every page.
func giteaList[T any](g gitea, action, scope string, list giteaPager[T]) ([]T, error) {
	return allPages(func(page int) ([]T, int, error) {
		items, response, err := list(sdk.ListOptions{Page: page, PageSize: 50})
		if err != nil {
			return nil, 0, g.wrap(action, scope, response, err)
		}
		return items, response.NextPage, nil
	})
}

// giteaCode returns the HTTP status of a response, or 0 if there was none.
func giteaCode(response *sdk.Response) int {
	if response == nil || response.Response == nil {
		return 0
	}
	return response.StatusCode
}

func giteaLogin(user *sdk.User) string {
	if user == nil {
		return ""
	}
	return user.UserName
}

func giteaPull(found *sdk.PullRequest) *PullRequest {
	pull := &PullRequest{
		Number:   found.Index,
		URL:      found.HTMLURL,
		Open:     found.State == sdk.StateOpen,
		Merged:   found.HasMerged,
		ClosedAt: ptr.Deref(found.Closed, time.Time{}),
		Fork:     true,
		Title:    found.Title,
		Body:     found.Body,
		Base:     found.MergeBase,
	}
	if found.Head == nil || found.Base == nil {
		return pull
	}

	pull.Branch = found.Head.Name
	pull.Head = found.Head.Sha
	// A pull request by AGit has no branch, and needs no write access.
	pull.Fork = found.Head.RepoID != found.Base.RepoID || found.Head.Name == ""
	return pull
}
