package runpod

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
)

// networkMount puts a whole network volume at a path, for reading and writing.
type networkMount struct {
	VolumeID string `json:"volumeId"`
	Path     string `json:"path"`
}

// validateMounts rejects the mounts that RunPod cannot make.
func validateMounts(workload providers.Workload) error {
	if len(workload.Mounts) == 0 {
		return nil
	}
	mount := workload.Mounts[0]
	inAgentsFolder := strings.HasPrefix(mount.Path+"/", protocol.Dir+"/")
	switch {
	case workload.Agent == nil:
		return errors.New("a volume needs the agent")
	case len(workload.Mounts) > 1:
		return errors.New("RunPod mounts only one volume, at one mountPath")
	case mount.SubPath != "":
		return errors.New("RunPod cannot mount a subPath of a volume")
	case mount.ReadOnly:
		return errors.New("RunPod cannot mount a volume readOnly")
	case mount.Volume.ID == "":
		return errors.New("the volume has no id")
	case !path.IsAbs(mount.Path) || mount.Path == "/" || inAgentsFolder:
		return errors.New("a mountPath must be a folder below /, and outside " + protocol.Dir)
	case !arrivesUnchanged(mount.Path):
		return errors.New("a mountPath must be UTF-8, and not refer to a RunPod secret")
	default:
		return nil
	}
}

// mountsFor gives a pod the volume for its script's state, unless it has a network volume.
func mountsFor(workload providers.Workload, state volume) mounts {
	if len(workload.Mounts) == 0 {
		return mounts{Persistent: state}
	}
	mount := workload.Mounts[0]
	return mounts{Network: []networkMount{{VolumeID: mount.Volume.ID, Path: mount.Path}}}
}

// mountArg tells bootstrap.sh where the network volume must be.
func mountArg(workload providers.Workload) string {
	if len(workload.Mounts) == 0 {
		return "none"
	}
	return workload.Mounts[0].Path
}

// dataCenterOf asks RunPod where a launch's volume is, so that no pod is paid for whose volume is gone.
func (a *api) dataCenterOf(ctx context.Context, ref providers.VolumeRef) (string, error) {
	found, err := a.getVolume(ctx, ref)
	if errors.Is(err, providers.ErrNoVolume) || errors.Is(err, errOtherAccount) || lacksScope(err) {
		// This refusal blocks nothing, because Pods with other volumes or with none can still run.
		return "", &providers.Refusal{Kind: providers.BadWorkload, Message: "cannot mount the network volume " + ref.ID + ": " + err.Error()}
	}
	return found.DataCenter, err
}
