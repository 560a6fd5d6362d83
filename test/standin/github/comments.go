package github

import (
	"strconv"

	sdk "github.com/google/go-github/v60/github"
)

// issueComment is a comment, with the number of the pull request that it is on.
type issueComment struct {
	*sdk.IssueComment
	number int
}

func (s *Server) addCommentRoutes() {
	pullRoute(s, "GET", "/issues/{number}/comments", s.listComments)
	pullRoute(s, "POST", "/issues/{number}/comments", s.createComment)
	route(s, "PATCH", "/issues/comments/{id}", Pulls, s.editComment)
}

func (s *Server) listComments(c call, pull *sdk.PullRequest, _ noBody) (any, error) {
	var found []issueComment
	for _, comment := range s.comments {
		if comment.number == pull.GetNumber() {
			found = append(found, comment)
		}
	}
	return page(c, found), nil
}

func (s *Server) createComment(c call, pull *sdk.PullRequest, in sdk.IssueComment) (any, error) {
	if err := checkLength(in.GetBody()); err != nil {
		return nil, err
	}
	in.ID = new(int64(len(s.comments) + 1))
	in.User = c.user
	s.comments = append(s.comments, issueComment{IssueComment: &in, number: pull.GetNumber()})
	return in, nil
}

func (s *Server) editComment(c call, in sdk.IssueComment) (any, error) {
	id, _ := strconv.Atoi(c.PathValue("id"))
	if id < 1 || id > len(s.comments) {
		return nil, notFound()
	}
	if err := checkLength(in.GetBody()); err != nil {
		return nil, err
	}
	comment := s.comments[id-1]
	comment.Body = in.Body
	return comment, nil
}
