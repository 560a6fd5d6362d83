package modal

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// VolumeCreate is the method, for Fail and Calls, of a VolumeGetOrCreate that may create. One that only looks keeps its own name.
const VolumeCreate = "VolumeCreate"

var (
	objectName  = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)
	errNoVolume = status.Error(codes.NotFound, "Volume not found")
)

// Volume is a volume that exists. The engine's Storage has the record of its uses, and keeps that after its deletion.
type Volume struct {
	ID      string
	Name    string
	Version pb.VolumeFsVersion
	// Dir has what was committed.
	Dir string

	environment string
	created     time.Time
}

// Volumes returns the volumes that exist, in any environment, oldest first.
func (s *Server) Volumes() []Volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.volumes)
}

// AddVolume does what `modal volume create` would in the default environment.
func (s *Server) AddVolume(name string) (Volume, error) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	return s.getOrCreateVolume(pb.VolumeGetOrCreateRequest_builder{
		DeploymentName:     name,
		ObjectCreationType: pb.ObjectCreationType_OBJECT_CREATION_TYPE_CREATE_FAIL_IF_EXISTS,
	}.Build())
}

// RemoveVolume does what `modal volume delete` would. Sandboxes that have the volume run on, and commit nothing more.
func (s *Server) RemoveVolume(id string) error {
	s.mu.Lock()
	defer s.unlockAndNotify()
	if _, err := s.findVolume(id); err != nil {
		return err
	}
	s.volumes = slices.DeleteFunc(s.volumes, func(volume Volume) bool { return volume.ID == id })
	s.Engine.Storage.Delete(id)
	return nil
}

func (s *Server) findVolume(id string) (Volume, error) {
	for _, volume := range s.volumes {
		if volume.ID == id {
			return volume, nil
		}
	}
	return Volume{}, errNoVolume
}

func mayCreateVolume(request any) bool {
	r, ok := request.(*pb.VolumeGetOrCreateRequest)
	return ok && r.GetObjectCreationType() != pb.ObjectCreationType_OBJECT_CREATION_TYPE_UNSPECIFIED
}

// VolumeGetOrCreate goes by a name, which is unique in its environment. A deleted volume's name goes to a new one, with a new id.
func (s *Server) VolumeGetOrCreate(_ context.Context, r *pb.VolumeGetOrCreateRequest) (*pb.VolumeGetOrCreateResponse, error) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	volume, err := s.getOrCreateVolume(r)
	if err != nil {
		return nil, err
	}
	return pb.VolumeGetOrCreateResponse_builder{VolumeId: volume.ID, Version: volume.Version, Metadata: volume.metadata()}.Build(), nil
}

func (s *Server) getOrCreateVolume(r *pb.VolumeGetOrCreateRequest) (Volume, error) {
	name := r.GetDeploymentName()
	environment := environmentOf(r.GetEnvironmentName())
	at := slices.IndexFunc(s.volumes, func(volume Volume) bool { return volume.Name == name && volume.environment == environment })
	switch {
	case !objectName.MatchString(name):
		return Volume{}, status.Error(codes.InvalidArgument, "Invalid Volume name")
	case at >= 0 && r.GetObjectCreationType() == pb.ObjectCreationType_OBJECT_CREATION_TYPE_CREATE_FAIL_IF_EXISTS:
		return Volume{}, status.Error(codes.AlreadyExists, "Volume already exists")
	case at >= 0:
		return s.volumes[at], nil
	case !mayCreateVolume(r):
		return Volume{}, errNoVolume
	}

	id := newID("vo")
	dir, err := s.Engine.Storage.Create(s.dir, id, name)
	if err != nil {
		return Volume{}, err
	}
	version := cmp.Or(r.GetVersion(), pb.VolumeFsVersion_VOLUME_FS_VERSION_V1)
	volume := Volume{ID: id, Name: name, Version: version, Dir: dir, environment: environment, created: time.Now()}
	s.volumes = append(s.volumes, volume)
	return volume, nil
}

func (v Volume) metadata() *pb.VolumeMetadata {
	creation := pb.CreationInfo_builder{CreatedAt: seconds(v.created)}
	return pb.VolumeMetadata_builder{Name: v.Name, Version: v.Version, CreationInfo: creation.Build()}.Build()
}

// VolumeGetById finds a volume in any environment, as its request names none.
//
//nolint:revive,staticcheck // The name is Modal's.
func (s *Server) VolumeGetById(_ context.Context, r *pb.VolumeGetByIdRequest) (*pb.VolumeGetByIdResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	volume, err := s.findVolume(r.GetVolumeId())
	if err != nil {
		return nil, err
	}
	return pb.VolumeGetByIdResponse_builder{VolumeId: volume.ID, Metadata: volume.metadata()}.Build(), nil
}

// VolumeList returns one page of an environment's volumes, newest first.
func (s *Server) VolumeList(_ context.Context, r *pb.VolumeListRequest) (*pb.VolumeListResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	page := pb.VolumeListResponse_builder{EnvironmentName: environmentOf(r.GetEnvironmentName())}
	if s.settings.Lagging {
		return page.Build(), nil
	}

	size := min(cmp.Or(int(r.GetPagination().GetMaxObjects()), s.settings.PageSize), s.settings.PageSize)
	before := r.GetPagination().GetCreatedBefore()
	for _, volume := range slices.Backward(s.volumes) {
		if len(page.Items) == size {
			break
		}
		created := seconds(volume.created)
		if volume.environment != page.EnvironmentName || before > 0 && created >= before {
			continue
		}
		item := pb.VolumeListItem_builder{Label: volume.Name, VolumeId: volume.ID, CreatedAt: created, Metadata: volume.metadata()}
		page.Items = append(page.Items, item.Build())
	}
	return page.Build(), nil
}

// VolumeDelete does not ask whether a sandbox has the volume.
func (s *Server) VolumeDelete(_ context.Context, r *pb.VolumeDeleteRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.RemoveVolume(r.GetVolumeId())
}
