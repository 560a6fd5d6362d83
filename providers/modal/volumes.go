package modal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	volumeIDPrefix = "vo-"
	// volumesPerPage is what Modal's own client asks for.
	volumesPerPage = 100
)

var (
	// usualVolumeID is the shape of today's ids. Any other text that starts with volumeIDPrefix may be an id or a name.
	usualVolumeID = regexp.MustCompile(`^vo-[A-Za-z0-9]{22}$`)
	// objectName is what Modal allows as a name.
	objectName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)
)

// otherEnvironmentError means that a volume may well exist, but not where the credentials point.
type otherEnvironmentError struct{ message string }

func (e otherEnvironmentError) Error() string { return e.message }

// CreateVolume sends its request once. It needs nothing of the VolumeRequest, as a Modal Volume has no size and no place.
func (p *provider) CreateVolume(ctx context.Context, ref providers.VolumeRef, _ providers.VolumeRequest) (providers.Volume, error) {
	name, fits := volumeName(ref.Install, ref.Handle)
	if !fits {
		message := fmt.Sprintf("the name of a Modal Volume cannot carry the install %q and the handle %q", ref.Install, ref.Handle)
		return providers.Volume{}, &providers.Refusal{Kind: providers.BadWorkload, Message: message}
	}
	s, err := p.session.Get(ctx)
	if err != nil {
		return providers.Volume{}, definite(err)
	}

	created, err := s.api.VolumeGetOrCreate(ctx, pb.VolumeGetOrCreateRequest_builder{
		DeploymentName:     name,
		EnvironmentName:    s.environment,
		ObjectCreationType: pb.ObjectCreationType_OBJECT_CREATION_TYPE_CREATE_IF_MISSING,
		// Only on version 2 does a sync of the mount point commit. On version 1 the agent's flush would save nothing.
		Version: pb.VolumeFsVersion_VOLUME_FS_VERSION_V2,
	}.Build())
	if failed, ok := errors.AsType[createError](err); ok {
		err = failed.cause
	}
	if status.Code(err) == codes.NotFound {
		// It is the environment that is missing.
		return providers.Volume{}, definite(err)
	}
	if err != nil {
		return providers.Volume{}, classify(err)
	}
	return s.volumeOf(created.GetVolumeId(), name, created.GetMetadata()), nil
}

// GetVolume takes a volume's name for its ID too. The reply has the id, which survives a renaming and never passes to another volume.
func (p *provider) GetVolume(ctx context.Context, ref providers.VolumeRef) (providers.Volume, error) {
	s, err := p.session.Get(ctx)
	if err != nil {
		return providers.Volume{}, err
	}
	return s.findVolume(ctx, ref)
}

// DeleteVolume is never refused for a volume in use: Modal takes it from under its sandboxes.
func (p *provider) DeleteVolume(ctx context.Context, ref providers.VolumeRef) error {
	s, err := p.session.Get(ctx)
	if err != nil {
		return err
	}
	volume, err := s.findVolume(ctx, ref)
	if errors.Is(err, providers.ErrNoVolume) {
		return nil
	}
	if err != nil {
		return err
	}

	_, err = s.api.VolumeDelete(ctx, pb.VolumeDeleteRequest_builder{VolumeId: volume.ID}.Build())
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return classify(err)
}

// ListVolumes reads all of the environment's volumes, as Modal has no filter. It also picks up new credentials.
func (p *provider) ListVolumes(ctx context.Context, install string) ([]providers.Volume, error) {
	s, err := p.session.Refresh(ctx)
	if err != nil {
		return nil, err
	}

	var volumes []providers.Volume
	listed := map[string]bool{}
	pagination := pb.ListPagination_builder{MaxObjects: volumesPerPage}
	for {
		request := pb.VolumeListRequest_builder{EnvironmentName: s.environment, Pagination: pagination.Build()}
		page, err := s.api.VolumeList(ctx, request.Build())
		if err != nil {
			return nil, classify(err)
		}
		listedBefore := len(listed)
		for _, item := range page.GetItems() {
			volume := s.volumeOf(item.GetVolumeId(), item.GetLabel(), item.GetMetadata())
			wanted := volume.Install != "" && (install == "" || install == volume.Install)
			if wanted && !listed[volume.ID] {
				volumes = append(volumes, volume)
			}
			listed[volume.ID] = true
			pagination.CreatedBefore = item.GetMetadata().GetCreationInfo().GetCreatedAt()
		}
		// Modal pages by creation time. A page with no new volume is the last.
		if len(listed) == listedBefore {
			return volumes, nil
		}
	}
}

func (s *session) findVolume(ctx context.Context, ref providers.VolumeRef) (providers.Volume, error) {
	if ref.Account != "" && ref.Account != s.account {
		return providers.Volume{}, otherEnvironmentError{fmt.Sprintf(
			"the volume is in the Modal environment %s, and the credentials are now for %s: put the old ones back", ref.Account, s.account)}
	}
	if ref.ID == "" {
		name, fits := volumeName(ref.Install, ref.Handle)
		if !fits {
			return providers.Volume{}, providers.ErrNoVolume
		}
		return s.volumeNamed(ctx, name)
	}
	if !strings.HasPrefix(ref.ID, volumeIDPrefix) {
		return s.volumeNamed(ctx, ref.ID)
	}

	volume, err := s.volumeWithID(ctx, ref)
	if errors.Is(err, providers.ErrNoVolume) && !usualVolumeID.MatchString(ref.ID) {
		return s.volumeNamed(ctx, ref.ID)
	}
	return volume, err
}

// volumeNamed only looks, and creates nothing.
func (s *session) volumeNamed(ctx context.Context, name string) (providers.Volume, error) {
	if !objectName.MatchString(name) {
		return providers.Volume{}, providers.ErrNoVolume
	}
	found, err := s.api.VolumeGetOrCreate(ctx, pb.VolumeGetOrCreateRequest_builder{
		DeploymentName:     name,
		EnvironmentName:    s.environment,
		ObjectCreationType: pb.ObjectCreationType_OBJECT_CREATION_TYPE_UNSPECIFIED,
	}.Build())
	if status.Code(err) == codes.NotFound {
		return providers.Volume{}, cmp.Or(s.checkEnvironment(ctx), providers.ErrNoVolume)
	}
	if err != nil {
		return providers.Volume{}, classify(err)
	}
	return s.volumeOf(found.GetVolumeId(), name, found.GetMetadata()), nil
}

// checkEnvironment fails if the environment was renamed, after which Modal finds none of its volumes by name.
func (s *session) checkEnvironment(ctx context.Context) error {
	_, err := s.api.EnvironmentGetOrCreate(ctx, pb.EnvironmentGetOrCreateRequest_builder{DeploymentName: s.environment}.Build())
	if status.Code(err) == codes.NotFound {
		return otherEnvironmentError{fmt.Sprintf("the Modal workspace no longer has the environment %q", s.environment)}
	}
	return classify(err)
}

func (s *session) volumeWithID(ctx context.Context, ref providers.VolumeRef) (providers.Volume, error) {
	found, err := s.api.VolumeGetById(ctx, pb.VolumeGetByIdRequest_builder{VolumeId: ref.ID}.Build())
	isNoID := status.Code(err) == codes.InvalidArgument && !usualVolumeID.MatchString(ref.ID)
	if status.Code(err) == codes.NotFound || isNoID {
		return providers.Volume{}, providers.ErrNoVolume
	}
	if err != nil {
		return providers.Volume{}, classify(err)
	}
	name := found.GetMetadata().GetName()
	if ref.Account != "" {
		return s.volumeOf(found.GetVolumeId(), name, found.GetMetadata()), nil
	}

	// An id is looked up in the whole workspace. Only the name shows that an import is in this environment.
	named, err := s.volumeNamed(ctx, name)
	if err != nil && !errors.Is(err, providers.ErrNoVolume) {
		return providers.Volume{}, err
	}
	if named.ID != found.GetVolumeId() {
		return providers.Volume{}, otherEnvironmentError{fmt.Sprintf("the volume %s is not in the Modal environment that Nebula uses", ref.ID)}
	}
	return named, nil
}

// volumeOf leaves out the region and the zone, as a sandbox anywhere can mount the volume.
func (s *session) volumeOf(id, name string, metadata *pb.VolumeMetadata) providers.Volume {
	install, handle := ownerOf(name)
	return providers.Volume{
		VolumeRef: providers.VolumeRef{Install: install, Handle: handle, ID: id, Account: s.account},
		CreatedAt: timeOf(metadata.GetCreationInfo().GetCreatedAt()),
	}
}
