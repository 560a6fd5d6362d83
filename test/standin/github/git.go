package github

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"strings"
)

// Git runs git on the repository, with a text as its input, and returns its trimmed output.
func (s *Server) Git(ctx context.Context, input string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_DIR=" + s.Dir, "GIT_CONFIG_NOSYSTEM=1"}
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

func (s *Server) initRepository(ctx context.Context) error {
	commands := [][]string{
		{"init", "--bare", "--initial-branch=main", s.Dir},
		{"config", "http.receivepack", "true"},
		{"config", "uploadpack.allowFilter", "true"},
		{"config", "uploadpack.allowReachableSHA1InWant", "true"},
	}
	for _, args := range commands {
		if _, err := s.Git(ctx, "", args...); err != nil {
			return err
		}
	}
	return nil
}

// addGitRoutes has git's own HTTP backend serve the repositories under a folder.
func (s *Server) addGitRoutes(root string) error {
	program, err := exec.LookPath("git")
	if err != nil {
		return err
	}
	backend := &cgi.Handler{
		Path: program,
		Args: []string{"http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1"},
	}
	s.routes.HandleFunc("/"+Owner+"/", s.serveGit(backend))
	return nil
}

// serveGit passes the requests that have a known token to the backend.
func (s *Server) serveGit(backend http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, known := s.signIn(r); !known {
			w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
			// The answer quotes the credentials, as a careless proxy might.
			http.Error(w, "Invalid credentials: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}

		// CGI takes no chunked body, so the body is read whole first.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.ContentLength = int64(len(body))
		r.TransferEncoding = nil
		backend.ServeHTTP(w, r)
	}
}

// tipOf returns the commit that a branch is at, or "" if there is no such branch.
func (s *Server) tipOf(c call, name string) string {
	tip, _ := s.Git(c.Context(), "", "rev-parse", "--verify", "refs/heads/"+name)
	return tip
}
