package ec2

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/test/standin/host"
)

const (
	// instanceProfile is the only one that the account has.
	instanceProfile = "nebula-instance"
	// consoleBytes is how much of the end of a console EC2 keeps.
	consoleBytes = 64 << 10
	// userDataBytes is the most that a launch may have, before base64.
	userDataBytes = 16 << 10
)

// runInstances honours a client token within one zone, as EC2 does.
func (s *Server) runInstances(c call) reply {
	zone := s.query("ec2", c.region, "Action=DescribeSubnets&SubnetId.1="+c.form.Get("SubnetId")).text("availabilityZone")
	for _, m := range s.machines {
		if m.Zone == zone && m.Request.Get("ClientToken") == c.form.Get("ClientToken") {
			return repeatLaunch(c, m)
		}
	}
	if userData, _ := base64.StdEncoding.DecodeString(c.form.Get("UserData")); len(userData) > userDataBytes {
		return c.failure(http.StatusBadRequest, "InvalidParameterValue")
	}
	if code := s.quotaError(c); code != "" {
		return c.failure(http.StatusBadRequest, code)
	}
	if slices.Contains(s.settings.NotOffered, zone) {
		return c.failure(http.StatusBadRequest, "Unsupported")
	}
	if slices.ContainsFunc(s.settings.SoldOut, func(prefix string) bool { return strings.HasPrefix(zone, prefix) }) {
		return c.failure(http.StatusInternalServerError, "InsufficientInstanceCapacity")
	}
	if c.form.Get("IamInstanceProfile.Name") != instanceProfile {
		return c.failure(http.StatusBadRequest, "InvalidParameterValue")
	}

	answer := s.forward(c)
	if answer.status != http.StatusOK {
		return answer
	}
	dir := s.newMachineDir()
	m := &Machine{
		ID:         parse(answer.body).text("instanceId"),
		Region:     c.region,
		Zone:       zone,
		Request:    c.form,
		Dir:        dir,
		PrivateIP:  host.LoopbackIP(),
		docker:     &daemon{engine: &s.Engine, dir: dir, changed: make(chan struct{})},
		launchedAt: time.Now(),
	}
	if !s.settings.NoPublicIP {
		m.PublicIP = host.LoopbackIP()
	}
	launched := parse(answer.body)
	showTimes(launched.all("instancesSet")[0].Children[0], m)
	m.launched = launched.reply()

	s.machines = append(s.machines, m)
	s.bootPending(m.launchedAt)
	return m.launched
}

// repeatLaunch answers a call whose client token has already launched a machine.
func repeatLaunch(c call, m *Machine) reply {
	switch {
	case m.Request.Encode() != c.form.Encode():
		return c.failure(http.StatusBadRequest, "IdempotentParameterMismatch")
	case !m.Ended.IsZero():
		return c.failure(http.StatusBadRequest, "IdempotentInstanceTerminated")
	default:
		return m.launched
	}
}

// describeOfferings has the call's one instance type in every zone but those of Settings.NotOffered.
func (s *Server) describeOfferings(c call) reply {
	if c.form.Get("LocationType") != "availability-zone" {
		return s.forward(c)
	}
	var items strings.Builder
	for _, zone := range s.zones(c.region) {
		if !slices.Contains(s.settings.NotOffered, zone) {
			fmt.Fprintf(&items, "<item><instanceType>%s</instanceType><location>%s</location></item>", c.form.Get("Filter.1.Value.1"), zone)
		}
	}
	return success("<R><instanceTypeOfferingSet>" + items.String() + "</instanceTypeOfferingSet></R>")
}

func (s *Server) zones(region string) []string {
	var names []string
	for _, zone := range s.query("ec2", region, "Action=DescribeAvailabilityZones").all("zoneName") {
		names = append(names, zone.Text)
	}
	return names
}

func (s *Server) newMachineDir() string {
	dir, err := os.MkdirTemp(s.dir, "")
	if err != nil {
		s.t.Error(err)
	}
	return dir
}

func (s *Server) terminateInstances(c call) reply {
	answer := s.forward(c)
	s.end(c.form.Get("InstanceId.1"), userShutdown)
	return answer
}

// describeInstances corrects moto's answer by the stand-in's own records and settings.
func (s *Server) describeInstances(c call) reply {
	if s.settings.PageSize > 0 {
		c.form.Set("MaxResults", strconv.Itoa(s.settings.PageSize))
	}
	answer := s.forward(c)
	if answer.status != http.StatusOK {
		return answer
	}

	root := parse(answer.body)
	for _, set := range root.all("instancesSet") {
		var shown []*node
		for _, instance := range set.Children {
			m := s.machine(instance.text("instanceId"))
			if s.settings.Lagging || s.settings.Forgetful && !m.Ended.IsZero() {
				continue
			}
			showState(instance, m)
			shown = append(shown, instance)
		}
		set.Children = shown
	}
	return root.reply()
}

// showState writes into an instance's XML its addresses, and that it is pending, or why it ended.
// A machine that has ended shows no tags, though filters still find it by them.
func showState(instance *node, m *Machine) {
	if m.ID != "" {
		instance.put("ipAddress", m.PublicIP)
		instance.put("privateIpAddress", m.PrivateIP)
		showTimes(instance, m)
	}
	if m.IsSpot() {
		instance.put("instanceLifecycle", "spot")
	}
	switch {
	case !m.Ended.IsZero():
		instance.put("stateReason", "<code>"+m.Reason+"</code>")
		instance.put("tagSet", "")
		if m.shuttingDown {
			instance.put("instanceState", "<name>shutting-down</name>")
		}
	case m.ID != "" && m.Started.IsZero():
		instance.put("instanceState", "<name>pending</name>")
	}
}

// showTimes writes into an instance's XML the times that it is billed by. Those of moto can be in another second.
func showTimes(instance *node, m *Machine) {
	instance.put("launchTime", m.launchedAt.UTC().Format("2006-01-02T15:04:05")+".000Z")
	switch {
	case m.Reason == instanceShutdown:
		instance.put("reason", "User initiated")
	case !m.Ended.IsZero():
		instance.put("reason", "User initiated ("+m.Ended.UTC().Format(time.DateTime)+" GMT)")
	}
}

// consoleOutput returns the end of a machine's console, with the line ends of a serial port.
func (s *Server) consoleOutput(c call) reply {
	m := s.machine(c.form.Get("InstanceId"))
	if m.Started.IsZero() {
		return success("<R/>")
	}
	text := "[    0.000000] Linux version 6.1\n" + m.File("console")
	text = text[max(len(text)-consoleBytes, 0):]
	text = strings.ReplaceAll(text, "\n", "\r\n")
	return success(fmt.Sprintf("<R><output>%s</output></R>", base64.StdEncoding.EncodeToString([]byte(text))))
}
