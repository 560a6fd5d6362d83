package host

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// BuildAgent compiles nebula-agent for a test that cannot count on `make build`, and returns its path.
func BuildAgent(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "nebula-agent")
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", path, "github.com/nebula-gitops/nebula/cmd/nebula-agent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return path
}

// Release serves a file on loopback until the test ends, behind a redirect as GitHub does.
type Release struct {
	URL string
	// Address is the server's, for Containers.Internet.
	Address string
}

// Publish starts a release that has one file.
func Publish(t testing.TB, path string) Release {
	routes := http.NewServeMux()
	routes.Handle("/download", http.RedirectHandler("/file?signature=a%2Fb&expires=1", http.StatusFound))
	routes.HandleFunc("/file", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) })
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return Release{URL: server.URL + "/download", Address: server.Listener.Addr().String()}
}
