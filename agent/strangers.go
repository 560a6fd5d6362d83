package agent

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// maxStrangers bounds the memory that callers without the key can take.
const maxStrangers = 64

// strangers are the connections that have not finished their handshake. A live link is never among them.
type strangers struct {
	mu      sync.Mutex
	waiting []*stranger
}

// stranger is one such connection.
type stranger struct {
	net.Conn
	host string
	// spoke means that it has sent something.
	spoke atomic.Bool
}

func (s *stranger) Read(buffer []byte) (int, error) {
	count, err := s.Conn.Read(buffer)
	if count > 0 {
		s.spoke.Store(true)
	}
	return count, err
}

// admit always takes the newcomer, which may be the manager, and drops another stranger if there are too many.
func (s *strangers) admit(connection net.Conn) *stranger {
	host, _, _ := net.SplitHostPort(connection.RemoteAddr().String())
	newcomer := &stranger{Conn: connection, host: host}

	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) >= maxStrangers {
		at := s.leastLikely()
		_ = s.waiting[at].Close()
		s.waiting = slices.Delete(s.waiting, at, at+1)
	}
	s.waiting = append(s.waiting, newcomer)
	return newcomer
}

// leastLikely picks the oldest from the busiest host, and a silent one if there is any. Behind a cloud's tunnel, all have one host.
func (s *strangers) leastLikely() int {
	counts := map[string]int{}
	busiest := s.waiting[0].host
	for _, caller := range s.waiting {
		counts[caller.host]++
		if counts[caller.host] > counts[busiest] {
			busiest = caller.host
		}
	}
	// The newer half may simply not have had the time to speak.
	older := s.waiting[:len(s.waiting)/2]
	if at := slices.IndexFunc(older, func(caller *stranger) bool { return caller.host == busiest && !caller.spoke.Load() }); at >= 0 {
		return at
	}
	return slices.IndexFunc(s.waiting, func(caller *stranger) bool { return caller.host == busiest })
}

func (s *strangers) remove(caller *stranger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = slices.DeleteFunc(s.waiting, func(other *stranger) bool { return other == caller })
}
