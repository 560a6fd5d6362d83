package modal

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"

	"github.com/nebula-gitops/nebula/providers"
)

var (
	// reservedPaths are those at which Modal's own client refuses a volume.
	reservedPaths = []string{"/", "/root", "/tmp"}
	// occupiedPath is in the result of a sandbox whose image has files at a volume's path.
	occupiedPath = regexp.MustCompile(`cannot mount volume on non-empty path(?:: "([^"]*)")?`)
)

// validateMounts rejects a path that Modal cannot mount.
func validateMounts(mounts []providers.Mount) error {
	for _, mount := range mounts {
		if slices.Contains(reservedPaths, mount.Path) {
			return fmt.Errorf("Modal mounts no volume at %s: choose another mountPath, such as a new folder below it", mount.Path)
		}
		if mount.SubPath != "" && !filepath.IsLocal(mount.SubPath) {
			return fmt.Errorf("the subPath %q leads out of its volume", mount.SubPath)
		}
	}
	return nil
}

// volumeMounts looks each volume up, as the NotFound of a create does not say what is missing.
func (s *session) volumeMounts(ctx context.Context, mounts []providers.Mount) ([]*pb.VolumeMount, error) {
	var built []*pb.VolumeMount
	pathByID := map[string]string{}
	for _, mount := range mounts {
		volume, err := s.findVolume(ctx, mount.Volume)
		_, elsewhere := errors.AsType[otherEnvironmentError](err)
		if elsewhere || errors.Is(err, providers.ErrNoVolume) {
			return nil, unmountable(mount, err.Error())
		}
		if err != nil {
			return nil, fmt.Errorf("look up the volume for %q: %w", mount.Path, err)
		}
		// Two imports can name one volume.
		if other, mounted := pathByID[volume.ID]; mounted {
			return nil, unmountable(mount, fmt.Sprintf("it is at %q too, and Modal allows only one path", other))
		}
		pathByID[volume.ID] = mount.Path
		built = append(built, volumeMountOf(volume.ID, mount))
	}
	return built, nil
}

// unmountable blames the Pod, so that other Pods can still use the offer and the account.
func unmountable(mount providers.Mount, cause string) error {
	return &providers.Refusal{Kind: providers.BadWorkload, Message: fmt.Sprintf("cannot mount the volume at %q: %s", mount.Path, cause)}
}

func volumeMountOf(id string, mount providers.Mount) *pb.VolumeMount {
	built := pb.VolumeMount_builder{
		VolumeId:  id,
		MountPath: mount.Path,
		ReadOnly:  mount.ReadOnly,
		// Without these, a preemption would cost all that the workload has not synced.
		AllowBackgroundCommits: true,
	}
	// Modal writes a subPath from the volume's root, and makes the folder if it is missing.
	if subPath := path.Join("/", mount.SubPath); subPath != "/" {
		built.SubPath = &subPath
	}
	return built.Build()
}

// mountFailure explains a result that says that the image has files at a volume's path. It is empty for any other.
// It goes by the text, as Modal does not say which status such a sandbox gets.
func mountFailure(result *pb.GenericResult) string {
	match := occupiedPath.FindStringSubmatch(result.GetException())
	if match == nil {
		return ""
	}
	where := "a mountPath"
	if match[1] != "" {
		where = fmt.Sprintf("the mountPath %.200q", match[1])
	}
	return "the image has files at " + where + ", and Modal mounts a volume only where it has none: choose another mountPath"
}
