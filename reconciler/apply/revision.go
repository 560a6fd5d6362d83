package apply

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/sources"
)

// parsedRevision is one revision of a source, with the objects that it holds.
type parsedRevision struct {
	// sourceUID and sourceGeneration identify the spec that the revision was fetched for.
	sourceUID        types.UID
	sourceGeneration int64

	name     string
	digest   string
	snapshot sources.Snapshot
	// parseErr says why the revision cannot be applied, if it did not parse.
	parseErr error
	// behind says why a newer revision may exist that could not be fetched.
	behind error
}

// revisionCache holds one revision for each source, by the source's name. Its zero
// value is ready for use, and it is safe for concurrent use.
type revisionCache struct {
	mu       sync.Mutex
	bySource map[string]parsedRevision
}

// get returns the zero revision for a source that has none.
func (c *revisionCache) get(sourceName string) parsedRevision {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bySource[sourceName]
}

func (c *revisionCache) set(sourceName string, revision parsedRevision) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySource == nil {
		c.bySource = map[string]parsedRevision{}
	}
	c.bySource[sourceName] = revision
}

func (c *revisionCache) delete(sourceName string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.bySource, sourceName)
}
