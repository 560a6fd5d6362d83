package aws

import (
	"context"
	_ "embed"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// volumesScript is in the user data only of a machine that has volumes.
//
//go:embed volumes.sh
var volumesScript string

// mountFields returns the four fields that volumes.sh reads for each mount.
func mountFields(mounts []providers.Mount) ([]string, error) {
	count := len(volumesOf(mounts))
	if most := catalog.VolumesPerMachine(Name); count > most {
		return nil, fmt.Errorf("an instance can have %d volumes, and not %d", most, count)
	}

	var fields []string
	for _, mount := range mounts {
		if !volumeID.MatchString(mount.Volume.ID) {
			return nil, fmt.Errorf("%q is not the id of an EBS volume", mount.Volume.ID)
		}
		if mount.SubPath != "" && !filepath.IsLocal(mount.SubPath) {
			return nil, fmt.Errorf("the subPath %q leads out of its volume", mount.SubPath)
		}
		if strings.Contains(mount.Path, "\r\n") {
			// Docker's CSV reader would drop the \r, and mount the volume somewhere else.
			return nil, fmt.Errorf("the mountPath %q has a line break that Docker cannot take", mount.Path)
		}
		used := slices.ContainsFunc(mounts, func(other providers.Mount) bool { return other.Volume.ID == mount.Volume.ID && !other.NeverUsed })
		fields = append(fields, mount.Volume.ID, strconv.FormatBool(!used), mount.SubPath, dockerMountOptions(mount))
	}
	return fields, nil
}

// dockerMountOptions ends the value of a --mount, which is a line of CSV. A --volume could not hold a colon.
func dockerMountOptions(mount providers.Mount) string {
	options := `"target=` + strings.ReplaceAll(mount.Path, `"`, `""`) + `"`
	if mount.ReadOnly {
		options += ",readonly"
	}
	return options
}

// volumesOf returns each volume once, in the order of its first mount.
func volumesOf(mounts []providers.Mount) []providers.VolumeRef {
	var refs []providers.VolumeRef
	for _, mount := range mounts {
		if !slices.ContainsFunc(refs, func(ref providers.VolumeRef) bool { return ref.ID == mount.Volume.ID }) {
			refs = append(refs, mount.Volume)
		}
	}
	return refs
}

// regionOfMounts returns the volumes' region, if an instance there would be listed, and found by its ref.
func (a *account) regionOfMounts(ref providers.Ref, mounts []providers.Mount) (*region, error) {
	name := mounts[0].Volume.Region
	if !slices.Contains(a.regions, name) {
		return nil, volumeFault("the volume's region %s", notEnabled(name))
	}
	if !slices.Contains(a.regionsWithin(ref.Region), name) {
		return nil, volumeFault("the volume is in %s, and the instance was to be in %s", name, ref.Region)
	}
	return a.in(name), nil
}

// zoneOfMounts returns the volumes' zone by EC2's own record. It refuses to pay for a machine that could not mount them all.
func (r *region) zoneOfMounts(ctx context.Context, mounts []providers.Mount) (string, error) {
	volumes, err := r.volumesByID(ctx, volumesOf(mounts))
	if err != nil {
		return "", err
	}

	var zones, holders []string
	for _, mount := range mounts {
		volume, shown := volumes[mount.Volume.ID]
		if err := checkMountable(mount, volume, shown); err != nil {
			return "", err
		}
		zones = append(zones, sdk.ToString(volume.AvailabilityZone))
		holders = append(holders, holdersOf(volume)...)
	}
	zones = slices.Compact(slices.Sorted(slices.Values(zones)))
	if len(zones) > 1 {
		return "", volumeFault("the volumes are in %s, and an instance is in one zone", strings.Join(zones, " and "))
	}
	return zones[0], r.checkLeaving(ctx, holders)
}

func checkMountable(mount providers.Mount, volume types.Volume, shown bool) error {
	switch {
	case !shown && mount.NeverUsed:
		return notReady("EC2 does not show the new volume %s yet", mount.Volume.ID)
	case !shown:
		return volumeFault("the volume %s is gone from %s", mount.Volume.ID, mount.Volume.Region)
	case mount.NeverUsed && !madeByNebula(volume):
		return volumeFault("the volume %s counts as new, but Nebula has not made it, and will not format it", mount.Volume.ID)
	default:
		return checkUsable(volume)
	}
}

// checkLeaving refuses unless each instance that has one of the volumes is shutting down, which frees them.
func (r *region) checkLeaving(ctx context.Context, holders []string) error {
	if len(holders) == 0 {
		return nil
	}
	if slices.Contains(holders, awsService) {
		return volumeFault("a volume is attached to %s: detach it there first", awsService)
	}
	if err := r.pace.lookups.wait(ctx, lookupPatience); err != nil {
		return err
	}
	machines, err := r.describe(ctx, filter("instance-id", holders...))
	if err != nil {
		return err
	}

	for _, machine := range machines {
		state := machine.State.Name
		if state == types.InstanceStateNameShuttingDown || state == types.InstanceStateNameTerminated {
			continue
		}
		if tagValue(machine.Tags, claimTag) != "" {
			// EC2 may not show the end of the volume's last claim everywhere yet.
			return notReady("a volume is still attached to %s, which is %s", *machine.InstanceId, state)
		}
		return volumeFault("a volume is attached to %s, which is not Nebula's: detach it there first", *machine.InstanceId)
	}
	return nil
}
