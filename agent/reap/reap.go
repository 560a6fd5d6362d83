// Package reap lets a process keep hold of all its descendants, as a container would.
package reap

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// Process is one entry of /proc.
type Process struct {
	PID    int
	Parent int
	// Ticks is the CPU time of the process and of the children that it has waited for, in hundredths of a second.
	Ticks int64
}

// Processes returns all that this process can see. There are none on a system with no /proc.
func Processes() []Process {
	// These are the places in /proc/PID/stat, counted from the field after the name.
	const (
		parentField    = 1
		firstTimeField = 11
		lastTimeField  = 14
	)
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")

	var processes []Process
	for _, path := range paths {
		stat, _ := os.ReadFile(path)
		// The name is in parentheses and may hold any character.
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) <= lastTimeField {
			continue
		}
		var process Process
		process.PID, _ = strconv.Atoi(filepath.Base(filepath.Dir(path)))
		process.Parent, _ = strconv.Atoi(string(fields[parentField]))
		for _, field := range fields[firstTimeField : lastTimeField+1] {
			ticks, _ := strconv.ParseInt(string(field), 10, 64)
			process.Ticks += ticks
		}
		processes = append(processes, process)
	}
	return processes
}

// KillChildren kills each child but those to spare, and waits for it. After Adopt, that reaches every descendant of theirs.
func KillChildren(spare ...int) {
	self := os.Getpid()
	for {
		children := slices.DeleteFunc(Processes(), func(process Process) bool {
			return process.Parent != self || slices.Contains(spare, process.PID)
		})
		if len(children) == 0 {
			return
		}
		for _, child := range children {
			// A child's id cannot be reused until its parent has waited for it.
			_ = syscall.Kill(child.PID, syscall.SIGKILL)
		}
		for _, child := range children {
			_, _ = syscall.Wait4(child.PID, nil, 0, nil)
		}
	}
}

// ExitCode reports death by a signal as 128 plus the signal's number, as a container runtime does.
func ExitCode(status syscall.WaitStatus) int32 {
	if status.Signaled() {
		return 128 + int32(status.Signal())
	}
	return int32(status.ExitStatus())
}
