//go:build node

package node_test

import (
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// restore goes through the manager's own container, and then through a helper, which --image asks for.
func (u *user) restore() {
	const costs = "nebula cost --by workload -o csv"
	before := u.shell(costs)
	u.shell("nebula ledger backup ledger-copy.db")

	_, err := u.tryShell("head -c 5000 ledger-copy.db | nebula ledger restore -")
	u.Refused(err, "nothing was changed", "cut short")
	u.Contains(u.shell("nebula ledger restore ledger-copy.db"), "The old file is kept")
	u.Contains(u.shell("nebula ledger restore ledger-copy.db --image "+image), "The old file is kept")
	u.Contains(u.shell("nebula ledger verify"), "the ledger is sound")
	check.Equal(u.T, "the costs", u.shell(costs), before)
}

func (u *user) uninstall() {
	u.Ready(u.startJob("endless", "sleep 900"))
	u.Contains(u.shell("echo yes | nebula uninstall"), "default/endless", "Nebula is uninstalled.")
	for _, sandbox := range u.modal.Sandboxes() {
		check.Equal(u.T, sandbox.ID+" has ended", sandbox.Finished.IsZero(), false)
	}
	u.Contains(u.shell("mkdir saved; nebula ledger restore nebula-ledger-*.db --data-dir saved; nebula cost --data-dir saved"), "Job/hello", "Job/endless")
}
