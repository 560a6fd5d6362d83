package node

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
)

// hostNamespacesVariable tells the test binary, on its second run, which namespaces the first run was in.
const hostNamespacesVariable = "NEBULA_HOST_NAMESPACES"

// namespaces are a process's network, mount and PID namespaces, each as the kernel names it: net:[4026531840].
type namespaces []string

func (n namespaces) String() string {
	return strings.Join(n, " ")
}

func ownNamespaces() (namespaces, error) {
	var own namespaces
	for _, kind := range []string{"net", "mnt", "pid"} {
		name, err := os.Readlink("/proc/self/ns/" + kind)
		if err != nil {
			return nil, err
		}
		own = append(own, name)
	}
	return own, nil
}

// surroundings are the facts that show whether a process is apart from the host.
type surroundings struct {
	host       namespaces
	own        namespaces
	pid        int
	interfaces []net.Interface
}

// requireIsolation must pass before anything is mounted, routed or started.
func requireIsolation() error {
	own, err := ownNamespaces()
	if err != nil {
		return err
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	// /proc is still the host's here, so its first process is not this one.
	firstMounts, err := os.Readlink("/proc/1/ns/mnt")
	if err == nil && slices.Contains(own, firstMounts) {
		return errors.New("a node starts only in new namespaces of its own: the mounts are those of the host's first process")
	}

	here := surroundings{
		host:       strings.Fields(os.Getenv(hostNamespacesVariable)),
		own:        own,
		pid:        os.Getpid(),
		interfaces: interfaces,
	}
	if err := here.checkIsolated(); err != nil {
		return fmt.Errorf("a node starts only in new namespaces of its own: %w", err)
	}
	return nil
}

// checkIsolated does not rely on the host's namespaces alone, as they come from a variable that may be stale.
func (s surroundings) checkIsolated() error {
	if len(s.host) != len(s.own) {
		return errors.New("the host's namespaces are not known")
	}
	for _, namespace := range s.own {
		if slices.Contains(s.host, namespace) {
			return fmt.Errorf("%s is the host's", namespace)
		}
	}
	if s.pid != 1 {
		return errors.New("this is not the first process of its PID namespace")
	}
	for _, link := range s.interfaces {
		if link.Flags&net.FlagUp != 0 {
			return fmt.Errorf("the network is in use: %s is up", link.Name)
		}
	}
	return nil
}
