package ec2

import (
	"cmp"
	"fmt"
	"html"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// handleTag is where Nebula puts a volume's handle, which becomes its name in the engine's Storage.
const handleTag = "nebula-volume"

// maxVolumeGiB is the size of the largest gp3 volume.
const maxVolumeGiB = 64 << 10

// attachmentPoint matches the device names that EC2 takes for a data volume.
var attachmentPoint = regexp.MustCompile(`^/dev/(sd[b-z]|xvd[b-z]|xvd[a-d][a-z])$`)

// volumeState is one of EC2's, except that it tells attaching and attached apart.
type volumeState string

const (
	creating  volumeState = "creating"
	available volumeState = "available"
	attaching volumeState = "attaching"
	attached  volumeState = "attached"
	deleting  volumeState = "deleting"
	deleted   volumeState = "deleted"
)

// Volume is the stand-in's own record of a data volume. Moto has only the root volumes, as it enforces none of EC2's rules.
// The engine's Storage has each volume's uses and its end, under the same id.
type Volume struct {
	ID      string
	Region  string
	Zone    string
	SizeGiB int
	// Type is gp3 if it is empty.
	Type string
	Tags map[string]string
	// Request is its CreateVolume, which is nil for a volume from AddVolume.
	Request url.Values
	// Dir has its files.
	Dir     string
	Content Content
	// FormattedBy has the machine's id for each time that it was formatted.
	FormattedBy []string
	// Machine is the id of the instance that it is attached to, if any.
	Machine string
	// HeldByService means that one of AWS's own services has it, so that its attachment names no instance.
	HeldByService bool

	state     volumeState
	device    string
	createdAt time.Time
}

// Volumes returns every data volume that was ever made, oldest first.
func (s *Server) Volumes() []Volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Volume
	for _, v := range s.volumes {
		all = append(all, *v)
	}
	return all
}

// AddVolume makes a volume with no tags as the account's owner, for an import. The test may put files in its Dir.
func (s *Server) AddVolume(zone string, sizeGiB int, content Content) Volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := &Volume{Region: zone[:len(zone)-1], Zone: zone, SizeGiB: sizeGiB, Content: content, state: available}
	s.addVolume(v)
	return *v
}

// ChangeVolume edits a volume as the account's owner.
func (s *Server) ChangeVolume(id string, change func(*Volume)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.volumes {
		if v.ID == id {
			change(v)
		}
	}
}

// RemoveVolume deletes a volume as the account's owner, and reports whether EC2 allowed that.
func (s *Server) RemoveVolume(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.volumes {
		if v.ID == id {
			return s.deleteVolume(call{region: v.Region, form: url.Values{"VolumeId": {id}}}).status == http.StatusOK
		}
	}
	return false
}

func (s *Server) addVolume(v *Volume) {
	v.ID = fmt.Sprintf("vol-0%016x", rand.Uint64())
	v.createdAt = time.Now()
	dir, err := s.Engine.Storage.Create(s.dir, v.ID, v.Tags[handleTag])
	if err != nil {
		s.t.Error(err)
	}
	v.Dir = dir
	s.volumes = append(s.volumes, v)
}

// volume returns the one that a call names, or nil if its region has none such.
func (s *Server) volume(c call) *Volume {
	for _, v := range s.volumes {
		if v.ID == c.form.Get("VolumeId") && v.Region == c.region && v.state != deleted {
			return v
		}
	}
	return nil
}

// createVolume honours a client token within one region. It does not look at Settings.SoldOut, as a volume needs no instance.
func (s *Server) createVolume(c call) reply {
	token := c.form.Get("ClientToken")
	for _, v := range s.volumes {
		if token == "" || v.Region != c.region || v.Request.Get("ClientToken") != token {
			continue
		}
		if v.Request.Encode() != c.form.Encode() {
			return c.failure(http.StatusBadRequest, "IdempotentParameterMismatch")
		}
		return success("<R>" + v.xml() + "</R>")
	}

	size, _ := strconv.Atoi(c.form.Get("Size"))
	if size < 1 || size > maxVolumeGiB || len(token) > 64 {
		return c.failure(http.StatusBadRequest, "InvalidParameterValue")
	}
	zone := c.form.Get("AvailabilityZone")
	if !slices.Contains(s.zones(c.region), zone) {
		return c.failure(http.StatusBadRequest, "InvalidZone.NotFound")
	}

	v := &Volume{Region: c.region, Zone: zone, SizeGiB: size, Tags: map[string]string{}, Request: c.form, state: creating}
	for i := 1; c.form.Has(fmt.Sprintf("TagSpecification.1.Tag.%d.Key", i)); i++ {
		tag := fmt.Sprintf("TagSpecification.1.Tag.%d.", i)
		v.Tags[c.form.Get(tag+"Key")] = c.form.Get(tag + "Value")
	}
	s.addVolume(v)
	defer s.settleVolumes()
	return success("<R>" + v.xml() + "</R>")
}

func (s *Server) attachVolume(c call) reply {
	v := s.volume(c)
	m := s.machine(c.form.Get("InstanceId"))
	device := c.form.Get("Device")
	deviceTaken := slices.ContainsFunc(s.volumes, func(other *Volume) bool { return other.Machine == m.ID && other.device == device })
	switch {
	case v == nil:
		return c.failure(http.StatusBadRequest, "InvalidVolume.NotFound")
	case m.Region != c.region:
		return c.failure(http.StatusBadRequest, "InvalidInstanceID.NotFound")
	case m.Zone != v.Zone:
		return c.failure(http.StatusBadRequest, "InvalidVolume.ZoneMismatch")
	case v.Machine != "":
		return c.failure(http.StatusBadRequest, "VolumeInUse")
	case v.state != available || m.Started.IsZero() || !m.Ended.IsZero():
		return c.failure(http.StatusBadRequest, "IncorrectState")
	case deviceTaken || !attachmentPoint.MatchString(device):
		return c.failure(http.StatusBadRequest, "InvalidParameterValue")
	}

	v.state = attaching
	v.Machine = m.ID
	v.device = device
	// EBS has no attachment that is read-only.
	s.Engine.Storage.Attach(v.ID, m.ID, false)
	defer s.settleVolumes()
	return success("<R>" + v.attachmentXML() + "</R>")
}

// detachVolumes frees the volumes of a machine on which nothing runs any more.
func (s *Server) detachVolumes(machine string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.volumes {
		if v.Machine == machine {
			v.state = available
			v.Machine = ""
			v.device = ""
		}
	}
	s.Engine.Storage.Detach(machine)
}

func (s *Server) deleteVolume(c call) reply {
	v := s.volume(c)
	switch {
	case v == nil:
		return c.failure(http.StatusBadRequest, "InvalidVolume.NotFound")
	case v.Machine != "":
		return c.failure(http.StatusBadRequest, "VolumeInUse")
	case v.state != available:
		return c.failure(http.StatusBadRequest, "IncorrectState")
	}
	v.state = deleting
	s.Engine.Storage.Delete(v.ID)
	s.settleVolumes()
	return success("<R><return>true</return></R>")
}

// settleVolumes finishes what EC2 does after it has answered, unless Settings.SlowVolumes holds that back.
func (s *Server) settleVolumes() {
	if s.settings.SlowVolumes {
		return
	}
	for _, v := range s.volumes {
		switch v.state {
		case creating:
			v.state = available
		case attaching:
			v.state = attached
			s.plugIn(v)
		case deleting:
			v.state = deleted
		default:
		}
	}
}

// describeVolumes adds the data volumes to moto's root volumes. A page's token is the number of volumes before it.
func (s *Server) describeVolumes(c call) reply {
	first, _ := strconv.Atoi(c.form.Get("NextToken"))
	c.form.Del("NextToken")
	answer := s.forward(c)
	if answer.status != http.StatusOK {
		return answer
	}

	root := parse(answer.body)
	set := root.all("volumeSet")[0]
	for _, v := range s.volumes {
		if v.Region == c.region && v.state != deleted && !s.settings.LaggingVolumes && v.matches(c.form) {
			set.Children = append(set.Children, parse("<item>"+v.xml()+"</item>"))
		}
	}
	set.Children = set.Children[min(first, len(set.Children)):]
	if size := s.settings.PageSize; size > 0 && len(set.Children) > size {
		set.Children = set.Children[:size]
		root.put("nextToken", strconv.Itoa(first+size))
	}
	return root.reply()
}

// matches reports whether each filter of a call has a value, which may have wildcards, that the volume has.
func (v *Volume) matches(form url.Values) bool {
	has := map[string][]string{"volume-id": {v.ID}}
	for key, value := range v.Tags {
		has["tag-key"] = append(has["tag-key"], key)
		has["tag:"+key] = []string{value}
	}

	for i := 1; form.Has(fmt.Sprintf("Filter.%d.Name", i)); i++ {
		found := false
		for j := 1; form.Has(fmt.Sprintf("Filter.%d.Value.%d", i, j)); j++ {
			for _, value := range has[form.Get(fmt.Sprintf("Filter.%d.Name", i))] {
				matched, _ := path.Match(form.Get(fmt.Sprintf("Filter.%d.Value.%d", i, j)), value)
				found = found || matched
			}
		}
		if !found {
			return false
		}
	}
	return true
}

func (v *Volume) xml() string {
	var text strings.Builder
	fmt.Fprintf(&text, "<volumeId>%s</volumeId><size>%d</size><availabilityZone>%s</availabilityZone><createTime>%s</createTime>",
		v.ID, v.SizeGiB, v.Zone, v.createdAt.UTC().Format("2006-01-02T15:04:05.000Z"))
	fmt.Fprintf(&text, "<volumeType>%s</volumeType>", cmp.Or(v.Type, "gp3"))
	if v.Machine == "" && !v.HeldByService {
		fmt.Fprintf(&text, "<status>%s</status>", v.state)
	} else {
		fmt.Fprintf(&text, "<status>in-use</status><attachmentSet><item>%s</item></attachmentSet>", v.attachmentXML())
	}

	text.WriteString("<tagSet>")
	for key, value := range v.Tags {
		fmt.Fprintf(&text, "<item><key>%s</key><value>%s</value></item>", html.EscapeString(key), html.EscapeString(value))
	}
	text.WriteString("</tagSet>")
	return text.String()
}

func (v *Volume) attachmentXML() string {
	return fmt.Sprintf("<volumeId>%s</volumeId><instanceId>%s</instanceId><device>%s</device><status>%s</status>"+
		"<deleteOnTermination>false</deleteOnTermination>", v.ID, v.Machine, v.device, v.state)
}
