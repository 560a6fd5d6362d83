package doctor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/providers"
)

const (
	downloadTimeout = time.Minute
	// maxAgentBytes is several times the agent's size.
	maxAgentBytes = 64 << 20
)

// Release is what a release of Nebula has published.
type Release struct {
	Image    string
	AgentURL string
}

// checkAgentURL downloads the agent as a machine would. A URL that only a standalone manager's environment has is out of sight.
func (d *Doctor) checkAgentURL(ctx context.Context, provider, checksum string) {
	address := d.agentURL(ctx, provider)
	if address == "" || checksum == "" {
		return
	}
	check := "the agent's URL for " + provider

	fault := downloadFault(ctx, address, checksum)
	if unreached, failed := errors.AsType[*url.Error](fault); failed {
		// The URL may be signed, so only the cause is shown.
		d.warn(check, fmt.Errorf("this host cannot fetch it: %w", unreached.Err), "make sure that the machines can, or correct "+providers.AgentURLSetting)
		return
	}
	d.record(check, fault, agentFix(provider))
}

// agentURL looks where the manager does, in the same order.
func (d *Doctor) agentURL(ctx context.Context, provider string) string {
	// The manager needs no Secret, so a missing one is no fault here.
	secret, _ := d.secret(ctx, "nebula-"+provider)
	address := cmp.Or(
		strings.TrimSpace(string(secret.Data[providers.AgentURLSetting])),
		strings.TrimSpace(clusters.ManagerVariable(ctx, d.Cluster, providers.AgentURLSetting)),
	)
	if address != "" {
		return address
	}
	installed, _, _ := clusters.Installed(ctx, d.Cluster)
	if installed.Image != d.Release.Image {
		return ""
	}
	return d.Release.AgentURL
}

func downloadFault(ctx context.Context, address, checksum string) error {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answers with %s", response.Status)
	}

	hash := sha256.New()
	if _, err := io.Copy(hash, io.LimitReader(response.Body, maxAgentBytes)); err != nil {
		return &url.Error{Err: err}
	}
	if fmt.Sprintf("%x", hash.Sum(nil)) != checksum {
		return errors.New(providers.WrongChecksum)
	}
	return nil
}
