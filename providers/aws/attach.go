package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/providers"
)

// AttachVolumes succeeds once EC2 shows every volume as attached. It never takes one from another instance.
// EC2 keeps a volume that was attached after the launch when the instance terminates.
func (p *provider) AttachVolumes(ctx context.Context, instance providers.Ref, refs []providers.VolumeRef) error {
	if len(refs) == 0 {
		return nil
	}
	r, machine, err := p.locate(ctx, instance)
	if errors.Is(err, providers.ErrNotFound) {
		return notReady("EC2 does not show the instance yet")
	}
	if err != nil {
		return err
	}
	if machine.State.Name != types.InstanceStateNameRunning {
		return notReady("the instance is %s", machine.State.Name)
	}
	volumes, err := r.volumesByID(ctx, refs)
	if err != nil {
		return err
	}

	// One volume that is not ready must not hold the others up.
	var waiting error
	for i, ref := range refs {
		volume, shown := volumes[ref.ID]
		if !shown {
			waiting = cmp.Or(waiting, notReady("EC2 does not show %s", ref.ID))
			continue
		}
		err := r.attach(ctx, volume, *machine.InstanceId, deviceName(i))
		if err != nil && !providers.Refused(err, providers.Throttled) {
			return err
		}
		waiting = cmp.Or(waiting, err)
	}
	return waiting
}

// deviceName is the same at each try, and far from the names that AMIs use. The machine finds a volume by its id instead.
func deviceName(index int) string { return fmt.Sprintf("/dev/xvdb%c", 'a'+index) }

func (r *region) attach(ctx context.Context, volume types.Volume, instanceID, device string) error {
	id := sdk.ToString(volume.VolumeId)
	if err := checkUsable(volume); err != nil {
		return err
	}
	// EC2 would let a second instance have a volume with Multi-Attach, which would ruin its filesystem.
	for _, holder := range holdersOf(volume) {
		if holder != instanceID {
			return notReady("%s is still attached to %s", id, holder)
		}
	}
	if slices.ContainsFunc(volume.Attachments, isAttached) {
		return nil
	}
	if volume.State != types.VolumeStateAvailable {
		return notReady("%s is %s, and not attached yet", id, volume.State)
	}

	_, err := r.ec2.AttachVolume(ctx, &ec2.AttachVolumeInput{VolumeId: &id, InstanceId: &instanceID, Device: &device})
	if err == nil {
		return notReady("%s is being attached", id)
	}
	return attachRefusalOf(id, err)
}

func attachRefusalOf(id string, err error) error {
	switch code := codeOf(err); code {
	case "VolumeInUse", "IncorrectState", "IncorrectInstanceState", "InvalidVolume.NotFound", "InvalidInstanceID.NotFound":
		// EC2 has just described both as ready, so one of its answers is behind.
		return notReady("%s cannot be attached yet: %s", id, code)
	}
	if refusal, ok := errors.AsType[*providers.Refusal](classifyForVolume("AttachVolume", err)); ok {
		return refusal
	}
	if reason := rejection(err); reason != nil {
		return volumeFault("EC2 refused to attach %s: %v", id, reason)
	}
	return err
}

// volumesByID describes volumes in one call. It leaves out those that EC2 does not show.
func (r *region) volumesByID(ctx context.Context, refs []providers.VolumeRef) (map[string]types.Volume, error) {
	var ids []string
	for _, ref := range refs {
		if err := r.checkOwns(ref); err != nil {
			return nil, volumeFault("%v", err)
		}
		ids = append(ids, ref.ID)
	}
	described, err := r.describeVolumes(ctx, filter("volume-id", ids...))
	if err != nil {
		return nil, err
	}

	volumes := map[string]types.Volume{}
	for _, volume := range described {
		volumes[sdk.ToString(volume.VolumeId)] = volume
	}
	return volumes, nil
}

// checkUsable refuses a volume that no wait will make ready.
func checkUsable(volume types.Volume) error {
	if isDeleted(volume) || volume.State == types.VolumeStateError {
		return volumeFault("the volume %s is in the state %s", sdk.ToString(volume.VolumeId), volume.State)
	}
	return nil
}

func isAttached(attachment types.VolumeAttachment) bool {
	return attachment.State == types.VolumeAttachmentStateAttached
}

// awsService stands for the holder of an attachment that names no instance.
const awsService = "an AWS service"

// holdersOf returns the ids of the instances that have a volume, or are getting it or giving it up.
func holdersOf(volume types.Volume) []string {
	var ids []string
	for _, attachment := range volume.Attachments {
		if attachment.State != types.VolumeAttachmentStateDetached {
			ids = append(ids, cmp.Or(sdk.ToString(attachment.InstanceId), awsService))
		}
	}
	return ids
}
