package forge

import (
	"testing"
	"time"
)

func TestAPullRequestThatAPersonClosedAgainWasNotWithdrawn(t *testing.T) {
	const stamped = "**Closed by us.**\n<!-- closed at 100 -->\n\nSave $5."
	for name, test := range map[string]struct {
		pull PullRequest
		want bool
	}{
		"withdrawn":                 {PullRequest{Body: stamped, ClosedAt: time.Unix(100, 0)}, true},
		"withdrawn before a crash":  {PullRequest{Body: "**Closed by us.**\n\nSave $5.", ClosedAt: time.Unix(100, 0)}, true},
		"reopened and closed again": {PullRequest{Body: stamped, ClosedAt: time.Unix(160, 0)}, false},
		"closed by a person":        {PullRequest{Body: "Save $5.", ClosedAt: time.Unix(100, 0)}, false},
	} {
		if got := test.pull.WasWithdrawn("**Closed by"); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
