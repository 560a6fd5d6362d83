package stack

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"code.gitea.io/sdk/gitea"
	"github.com/skeema/knownhosts"
)

// giteaConfig takes the address, the HTTP port, the SSH port and the path of the SSH host key.
const giteaConfig = `
RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = %[1]s
HTTP_PORT = %[2]d
ROOT_URL = http://%[1]s:%[2]d/
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_DOMAIN = %[1]s
SSH_LISTEN_HOST = %[1]s
SSH_PORT = %[3]d
SSH_SERVER_HOST_KEYS = %[4]s
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 10000
[queue]
; The default queue is polled, which delays a webhook by up to some seconds.
TYPE = channel
[security]
INSTALL_LOCK = true
; The password is hashed for each request, which by default takes more CPU than the rest of it.
PASSWORD_HASH_ALGO = pbkdf2$1$50
[service]
DISABLE_REGISTRATION = true
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[oauth2]
ENABLED = false
`

// Gitea is a forge with one user, who owns every repository.
type Gitea struct {
	*Process
	URL      string
	User     string
	Password string
	// Token may write to repositories and their issues, and do nothing else.
	Token string
	// API is signed in with the user's password.
	API *gitea.Client
	// KnownHosts is the known_hosts line for the forge's SSH server.
	KnownHosts string

	stack *Stack
}

// StartGitea starts the forge. It does not need the control plane.
func (s *Stack) StartGitea(ctx context.Context) (*Gitea, error) {
	addresses, err := s.reserve(ctx, 2)
	if err != nil {
		return nil, err
	}
	webAddress := addresses[0]
	sshAddress := addresses[1]
	forge := &Gitea{
		URL:      "http://" + webAddress.String(),
		User:     "platform",
		Password: rand.Text()[:12],
		stack:    s,
	}

	if err := forge.writeConfig(webAddress, sshAddress); err != nil {
		return nil, err
	}
	if err := forge.createDatabase(ctx); err != nil {
		return nil, err
	}
	forge.Process, err = s.Start(ctx, s.Tool("gitea"), forge.args("web")...)
	if err != nil {
		return nil, err
	}
	if err := forge.Await(ctx, answers(http.DefaultClient, forge.URL+"/api/healthz")); err != nil {
		return nil, err
	}
	if err := forge.signIn(); err != nil {
		return nil, err
	}
	return forge, nil
}

// In returns the same forge, for use with the cluster of another stack.
func (g *Gitea) In(other *Stack) *Gitea {
	shared := *g
	shared.stack = other
	return &shared
}

func (g *Gitea) configPath() string {
	return filepath.Join(g.stack.Dir, "gitea.ini")
}

// args returns the arguments for one of the gitea program's commands.
func (g *Gitea) args(command ...string) []string {
	global := []string{"--config", g.configPath(), "--work-path", filepath.Join(g.stack.Dir, "gitea")}
	return slices.Concat(global, command)
}

// writeConfig writes the configuration and a new SSH host key, and sets KnownHosts.
func (g *Gitea) writeConfig(webAddress, sshAddress *net.TCPAddr) error {
	private, public := SSHKey("")
	g.KnownHosts = knownhosts.Line([]string{sshAddress.String()}, public)
	hostKey := filepath.Join(g.stack.Dir, "gitea.key")
	if err := os.WriteFile(hostKey, []byte(private), 0o600); err != nil {
		return err
	}

	config := fmt.Appendf(nil, giteaConfig, webAddress.IP, webAddress.Port, sshAddress.Port, hostKey)
	return os.WriteFile(g.configPath(), config, 0o600)
}

// createDatabase creates the tables and the one user.
func (g *Gitea) createDatabase(ctx context.Context) error {
	commands := [][]string{
		{"migrate"},
		{"admin", "user", "create", "--admin", "--username", g.User, "--password", g.Password, "--email", g.email()},
	}
	for _, command := range commands {
		output, err := g.stack.Run(ctx, g.stack.Tool("gitea"), g.args(command...)...)
		if err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
	}
	return nil
}

// signIn sets API and Token.
func (g *Gitea) signIn() error {
	api, err := gitea.NewClient(g.URL, gitea.SetBasicAuth(g.User, g.Password))
	if err != nil {
		return err
	}
	token, _, err := api.CreateAccessToken(gitea.CreateAccessTokenOption{
		Name:   "nebula",
		Scopes: []gitea.AccessTokenScope{"write:repository", "write:issue"},
	})
	if err != nil {
		return err
	}

	g.API = api
	g.Token = token.Token
	return nil
}

func (g *Gitea) email() string {
	return g.User + "@example.com"
}
