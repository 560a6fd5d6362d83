package podspec

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// HasLiveFiles reports whether the Pod has files that follow a ConfigMap or a Secret.
func HasLiveFiles(pod *corev1.Pod) bool {
	return slices.ContainsFunc(userVolumes(&pod.Spec), func(volume corev1.Volume) bool { return !isEmptyDir(volume) && volume.DownwardAPI == nil })
}

// asProjected writes each kind of volume in the one form that can say it all. An emptyDir has no sources.
func asProjected(volume corev1.Volume) corev1.ProjectedVolumeSource {
	var source corev1.VolumeProjection
	var mode *int32
	switch {
	case volume.ConfigMap != nil:
		from := volume.ConfigMap
		source.ConfigMap = &corev1.ConfigMapProjection{LocalObjectReference: from.LocalObjectReference, Items: from.Items, Optional: from.Optional}
		mode = from.DefaultMode
	case volume.Secret != nil:
		from := volume.Secret
		source.Secret = &corev1.SecretProjection{Items: from.Items, Optional: from.Optional}
		source.Secret.Name = from.SecretName
		mode = from.DefaultMode
	case volume.DownwardAPI != nil:
		source.DownwardAPI = &corev1.DownwardAPIProjection{Items: volume.DownwardAPI.Items}
		mode = volume.DownwardAPI.DefaultMode
	default:
		return ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{})
	}
	return corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{source}, DefaultMode: mode}
}

// fileSet has a volume's files by path. A later source replaces an earlier one's.
type fileSet struct {
	byPath      map[string]protocol.File
	defaultMode int32
}

func (f fileSet) add(at string, mode *int32, data string) {
	at = path.Clean(at)
	f.byPath[at] = protocol.File{Path: at, Mode: fs.FileMode(ptr.Deref(mode, f.defaultMode)), Data: []byte(data)}
}

func (r *resolver) filesOf(ctx context.Context, volume corev1.ProjectedVolumeSource) ([]protocol.File, error) {
	files := fileSet{byPath: map[string]protocol.File{}, defaultMode: ptr.Deref(volume.DefaultMode, corev1.ProjectedVolumeSourceDefaultMode)}
	for _, source := range volume.Sources {
		var err error
		switch {
		case source.ConfigMap != nil:
			ref := objectRef{kind: configMapKind, name: source.ConfigMap.Name, withBinary: true}
			err = r.addKeys(ctx, files, ref, source.ConfigMap.Items, ptr.Deref(source.ConfigMap.Optional, false))
		case source.Secret != nil:
			err = r.addKeys(ctx, files, secretRef(source.Secret.Name), source.Secret.Items, ptr.Deref(source.Secret.Optional, false))
		case source.DownwardAPI != nil:
			for _, item := range source.DownwardAPI.Items {
				files.add(item.Path, item.Mode, r.downwardValue(item))
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(files.byPath), func(a, b protocol.File) int { return cmp.Compare(a.Path, b.Path) }), nil
}

// addKeys adds the items of a ConfigMap or a Secret, or all its keys if there are no items.
func (r *resolver) addKeys(ctx context.Context, files fileSet, ref objectRef, items []corev1.KeyToPath, optional bool) error {
	data, err := r.dataOf(ctx, ref, optional)
	if err != nil {
		return err
	}
	if len(items) == 0 {
		for key, value := range data {
			files.add(key, nil, value)
		}
	}
	for _, item := range items {
		value, found := data[item.Key]
		if !found && !optional {
			return missingKey(ref, item.Key)
		}
		if found {
			files.add(item.Path, item.Mode, value)
		}
	}
	return nil
}

func (r *resolver) downwardValue(item corev1.DownwardAPIVolumeFile) string {
	switch {
	case item.ResourceFieldRef != nil:
		return r.resourceValue(item.ResourceFieldRef)
	case item.FieldRef == nil:
		return ""
	case item.FieldRef.FieldPath == "metadata.labels":
		return asLines(r.pod.Labels)
	case item.FieldRef.FieldPath == "metadata.annotations":
		return asLines(r.pod.Annotations)
	default:
		return r.fieldValue(item.FieldRef.FieldPath)
	}
}

// asLines writes a map as a kubelet does, with no end to the last line.
func asLines(values map[string]string) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, fmt.Sprintf("%s=%q", key, values[key]))
	}
	return strings.Join(lines, "\n")
}
