package stack

import "testing"

func TestTwoStacksShareNoPort(t *testing.T) {
	// With this many, ports drawn by chance would collide.
	const each = 400
	taken := map[int]bool{}
	for range 2 {
		s := &Stack{Dir: t.TempDir()}
		addresses, err := s.reserve(t.Context(), each)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = s.Stop() }()
		for _, address := range addresses {
			taken[address.Port] = true
		}
	}
	if len(taken) != 2*each {
		t.Errorf("%d addresses have %d ports", 2*each, len(taken))
	}
}
