//go:build node

package runpod_test

import (
	"slices"
	"testing"

	standin "github.com/nebula-gitops/nebula/test/standin/runpod"
)

// This needs Debian's programs, which `make test-node` installs. Its comparison has busybox's wget.
func TestEachDownloaderFetchesTheAgent(t *testing.T) {
	t.Parallel()
	for _, downloader := range []string{"curl", "wget", "/usr/bin/python3", "/usr/lib/apt/apt-helper"} {
		t.Run(downloader, func(t *testing.T) {
			f := newFixture(t)
			f.withAgent()
			f.cloud.Set(func(s *standin.Settings) { s.Programs = append(slices.Clone(basics), downloader) })

			instance, key := f.StartAgent(agentsMachine())
			f.OK(key.Start(instance.Agent, "true"))
		})
	}
}
