package podspec

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/providers"
)

// readinessProbe returns the container's exec or TCP readiness probe. It returns nil if
// the container has no probe, or one of the kinds that Features rules out.
func readinessProbe(container *corev1.Container) (*providers.Probe, error) {
	spec := container.ReadinessProbe
	if spec == nil {
		return nil, nil
	}
	interval := time.Duration(spec.PeriodSeconds) * time.Second

	if spec.Exec != nil {
		return &providers.Probe{Interval: interval, Command: slices.Clone(spec.Exec.Command)}, nil
	}
	if spec.TCPSocket == nil {
		return nil, nil
	}

	port := spec.TCPSocket.Port.IntVal
	if port == 0 {
		port = findTCPPort(container, spec.TCPSocket.Port.StrVal)
	}
	if port == 0 {
		return nil, fmt.Errorf("readinessProbe names the port %q: declare it in the container's ports", spec.TCPSocket.Port.StrVal)
	}
	return &providers.Probe{Interval: interval, Port: port}, nil
}
