package runpod

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

// hostMountPoint is a mount point on any Linux host.
const hostMountPoint = "/proc"

// Mounts are a pod's volumes, in its request and in its record.
type Mounts struct {
	Persistent *PersistentMount `json:"persistent,omitempty"`
	Network    []NetworkMount   `json:"network,omitempty"`
}

// PersistentMount is a volume on the pod's host, which goes with the pod.
type PersistentMount struct {
	Size int    `json:"size"`
	Path string `json:"path"`
}

// NetworkMount is a network volume at a path.
type NetworkMount struct {
	VolumeID string `json:"volumeId"`
	Path     string `json:"path"`
}

func (m Mounts) has(volumeID string) bool {
	return slices.ContainsFunc(m.Network, func(mount NetworkMount) bool { return mount.VolumeID == volumeID })
}

// checkMounts returns the answer that refuses a pod for its volumes, or a status of 0.
func (s *Server) checkMounts(request Request) (status int, body any) {
	mounts := request.Mounts
	switch {
	case mounts.Persistent != nil && mounts.Network != nil:
		return problem(http.StatusBadRequest, "mounts.persistent and mounts.network are mutually exclusive")
	case mounts.Persistent != nil && (mounts.Persistent.Size < minVolumeGB || mounts.Persistent.Path == ""):
		return problem(http.StatusUnprocessableEntity, "mounts.persistent is not valid")
	case len(mounts.Network) == 0:
		return 0, nil
	case len(mounts.Network) > 1 || mounts.Network[0].Path == "":
		return problem(http.StatusUnprocessableEntity, "mounts.network takes one volume, with a path")
	}

	volume := s.findVolume(mounts.Network[0].VolumeID)
	switch {
	case volume == nil:
		return problem(http.StatusBadRequest, "network volume not found")
	case request.Cloud == "COMMUNITY":
		return problem(http.StatusBadRequest, "network volumes are only for the Secure Cloud")
	case len(request.DataCenterIDs) > 0 && !slices.Contains(request.DataCenterIDs, volume.DataCenter):
		return problem(http.StatusBadRequest, "the network volume is in another data center")
	default:
		return 0, nil
	}
}

// mount gives a container its pod's volume.
func (s *Server) mount(pod *Pod, spec *host.Spec) error {
	mounts := pod.Request.Mounts
	if mounts.Persistent != nil {
		spec.Binds = []container.Bind{{Source: pod.volumeDir(), Target: mounts.Persistent.Path}}
	}
	if len(mounts.Network) == 0 {
		return nil
	}

	path := mounts.Network[0].Path
	if !s.settings.Unmounted {
		spec.Volumes = []container.Bind{{Source: s.findVolume(mounts.Network[0].VolumeID).dir, Target: path}}
	}
	if s.Engine.Runtime != "" {
		return nil
	}

	// A process has only a link. So an argument that is the volume's path becomes one that looks the same to a check for a mount.
	if !s.settings.Unmounted {
		replaceArg(spec.Args, path, hostMountPoint)
		return nil
	}
	folder := filepath.Join(pod.Dir, "unmounted")
	replaceArg(spec.Args, path, folder)
	return os.MkdirAll(folder, 0o755)
}

func replaceArg(args []string, old, replacement string) {
	if at := slices.Index(args, old); at >= 0 {
		args[at] = replacement
	}
}
