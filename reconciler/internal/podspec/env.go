package podspec

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/providers"
)

// variableReference matches $$ and $(NAME).
var variableReference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// resolveEnv sets the variables of envFrom and then those of env. A later one overrides an earlier one.
// The resolver then speaks for that container.
func (r *resolver) resolveEnv(ctx context.Context, container *corev1.Container) error {
	r.container = container
	r.env = nil
	for _, envFrom := range r.container.EnvFrom {
		if err := r.resolveEnvFrom(ctx, envFrom); err != nil {
			return err
		}
	}
	for _, variable := range r.container.Env {
		if err := r.resolveVariable(ctx, variable); err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) resolveEnvFrom(ctx context.Context, envFrom corev1.EnvFromSource) error {
	var ref objectRef
	var optional *bool
	switch {
	case envFrom.SecretRef != nil:
		ref = secretRef(envFrom.SecretRef.Name)
		optional = envFrom.SecretRef.Optional
	case envFrom.ConfigMapRef != nil:
		ref = configMapRef(envFrom.ConfigMapRef.Name)
		optional = envFrom.ConfigMapRef.Optional
	}

	data, err := r.dataOf(ctx, ref, ptr.Deref(optional, false))
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		r.setFromObject(ref, envFrom.Prefix+key, data[key])
	}
	return nil
}

func (r *resolver) resolveVariable(ctx context.Context, variable corev1.EnvVar) error {
	from := variable.ValueFrom
	switch {
	case from == nil:
		r.set(variable.Name, r.expand(variable.Value))
	case from.SecretKeyRef != nil:
		selector := from.SecretKeyRef
		return r.setFromKey(ctx, variable.Name, secretRef(selector.Name), selector.Key, ptr.Deref(selector.Optional, false))
	case from.ConfigMapKeyRef != nil:
		selector := from.ConfigMapKeyRef
		return r.setFromKey(ctx, variable.Name, configMapRef(selector.Name), selector.Key, ptr.Deref(selector.Optional, false))
	case from.FieldRef != nil:
		r.set(variable.Name, r.fieldValue(from.FieldRef.FieldPath))
	case from.ResourceFieldRef != nil:
		r.set(variable.Name, r.resourceValue(from.ResourceFieldRef))
	default:
		return UnresolvedError(fmt.Sprintf("env %s has a valueFrom that Nebula does not know", variable.Name))
	}
	return nil
}

// setFromKey sets a variable to the value of one key of a Secret or ConfigMap.
func (r *resolver) setFromKey(ctx context.Context, name string, ref objectRef, key string, optional bool) error {
	data, err := r.dataOf(ctx, ref, optional)
	if err != nil {
		return err
	}

	value, found := data[key]
	if found {
		r.setFromObject(ref, name, value)
		return nil
	}
	if optional {
		return nil
	}
	return missingKey(ref, key)
}

func missingKey(ref objectRef, key string) error {
	return UnresolvedError(fmt.Sprintf("%s %q has no key %q", ref.kind, ref.name, key))
}

// setFromObject sets a variable, and notes its value for redaction if it comes from a Secret.
func (r *resolver) setFromObject(ref objectRef, name, value string) {
	if ref.kind == secretKind {
		r.secrets = append(r.secrets, value)
	}
	r.set(name, value)
}

// fieldValue reads a field of the downward API, such as metadata.labels['team']. Needs
// has already ruled out the fields under status.
func (r *resolver) fieldValue(path string) string {
	path, key, _ := strings.Cut(strings.TrimSuffix(path, "']"), "['")
	switch path {
	case "metadata.name":
		return r.pod.Name
	case "metadata.namespace":
		return r.pod.Namespace
	case "metadata.uid":
		return string(r.pod.UID)
	case "metadata.labels":
		return r.pod.Labels[key]
	case "metadata.annotations":
		return r.pod.Annotations[key]
	case "spec.nodeName":
		return r.node
	case "spec.serviceAccountName":
		return r.pod.Spec.ServiceAccountName
	default:
		return ""
	}
}

// resourceValue reads a resource of the downward API, such as limits.cpu, and rounds it up as
// a kubelet does. For a limit that is not set, a kubelet gives the size of the node. That means
// nothing on a virtual node, so the request stands in.
func (r *resolver) resourceValue(selector *corev1.ResourceFieldSelector) string {
	list, resource, _ := strings.Cut(selector.Resource, ".")
	name := corev1.ResourceName(resource)

	resources := r.container.Resources
	for _, container := range containersOf(&r.pod.Spec) {
		if container.Name == selector.ContainerName {
			resources = container.Resources
		}
	}
	amount := resources.Requests[name]
	if limit, ok := resources.Limits[name]; ok && list == "limits" {
		amount = limit
	}

	value := amount.Value()
	divisor := cmp.Or(selector.Divisor.Value(), 1)
	if name == corev1.ResourceCPU {
		value = amount.MilliValue()
		divisor = cmp.Or(selector.Divisor.MilliValue(), 1000)
	}
	return strconv.FormatInt((value+divisor-1)/divisor, 10)
}

func (r *resolver) lookup(name string) (string, bool) {
	for _, variable := range r.env {
		if variable.Name == name {
			return variable.Value, true
		}
	}
	return "", false
}

func (r *resolver) set(name, value string) {
	r.env = slices.DeleteFunc(r.env, func(v providers.EnvVar) bool { return v.Name == name })
	r.env = append(r.env, providers.EnvVar{Name: name, Value: value})
}

// expand replaces each $(NAME) as Kubernetes does: $$ is a dollar sign, and an unknown name stays.
func (r *resolver) expand(text string) string {
	return variableReference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := r.lookup(match[2 : len(match)-1]); ok {
			return value
		}
		return match
	})
}

func (r *resolver) expandAll(words []string) []string {
	var expanded []string
	for _, word := range words {
		expanded = append(expanded, r.expand(word))
	}
	return expanded
}
