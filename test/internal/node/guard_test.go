package node

import (
	"net"
	"strings"
	"testing"
)

// isolated returns the surroundings of a process that has just been started in new namespaces.
func isolated() surroundings {
	return surroundings{
		host:       namespaces{"net:[1]", "mnt:[2]", "pid:[3]"},
		own:        namespaces{"net:[4]", "mnt:[5]", "pid:[6]"},
		pid:        1,
		interfaces: []net.Interface{{Name: "lo", Flags: net.FlagLoopback}},
	}
}

func TestANodeMayStartInNewNamespaces(t *testing.T) {
	if err := isolated().checkIsolated(); err != nil {
		t.Error(err)
	}
}

func TestANodeRefusesToStartAnywhereElse(t *testing.T) {
	cases := []struct {
		want   string
		change func(*surroundings)
	}{
		{"not known", func(s *surroundings) { s.host = nil }},
		{"net:[1] is the host's", func(s *surroundings) { s.own[0] = s.host[0] }},
		{"mnt:[2] is the host's", func(s *surroundings) { s.own[1] = s.host[1] }},
		{"pid:[3] is the host's", func(s *surroundings) { s.own[2] = s.host[2] }},
		{"not the first process", func(s *surroundings) { s.pid = 42 }},
		{"lo is up", func(s *surroundings) { s.interfaces[0].Flags |= net.FlagUp }},
	}
	for _, c := range cases {
		t.Run(c.want, func(t *testing.T) {
			here := isolated()
			c.change(&here)

			err := here.checkIsolated()
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
		})
	}
}
