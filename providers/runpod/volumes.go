package runpod

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/nebula-gitops/nebula/providers"
)

const (
	volumesPath = "/network-volumes"
	// standardTier is the one that the catalog has a price for. A data centre's default may be dearer.
	standardTier = "STANDARD"
)

var (
	errNoVolumeInAnswer = errors.New("RunPod's answer does not name the volume and its data centre")
)

// Only the text tells these two answers from any other 400.
var (
	volumeInUse     = regexp.MustCompile(`(?i)from all pods|in use|attached`)
	unfitDataCenter = regexp.MustCompile(`(?i)data ?cent(er|re)`)
)

// networkVolume is RunPod's record of a volume, and with no ID the request for one. It has no time of creation.
type networkVolume struct {
	ID         string `json:"id,omitempty"`
	Name       string `json:"name"`
	SizeGB     int32  `json:"size"`
	DataCenter string `json:"dataCenter"`
	Tier       string `json:"type"`
}

// volumeName has all that finds a volume again, as RunPod has no tags.
func volumeName(ref providers.VolumeRef) string { return "nebula_" + ref.Install + "_" + ref.Handle }

// volumeRefOf is the inverse of volumeName. The ref is empty if Nebula did not make the name.
func volumeRefOf(name string) providers.VolumeRef {
	parts := strings.Split(name, "_")
	if len(parts) != 3 || parts[0] != "nebula" || slices.Contains(parts, "") {
		return providers.VolumeRef{}
	}
	return providers.VolumeRef{Install: parts[1], Handle: parts[2]}
}

func (v networkVolume) record(account string) providers.Volume {
	ref := volumeRefOf(v.Name)
	ref.ID = v.ID
	ref.Region = regionOf(v.DataCenter)
	ref.Zone = v.DataCenter
	ref.Account = account
	found := providers.Volume{VolumeRef: ref, SizeGB: v.SizeGB}
	if v.Tier != standardTier {
		found.OtherType = v.Tier
	}
	return found
}

// CreateVolume sends its create request once. Names are not unique, so a second request could create a second volume.
func (p *provider) CreateVolume(ctx context.Context, ref providers.VolumeRef, request providers.VolumeRequest) (providers.Volume, error) {
	a, err := p.api.Get(ctx)
	if err != nil {
		return providers.Volume{}, providers.Definite(err)
	}
	center, err := a.chooseDataCenter(ctx, ref, request)
	if err != nil {
		return providers.Volume{}, providers.Definite(err)
	}

	wanted := networkVolume{Name: volumeName(ref), SizeGB: request.SizeGB, DataCenter: center, Tier: standardTier}
	var created networkVolume
	if err := a.call(ctx, canWait, http.MethodPost, volumesPath, wanted, &created); err != nil {
		return providers.Volume{}, classifyCreateVolume(err)
	}
	if created.ID == "" || created.DataCenter == "" {
		return providers.Volume{}, errNoVolumeInAnswer
	}
	return created.record(a.account.name), nil
}

// classifyCreateVolume turns the error of a create request into a Refusal if it shows that no volume was created.
func classifyCreateVolume(err error) error {
	if lacksScope(err) {
		// This refusal does not block the account, because Pods with no volume can still run.
		return &providers.Refusal{Kind: providers.BadWorkload, Message: "the API key may not write network volumes; " + err.Error()}
	}
	if statusOf(err) == http.StatusBadRequest && unfitDataCenter.MatchString(err.Error()) {
		return &providers.Refusal{Kind: providers.NoCapacity, Message: err.Error()}
	}
	return classifyCreate(err)
}

// GetVolume takes one call with an ID, and otherwise a list.
func (p *provider) GetVolume(ctx context.Context, ref providers.VolumeRef) (providers.Volume, error) {
	a, err := p.api.Get(ctx)
	if err != nil {
		return providers.Volume{}, err
	}
	found, err := a.getVolume(ctx, ref)
	if err != nil {
		return providers.Volume{}, err
	}
	return found.record(a.account.nameFor(ref.Account)), nil
}

// getVolume returns ErrNoVolume only if the key is known to be for the volume's account.
func (a *api) getVolume(ctx context.Context, ref providers.VolumeRef) (networkVolume, error) {
	foreign := a.account.check(ref.Account)
	if a.account.differsFrom(ref.Account) {
		return networkVolume{}, foreign
	}

	find := a.volumeByID
	if ref.ID == "" {
		find = a.volumeByHandle
	}
	found, err := find(ctx, ref)
	if err == nil {
		a.account.found(ref.Account)
	}
	if foreign != nil && errors.Is(err, providers.ErrNoVolume) {
		return networkVolume{}, foreign
	}
	return found, err
}

func (a *api) volumeByID(ctx context.Context, ref providers.VolumeRef) (networkVolume, error) {
	var found networkVolume
	err := a.call(ctx, canWait, http.MethodGet, volumesPath+"/"+url.PathEscape(ref.ID), nil, &found)
	switch {
	case statusOf(err) == http.StatusNotFound:
		return networkVolume{}, providers.ErrNoVolume
	case err != nil:
		return networkVolume{}, err
	case found.ID != ref.ID || found.DataCenter == "":
		return networkVolume{}, errNoVolumeInAnswer
	default:
		return found, nil
	}
}

// volumeByHandle goes by the least id if two volumes have the name, so that each call finds the same one.
func (a *api) volumeByHandle(ctx context.Context, ref providers.VolumeRef) (networkVolume, error) {
	volumes, err := a.listVolumes(ctx)
	if err != nil {
		return networkVolume{}, err
	}
	named := slices.DeleteFunc(volumes, func(volume networkVolume) bool { return volume.Name != volumeName(ref) })
	if len(named) == 0 {
		return networkVolume{}, providers.ErrNoVolume
	}
	return slices.MinFunc(named, func(x, y networkVolume) int { return cmp.Compare(x.ID, y.ID) }), nil
}

func (a *api) listVolumes(ctx context.Context) ([]networkVolume, error) {
	return listAll(ctx, a, canWait, volumesPath, func(p page) *[]networkVolume { return p.NetworkVolumes })
}

// ListVolumes makes one call for each page. It also picks up a new key.
func (p *provider) ListVolumes(ctx context.Context, install string) ([]providers.Volume, error) {
	a, err := p.api.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	all, err := a.listVolumes(ctx)
	if err != nil {
		return nil, err
	}

	var volumes []providers.Volume
	for _, found := range all {
		volume := found.record(a.account.name)
		if volume.Handle != "" && (install == "" || volume.Install == install) {
			volumes = append(volumes, volume)
		}
	}
	return volumes, nil
}

// DeleteVolume is Throttled while any pod has the volume, even one that is stopped.
func (p *provider) DeleteVolume(ctx context.Context, ref providers.VolumeRef) error {
	if ref.ID == "" {
		return errors.New("a volume is deleted only by its id")
	}
	a, err := p.api.Get(ctx)
	if err != nil {
		return err
	}
	if a.account.check(ref.Account) != nil {
		// Another account would answer the deletion with 404, as if it were done.
		if _, err := a.getVolume(ctx, ref); err != nil {
			return err
		}
	}

	err = a.call(ctx, canWait, http.MethodDelete, volumesPath+"/"+url.PathEscape(ref.ID), nil, nil)
	switch status := statusOf(err); {
	case status == http.StatusNotFound:
		return nil
	case status == http.StatusConflict, status == http.StatusBadRequest && volumeInUse.MatchString(err.Error()):
		return &providers.Refusal{Kind: providers.Throttled, Message: err.Error()}
	default:
		return err
	}
}
