package podspec

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
)

// portFaults lists each probe or hook that names a port which its container does not declare.
func portFaults(spec *corev1.PodSpec) []error {
	var faults []error
	for _, container := range containersOf(spec) {
		check := func(field string, get *corev1.HTTPGetAction, socket *corev1.TCPSocketAction) {
			port := cmp.Or(ptr.Deref(get, corev1.HTTPGetAction{}).Port, ptr.Deref(socket, corev1.TCPSocketAction{}).Port)
			if port.StrVal != "" && portOf(container, port) == 0 {
				faults = append(faults, fmt.Errorf("%s names the port %q: declare it in the ports of container %s", field, port.StrVal, container.Name))
			}
		}
		checkProbe := func(field string, probe *corev1.Probe) {
			if probe != nil {
				check(field, probe.HTTPGet, probe.TCPSocket)
			}
		}
		checkHook := func(field string, hook *corev1.LifecycleHandler) {
			if hook != nil {
				check(field, hook.HTTPGet, nil)
			}
		}
		hooks := ptr.Deref(container.Lifecycle, corev1.Lifecycle{})
		checkProbe("startupProbe", container.StartupProbe)
		checkProbe("livenessProbe", container.LivenessProbe)
		checkProbe("readinessProbe", container.ReadinessProbe)
		checkHook("lifecycle.postStart", hooks.PostStart)
		checkHook("lifecycle.preStop", hooks.PreStop)
	}
	return faults
}

// portOf is zero for a name that the container does not declare.
func portOf(container *corev1.Container, port intstr.IntOrString) int32 {
	if port.StrVal == "" {
		return port.IntVal
	}
	return findTCPPort(container, port.StrVal)
}

// directProbe returns the container's readiness probe if it is of a kind that a provider may run itself, or else nil.
func (r *resolver) directProbe() *providers.Probe {
	spec := r.container.ReadinessProbe
	switch {
	case spec != nil && spec.Exec != nil:
		return &providers.Probe{Interval: seconds(spec.PeriodSeconds), Command: r.expandAll(spec.Exec.Command)}
	case spec != nil && spec.TCPSocket != nil:
		return &providers.Probe{Interval: seconds(spec.PeriodSeconds), Port: portOf(r.container, spec.TCPSocket.Port)}
	default:
		return nil
	}
}

// agentProbe takes a probe to which the API server has given its defaults.
func (r *resolver) agentProbe(spec *corev1.Probe) *protocol.Probe {
	if spec == nil {
		return nil
	}
	probe := &protocol.Probe{
		Delay:     seconds(spec.InitialDelaySeconds),
		Period:    seconds(spec.PeriodSeconds),
		Timeout:   seconds(spec.TimeoutSeconds),
		Successes: spec.SuccessThreshold,
		Failures:  spec.FailureThreshold,
	}
	if spec.TerminationGracePeriodSeconds != nil {
		probe.Grace = new(seconds(*spec.TerminationGracePeriodSeconds))
	}
	switch {
	case spec.Exec != nil:
		probe.Action.Exec = r.expandAll(spec.Exec.Command)
	case spec.HTTPGet != nil:
		probe.Action.HTTP = httpGetOf(r.container, spec.HTTPGet)
	case spec.TCPSocket != nil:
		probe.Action.TCP = addressOf(spec.TCPSocket.Host, portOf(r.container, spec.TCPSocket.Port))
	case spec.GRPC != nil:
		probe.Action.GRPC = &protocol.GRPC{Address: addressOf("", spec.GRPC.Port), Service: ptr.Deref(spec.GRPC.Service, "")}
	}
	return probe
}

// hookOf leaves the command as it is, as a kubelet expands no variables in a hook.
func hookOf(container *corev1.Container, hook *corev1.LifecycleHandler) *protocol.Action {
	switch {
	case hook != nil && hook.Exec != nil:
		return &protocol.Action{Exec: hook.Exec.Command}
	case hook != nil && hook.HTTPGet != nil:
		return &protocol.Action{HTTP: httpGetOf(container, hook.HTTPGet)}
	case hook != nil && hook.Sleep != nil:
		return &protocol.Action{Sleep: seconds(hook.Sleep.Seconds)}
	default:
		return nil
	}
}

func httpGetOf(container *corev1.Container, get *corev1.HTTPGetAction) *protocol.HTTPGet {
	// The path may have a query.
	target, err := url.Parse(get.Path)
	if err != nil {
		target = &url.URL{Path: get.Path}
	}
	target.Scheme = strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	target.Host = addressOf(get.Host, portOf(container, get.Port))

	headers := http.Header{}
	for _, header := range get.HTTPHeaders {
		headers.Add(header.Name, header.Value)
	}
	return &protocol.HTTPGet{URL: target.String(), Headers: headers}
}

func addressOf(host string, port int32) string {
	return net.JoinHostPort(cmp.Or(host, protocol.PodHost), strconv.Itoa(int(port)))
}
