package local

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes this process the parent of every descendant whose own parent exits.
func adoptOrphans() error {
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// killOrphans kills every descendant, including those that have left the process group.
func killOrphans() {
	for {
		pids := children()
		if len(pids) == 0 {
			return
		}
		for _, pid := range pids {
			// A child's id cannot be reused until its parent has waited for it.
			_ = unix.Kill(pid, unix.SIGKILL)
			_, _ = unix.Wait4(pid, nil, 0, nil)
		}
	}
}

// children returns the ids of this process's children.
func children() []int {
	self := strconv.Itoa(os.Getpid())
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")

	var pids []int
	for _, path := range paths {
		stat, _ := os.ReadFile(path)
		// The name is in parentheses and may hold any character. The state and the parent's id follow it.
		afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
		fields := bytes.Fields(afterName)
		if len(fields) > 1 && string(fields[1]) == self {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}
