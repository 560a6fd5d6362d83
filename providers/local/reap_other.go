//go:build !linux

package local

// adoptOrphans needs Linux. Elsewhere, a process that leaves its group outlives the instance.
func adoptOrphans() error { return nil }

// killOrphans has nothing to kill, because no orphan was adopted.
func killOrphans() {}
