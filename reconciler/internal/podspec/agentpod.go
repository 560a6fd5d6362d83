package podspec

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// ResolveForAgent builds the Pod that an agent on the named node is to run. The caller adds what the claim knows.
// With an UnresolvedError it may return a Pod all the same, which lacks each container and volume that has a missing reference.
func ResolveForAgent(ctx context.Context, reader client.Reader, pod *corev1.Pod, node string) (*protocol.Pod, error) {
	return newResolver(reader, pod, node).agentPod(ctx)
}

func (r *resolver) agentPod(ctx context.Context) (*protocol.Pod, error) {
	spec := &r.pod.Spec
	security := ptr.Deref(spec.SecurityContext, corev1.PodSecurityContext{})
	resolved := &protocol.Pod{
		Hostname:      Hostname(r.pod),
		FSGroup:       idOf(security.FSGroup),
		KeepOwners:    ptr.Deref(security.FSGroupChangePolicy, "") == corev1.FSGroupChangeOnRootMismatch,
		Persistent:    persistentMounts(r.pod),
		RestartPolicy: protocol.RestartPolicy(spec.RestartPolicy),
		Grace:         lifecycle.GracePeriod(r.pod),
	}
	for _, alias := range spec.HostAliases {
		resolved.Hosts = append(resolved.Hosts, alias.IP+"\t"+strings.Join(alias.Hostnames, "\t"))
	}

	var failures []error
	for list, container := range containersOf(spec) {
		one, err := r.agentContainer(ctx, list, container)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		resolved.Containers = append(resolved.Containers, one)
	}
	for _, volume := range slices.DeleteFunc(userVolumes(spec), isPersistent) {
		files, err := r.filesOf(ctx, asProjected(volume))
		if err != nil {
			failures = append(failures, err)
			continue
		}
		resolved.Volumes = append(resolved.Volumes, protocol.Volume{Name: volume.Name, EmptyDir: isEmptyDir(volume), Files: files})
	}

	if err := checkSize(resolved); err != nil {
		return nil, err
	}
	return resolved, cmp.Or(failures...)
}

// checkSize refuses a Pod that would not fit in an order, in which base64 takes a third more.
func checkSize(pod *protocol.Pod) error {
	const limit = protocol.MaxRequest / 2
	size := 0
	for _, volume := range pod.Volumes {
		for _, file := range volume.Files {
			size += len(file.Data)
		}
	}
	for _, container := range pod.Containers {
		for _, word := range slices.Concat(container.Env, container.Command, container.Args) {
			size += len(word)
		}
	}
	if size > limit {
		return UnresolvedError(fmt.Sprintf("the Pod's files and variables take %d MiB, and the agent takes %d", size>>20, limit>>20))
	}
	return nil
}

// Hostname is the one that a kubelet would give the Pod.
func Hostname(pod *corev1.Pod) string {
	const maxLength = 63
	name := cmp.Or(ptr.Deref(pod.Spec.HostnameOverride, ""), pod.Spec.Hostname, pod.Name)
	return strings.TrimRight(name[:min(len(name), maxLength)], "-.")
}

func (r *resolver) agentContainer(ctx context.Context, list string, container *corev1.Container) (protocol.Container, error) {
	if err := r.resolveEnv(ctx, container); err != nil {
		return protocol.Container{}, err
	}
	gpus := container.Resources.Limits[v1alpha1.GPUResource]
	resolved := protocol.Container{
		Name:           container.Name,
		Role:           roleOf(list, container),
		GPU:            !gpus.IsZero(),
		Command:        r.expandAll(container.Command),
		Args:           r.expandAll(container.Args),
		WorkingDir:     container.WorkingDir,
		Security:       securityOf(&r.pod.Spec, container),
		Stdin:          container.Stdin,
		StdinOnce:      container.StdinOnce,
		Terminal:       container.TTY,
		Startup:        r.agentProbe(container.StartupProbe),
		Liveness:       r.agentProbe(container.LivenessProbe),
		Readiness:      r.agentProbe(container.ReadinessProbe),
		MessagePath:    container.TerminationMessagePath,
		MessageFromLog: container.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError,
	}
	for _, variable := range r.env {
		resolved.Env = append(resolved.Env, variable.Name+"="+variable.Value)
	}
	if hooks := container.Lifecycle; hooks != nil {
		resolved.PostStart = hookOf(container, hooks.PostStart)
		resolved.PreStop = hookOf(container, hooks.PreStop)
		resolved.StopSignal = string(ptr.Deref(hooks.StopSignal, ""))
	}

	for _, mount := range userMounts(&r.pod.Spec, container) {
		if isPersistent(volumeNamed(&r.pod.Spec, mount.Name)) {
			continue
		}
		subPath, err := r.subPathOf(mount)
		if err != nil {
			return resolved, err
		}
		resolved.Mounts = append(resolved.Mounts, protocol.Mount{Volume: mount.Name, SubPath: subPath, Path: mountPath(mount)})
	}
	return resolved, nil
}

// subPathOf expands a subPathExpr with the variables of the container that was resolved last.
func (r *resolver) subPathOf(mount corev1.VolumeMount) (string, error) {
	subPath := cmp.Or(mount.SubPath, r.expand(mount.SubPathExpr))
	if mount.SubPathExpr != "" && (!filepath.IsLocal(subPath) || variableReference.MatchString(subPath)) {
		return "", UnresolvedError(fmt.Sprintf("the subPathExpr at %s does not give a path within its volume", mount.MountPath))
	}
	return cleanSubPath(subPath), nil
}

func seconds[Number int32 | int64](count Number) time.Duration {
	// The cap keeps a huge value from overflowing a Duration.
	const year = 365 * 24 * 60 * 60
	return time.Duration(min(count, year)) * time.Second
}
