package modal

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nebula-gitops/nebula/internal/container"
)

// commitInterval is the time between two background commits.
const commitInterval = time.Second

// view is one sandbox's own copy of a volume, as that was at its start. Others get its changes only by a commit.
type view struct {
	mount *pb.VolumeMount
	dir   string
	// origin is the volume's folder, or that of the mount's sub-path.
	origin string
	// committed is the copy as it was at the last commit.
	committed tree
}

// checkVolumeMounts refuses what Modal's own client does, and a volume that does not exist.
func (s *Server) checkVolumeMounts(mounts []*pb.VolumeMount) error {
	mounted := map[string]bool{}
	for _, mount := range mounts {
		target := mount.GetMountPath()
		if target != path.Join("/", target) || slices.Contains([]string{"/", "/root", "/tmp"}, target) {
			return status.Errorf(codes.InvalidArgument, "Volume cannot be mounted at %q", target)
		}
		if mounted[mount.GetVolumeId()] {
			return status.Error(codes.InvalidArgument, "The same Volume cannot be mounted in multiple locations")
		}
		mounted[mount.GetVolumeId()] = true
		if _, err := s.findVolume(mount.GetVolumeId()); err != nil {
			return err
		}
	}
	return nil
}

// mountVolumes gives a sandbox that starts a view of each of its volumes.
func (s *Server) mountVolumes(sandbox *Sandbox, image Image) error {
	mounts := sandbox.Definition.GetVolumeMounts()
	if len(mounts) == 0 {
		return nil
	}
	// The stand-in cannot see a sync, so it takes every write so far as synced.
	for _, other := range s.sandboxes {
		s.commitInBackground(other)
	}

	for _, mount := range mounts {
		target := mount.GetMountPath()
		if slices.ContainsFunc(image.Files, func(file string) bool { return strings.HasPrefix(file+"/", target+"/") }) {
			return fmt.Errorf("cannot mount volume on non-empty path: %q", target)
		}
		opened, err := s.openView(sandbox, mount)
		if err != nil {
			return err
		}
		sandbox.views = append(sandbox.views, opened)
		s.Engine.Storage.Attach(mount.GetVolumeId(), sandbox.ID, mount.GetReadOnly())
	}
	s.commitLater(sandbox)
	return nil
}

// openView makes the sub-path if it is missing.
func (s *Server) openView(sandbox *Sandbox, mount *pb.VolumeMount) (*view, error) {
	volume, err := s.findVolume(mount.GetVolumeId())
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(volume.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	subPath := path.Join(".", mount.GetSubPath())
	if err := root.MkdirAll(subPath, 0o755); err != nil {
		return nil, err
	}

	v := &view{mount: mount, dir: filepath.Join(s.dir, "views", sandbox.ID, volume.ID), origin: filepath.Join(volume.Dir, subPath)}
	if err := os.MkdirAll(v.dir, 0o755); err != nil {
		return nil, err
	}
	v.committed, err = copyChanges(v.origin, v.dir, nil)
	return v, err
}

// commitLater runs a sandbox's background commits until it has ended.
func (s *Server) commitLater(sandbox *Sandbox) {
	time.AfterFunc(commitInterval, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if sandbox.Result != nil {
			return
		}
		s.commitInBackground(sandbox)
		s.commitLater(sandbox)
	})
}

// commitInBackground can fail on a file that its process is replacing. The next commit makes up for that.
func (s *Server) commitInBackground(sandbox *Sandbox) {
	for _, v := range sandbox.views {
		if v.mount.GetAllowBackgroundCommits() {
			_ = s.commit(v)
		}
	}
}

// commit replaces whole files, so the last writer of each wins. A process can write to a read-only view, but that goes nowhere.
func (s *Server) commit(v *view) error {
	exists := slices.ContainsFunc(s.volumes, func(volume Volume) bool { return volume.ID == v.mount.GetVolumeId() })
	if !exists || v.mount.GetReadOnly() {
		return nil
	}
	committed, err := copyChanges(v.dir, v.origin, v.committed)
	if err == nil {
		v.committed = committed
	}
	return err
}

// unmountVolumes makes a sandbox's final commit.
func (s *Server) unmountVolumes(sandbox *Sandbox) {
	for _, v := range sandbox.views {
		if err := s.commit(v); err != nil {
			s.t.Errorf("the Modal stand-in cannot commit %s: %v", v.dir, err)
		}
	}
	sandbox.views = nil
	s.Engine.Storage.Detach(sandbox.ID)
}

// volumeBinds is empty for an exec, which finds the volumes where the sandbox's command has them.
func (sb *Sandbox) volumeBinds() []container.Bind {
	if sb.main != nil {
		return nil
	}
	var binds []container.Bind
	for _, v := range sb.views {
		binds = append(binds, container.Bind{Source: v.dir, Target: v.mount.GetMountPath(), ReadOnly: v.mount.GetReadOnly()})
	}
	return binds
}
