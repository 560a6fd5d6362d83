//go:build !linux

package reap

// Adopt needs Linux. Elsewhere, a process whose parent has exited is out of reach.
func Adopt() error { return nil }
