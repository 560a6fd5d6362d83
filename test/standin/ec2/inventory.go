package ec2

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Ask calls EC2 as the account's owner, and returns the text of each element with a name in the answer.
func (s *Server) Ask(region string, form url.Values, name string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var texts []string
	for _, found := range s.query("ec2", region, form.Encode()).all(name) {
		texts = append(texts, found.Text)
	}
	return texts
}

// Remains names every live instance, root volume, parameter, launch template and security group of Nebula's.
// Data volumes outlive their machines, and are in Volumes instead.
func (s *Server) Remains() []string {
	var names []string
	for _, region := range Regions() {
		names = append(names, s.liveInstances(region)...)
		names = append(names, s.securityGroups(region)...)
		names = append(names, s.Ask(region, url.Values{"Action": {"DescribeVolumes"}}, "volumeId")...)
		names = append(names, s.Ask(region, url.Values{"Action": {"DescribeLaunchTemplates"}}, "launchTemplateName")...)
		names = append(names, s.parameters(region)...)
	}
	return names
}

func (s *Server) liveInstances(region string) []string {
	form := url.Values{
		"Action":           {"DescribeInstances"},
		"Filter.1.Name":    {"instance-state-name"},
		"Filter.1.Value.1": {"running"},
		"Filter.1.Value.2": {"stopped"},
	}
	return s.Ask(region, form, "instanceId")
}

// securityGroups returns only Nebula's, as an account has groups of its own.
func (s *Server) securityGroups(region string) []string {
	names := s.Ask(region, url.Values{"Action": {"DescribeSecurityGroups"}}, "groupName")
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "nebula") })
}

// SetParameter writes a parameter as the account's owner, or deletes it if the value is empty.
func (s *Server) SetParameter(region, name, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if value == "" {
		s.callSSM(region, "DeleteParameter", map[string]any{"Name": name})
		return
	}
	s.callSSM(region, "PutParameter", map[string]any{"Name": name, "Value": value, "Type": "String", "Overwrite": true})
}

// callSSM calls Parameter Store as the account's owner.
func (s *Server) callSSM(region, action string, request map[string]any) reply {
	header := ownerHeader("ssm", region, "application/x-amz-json-1.1")
	header.Set("X-Amz-Target", "AmazonSSM."+action)
	body, _ := json.Marshal(request)
	answer := s.forward(call{header: header, body: body})
	if answer.status != http.StatusOK {
		s.t.Errorf("%s: moto answered %v", action, answer)
	}
	return answer
}

func (s *Server) parameters(region string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := s.callSSM(region, "DescribeParameters", map[string]any{"MaxResults": 50})

	var found struct{ Parameters []struct{ Name string } }
	if err := json.Unmarshal([]byte(answer.body), &found); err != nil {
		s.t.Error(err)
	}
	var names []string
	for _, parameter := range found.Parameters {
		names = append(names, parameter.Name)
	}
	return names
}
