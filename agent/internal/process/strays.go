package process

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nebula-gitops/nebula/agent/reap"
)

// Older versions of gVisor let no process adopt orphans, so a daemon strays from its reaper to the machine's init.
// It is then known by its OOM score, which it has inherited, and which differs from one container to the next.

// Score is the OOM score of one container's processes. It is well above the agent's, so the kernel kills them first.
type Score int

// ScoreOf takes a container's place in its Pod.
func ScoreOf(index int) Score { return Score(1000 - index%500) }

// adopts makes this process adopt orphans, and reports whether the kernel lets it.
var adopts = sync.OnceValue(func() bool { return reap.Adopt() == nil })

// marks reports whether a process has the score. One that has exited has none.
func (s Score) marks(process reap.Process) bool {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", process.PID))
	return strings.TrimSpace(string(text)) == strconv.Itoa(int(s))
}

// strays returns the container's processes that have gone to the machine's init.
func (s Score) strays(tree Tree) []reap.Process {
	if adopts() {
		return nil
	}
	const initPID = 1
	return slices.DeleteFunc(slices.Clone(tree[initPID]), func(process reap.Process) bool { return !s.marks(process) })
}

// KillStrays returns once those of a container's processes are gone that no reaper could keep hold of.
func (s Score) KillStrays() {
	for !adopts() {
		strays := s.strays(ReadTree())
		if len(strays) == 0 {
			return
		}
		for _, stray := range strays {
			_ = syscall.Kill(stray.PID, syscall.SIGKILL)
		}
		// Only the init can wait for them.
		time.Sleep(tick)
	}
}
