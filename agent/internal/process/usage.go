package process

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/nebula-gitops/nebula/agent/reap"
)

// tick is the unit of CPU time in /proc.
const tick = 10 * time.Millisecond

// Tree has each process's children, by its id.
type Tree map[int][]reap.Process

// ReadTree reads the machine's processes.
func ReadTree() Tree {
	tree := Tree{}
	for _, process := range reap.Processes() {
		tree[process.Parent] = append(tree[process.Parent], process)
	}
	return tree
}

// Usage adds up the CPU time and the memory of a container's commands, with their descendants.
func (t Tree) Usage(commands []*Process, score Score) (cpu time.Duration, memoryBytes int64) {
	family := score.strays(t)
	for _, child := range t[os.Getpid()] {
		for _, command := range commands {
			if child.PID == command.reaper.Process.Pid {
				// A reaper has the CPU time of the orphans that it has waited for. Its memory is the agent's.
				cpu += time.Duration(child.Ticks) * tick
				family = append(family, t[child.PID]...)
			}
		}
	}

	var mostShared int64
	for i := 0; i < len(family); i++ {
		family = append(family, t[family[i].PID]...)
		cpu += time.Duration(family[i].Ticks) * tick
		resident, shared := pagesOf(family[i].PID)
		memoryBytes += (resident - shared) * int64(os.Getpagesize())
		mostShared = max(mostShared, shared)
	}
	// Workers map the same libraries, so those count once.
	return cpu, memoryBytes + mostShared*int64(os.Getpagesize())
}

// pagesOf is zero for a process that has exited.
func pagesOf(pid int) (resident, shared int64) {
	var size int64
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	_, _ = fmt.Sscan(string(text), &size, &resident, &shared)
	return resident, shared
}

var oomKillLine = regexp.MustCompile(`(?m)^oom_kill (\d+)$`)

// OOMKills counts the machine's processes that the kernel has killed for memory. It is zero if the machine does not show its cgroup.
func OOMKills() int {
	for _, path := range []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"} {
		text, _ := os.ReadFile(path)
		if match := oomKillLine.FindSubmatch(text); match != nil {
			count, _ := strconv.Atoi(string(match[1]))
			return count
		}
	}
	return 0
}
