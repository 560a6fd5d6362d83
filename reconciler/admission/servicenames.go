package admission

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// maxMentions bounds the look-ups for one Pod, and its warnings.
const maxMentions = 64

// The parts of the patterns below.
const (
	// shortHost is a name, or a name and a namespace.
	shortHost = `([a-z][a-z0-9-]*(?:\.[a-z0-9][a-z0-9-]*)?)`
	hostEnd   = `(?:$|[\s"',;:/?&|)])`
	// schemes are those in which a host follows, and not a bucket.
	schemes = `(?:https?|wss?|grpcs?|tcp|rediss?|postgres(?:ql)?|mysql|mongodb|amqps?|nats|kafka|ray)`
)

// credentials matches the start of a URL, up to the end of its user and password.
var credentials = regexp.MustCompile(`://\S*@`)

// The ways in which a setting names a host. The first group of each is that name.
var (
	fullName     = regexp.MustCompile(`([a-z0-9][\w.$(){}-]*\.[\w$(){}-]+\.svc(?:\.cluster\.local)?)\.?` + hostEnd)
	linkVariable = regexp.MustCompile(`\$[({]?([A-Z0-9_]+_SERVICE_HOST)\b`)
	hostInURL    = regexp.MustCompile(`\b` + schemes + `://` + shortHost + hostEnd)
	hostAndPort  = regexp.MustCompile(`(?:^|[\s"',=@])` + shortHost + `:[0-9]{2,5}\b`)
	hostSetting  = regexp.MustCompile(`(?i:host|hostname|addr|address|server|endpoint)[= ]` + shortHost + hostEnd)
	// inOwnDomain is for a cluster whose domain is not cluster.local.
	inOwnDomain = regexp.MustCompile(`([a-z][a-z0-9-]*\.[a-z0-9-]+)\.svc\.`)
)

// mention is a host that a Pod's spec names, and that may be a Service.
type mention struct {
	field string
	host  string
	// sure means that the name can mean nothing outside a cluster. Any other counts only if there is such a Service.
	sure bool
}

// calledServices warns of each Service that the Pod seems to call. It quotes only the host, as a URL may hold a password.
func calledServices(pod *corev1.Pod, fleet Fleet) []string {
	var warnings []string
	for _, mention := range mentionsOf(pod) {
		if mention.sure || slices.Contains(fleet.Services, mention.host) {
			warnings = append(warnings, fmt.Sprintf("%s names %s, but the Pod cannot call Services in the cluster: give it an address that works from outside",
				mention.field, mention.host))
		}
	}
	return warnings
}

// mentionsOf has each host once.
func mentionsOf(pod *corev1.Pod) []mention {
	found := mentions{skipped: []string{"localhost", podspec.Hostname(pod)}}
	for _, alias := range pod.Spec.HostAliases {
		found.skipped = append(found.skipped, alias.Hostnames...)
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, variable := range container.Env {
			found.scan("env["+variable.Name+"] of container "+container.Name, variable.Name+"="+variable.Value)
			// A variable that the Pod sets itself is not the one that a kubelet would give it for a Service.
			found.skipped = append(found.skipped, variable.Name)
		}
		found.scan("the command of container "+container.Name, strings.Join(container.Command, " "))
		found.scan("an argument of container "+container.Name, strings.Join(container.Args, " "))
	}
	return found.list
}

// mentions is a list under construction.
type mentions struct {
	list []mention
	// skipped has the names that are the Pod's own.
	skipped []string
}

func (m *mentions) scan(field, text string) {
	// A user's name, which may be a token, must not be taken for a host.
	text = credentials.ReplaceAllString(text, "://")
	for _, host := range hostsIn(text, fullName, linkVariable) {
		m.add(mention{field: field, host: host, sure: true})
	}
	text = fullName.ReplaceAllString(text, " ")
	for _, host := range hostsIn(text, hostInURL) {
		m.add(mention{field: field, host: host, sure: !strings.Contains(host, ".")})
	}
	for _, host := range hostsIn(text, hostAndPort, hostSetting, inOwnDomain) {
		m.add(mention{field: field, host: host})
	}
}

func hostsIn(text string, patterns ...*regexp.Regexp) []string {
	var hosts []string
	for _, pattern := range patterns {
		for _, match := range pattern.FindAllStringSubmatch(text, maxMentions) {
			hosts = append(hosts, match[1])
		}
	}
	return hosts
}

func (m *mentions) add(next mention) {
	at := slices.IndexFunc(m.list, func(other mention) bool { return other.host == next.host })
	switch {
	case slices.Contains(m.skipped, next.host):
	case at < 0 && len(m.list) < maxMentions:
		m.list = append(m.list, next)
	case at >= 0 && next.sure && !m.list[at].sure:
		m.list[at] = next
	}
}
