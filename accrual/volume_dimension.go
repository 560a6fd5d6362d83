package accrual

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
)

// These dimensions tell volumes from machines, and from each other. Without its mark, each is a valid
// cost label that a ledger may have, so ResolveDimensions decides which of the two a user means.
const (
	ByKind   = builtInMark + "kind"
	ByVolume = builtInMark + "volume"

	// builtInMark begins no label key.
	builtInMark = ":"
)

// VolumeDimensions returns the names by which users ask for ByKind and ByVolume.
func VolumeDimensions() []string {
	return []string{strings.TrimPrefix(ByKind, builtInMark), strings.TrimPrefix(ByVolume, builtInMark)}
}

// ResolveDimensions is CheckDimensions for names that may also be VolumeDimensions. It returns them as a Breakdown takes them.
// A cost label of the same name wins.
func (l *Ledger) ResolveDimensions(ctx context.Context, names []string) ([]string, error) {
	var resolved []string
	for _, name := range names {
		err := l.CheckDimensions(ctx, []string{name})
		unknown, isUnknown := errors.AsType[UnknownDimensionError](err)
		switch {
		case err == nil:
			resolved = append(resolved, name)
		case !isUnknown:
			return nil, err
		case slices.Contains(VolumeDimensions(), name):
			resolved = append(resolved, builtInMark+name)
		default:
			unknown.Known = append(unknown.Known, VolumeDimensions()...)
			return nil, unknown
		}
	}
	return resolved, nil
}

// volumeDimension returns a volume's value where that of a machine would mislead, and else false.
func (r Run) volumeDimension(name string) (string, bool) {
	switch name {
	case ByVolume:
		return r.volumeName(), true
	case "capacityType", "pod":
		return "none", true
	case "outcome":
		if r.Orphan {
			return "OrphanVolume", true
		}
		return "Volume", true
	default:
		return "", false
	}
}

// volumeName is the name by which a volume's owner knows it.
func (r Run) volumeName() string {
	if r.Volume.PVC != "" {
		return r.Pod.Namespace + "/" + r.Volume.PVC
	}
	return cmp.Or(r.Volume.PersistentVolume, r.InstanceID)
}
