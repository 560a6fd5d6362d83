package failover

import "time"

// Backoff is the wait after a container's crashes, as a kubelet has it.
type Backoff struct {
	// First is the wait after one crash. It doubles with each further one, up to Max.
	First time.Duration
	Max   time.Duration
	// Stable is the length of a run that is no longer part of a crash loop.
	Stable time.Duration
}

// Delay is the wait after a number of crashes in a row.
func (b Backoff) Delay(crashes int32) time.Duration {
	// The cap keeps the shift from overflowing.
	doublings := min(max(crashes-1, 0), 16)
	return min(b.First<<doublings, b.Max)
}

// CrashesToMax is the number of crashes in a row from which the wait is Max.
func (b Backoff) CrashesToMax() int32 {
	crashes := int32(1)
	for b.Delay(crashes) < b.Delay(crashes+1) {
		crashes++
	}
	return crashes
}
