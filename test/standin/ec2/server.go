// Package ec2 is a stand-in for an AWS account on loopback: moto, behind a proxy for
// what moto lacks. That is client tokens, faults, lag, rate limits, quotas, prices,
// the console, data volumes, the bill, the manual's IAM actions, and machines that run their user data.
// Their containers are plain processes, or run under runc.
//
// It was never compared with the service. Like everything under test, it is no part of Nebula's API.
package ec2

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/nebula-gitops/nebula/test/standin/host"
)

// KeyID and KeySecret are the manager's credentials. An instance signs with the key of its role.
const (
	KeyID     = "AKIAMANAGER"
	KeySecret = "stand-in"
	roleKeyID = "ASIAINSTANCE"
)

// Server is one account, with a default VPC in each of two regions.
type Server struct {
	// Engine may be set up before the first machine is launched.
	Engine  host.Engine
	t       testing.TB
	url     string
	motoURL string
	// root is the repository's folder.
	root string
	dir  string
	// allowed has the actions of each key's policy.
	allowed map[string][]string
	// images has the AMI of each region.
	images map[string]string

	mu       sync.Mutex
	settings Settings
	// calls is keyed by the key id followed by the action, such as ec2:RunInstances.
	calls map[string]int
	// faults is keyed by the key id followed by the action, such as RunInstances.
	faults map[string][]Fault
	// buckets is keyed by the region followed by the first action of a limit.
	buckets   map[string]*rate.Limiter
	throttled int
	machines  []*Machine
	volumes   []*Volume
	hasBucket bool
	// stopping counts the machines whose container may still run.
	stopping sync.WaitGroup
}

// Settings is what a test can change at any time.
type Settings struct {
	// SoldOut lists the zones that have no capacity, each by its name or a prefix of that.
	SoldOut []string
	// NotOffered lists the zones that sell no instance type at all.
	NotOffered []string
	// Denied lists the actions that the account's policies lack, such as ec2:CreateVolume.
	Denied []string
	// ZeroQuotas lists the vCPU quotas that are 0, each as "region family market", such as "us-east-1 G Spot".
	ZeroQuotas []string
	// Down is a region that answers nothing but 503.
	Down string
	// Pending keeps new machines from starting.
	Pending bool
	// Lagging keeps every machine out of DescribeInstances.
	Lagging bool
	// LaggingVolumes keeps every data volume out of DescribeVolumes.
	LaggingVolumes bool
	// SlowVolumes keeps each volume in creating, attaching or deleting, if it gets there, for as long as it is set.
	SlowVolumes bool
	// Forgetful keeps the machines that have ended out of DescribeInstances.
	Forgetful bool
	// Inert machines do not run their user data.
	Inert bool
	// SlowPull holds every machine in docker pull for as long as it is set.
	SlowPull bool
	// PullError makes every docker pull fail with this text.
	PullError string
	// SlowStart holds every machine in docker start, before its command runs, for as long as it is set.
	SlowStart bool
	// SlowShutdown keeps the machines that are terminated from outside in shutting-down, where their user data goes on.
	SlowShutdown bool
	// SkipPauses makes each sleep of the user data return at once. The machine's file "pauses" has them all.
	SkipPauses bool
	// ClusterInVPC lets the cluster reach private addresses.
	ClusterInVPC bool
	// NoPublicIP gives new machines only a private address.
	NoPublicIP bool
	// PageSize is the most that one page of DescribeInstances or DescribeVolumes has, if it is above 0.
	PageSize int
	// OnDemand has prices by "type region".
	OnDemand map[string]string
	// Spot has prices by "type zone".
	Spot map[string]string
	// ActiveTags are the keys that the bill shows.
	ActiveTags []string
}

// Fault replaces the answer to one call. With no Code, the connection is dropped.
type Fault struct {
	Status int
	Code   string
	// Message is the error's text, if that matters.
	Message string
	// After lets the call take effect first.
	After bool
}

// Regions returns the account's regions.
func Regions() []string { return []string{"us-east-1", "eu-west-1"} }

// Start serves until the test ends, and then kills what still runs.
func Start(t testing.TB) *Server {
	s := &Server{
		t:       t,
		root:    projectRoot(t),
		dir:     t.TempDir(),
		calls:   map[string]int{},
		faults:  map[string][]Fault{},
		images:  map[string]string{},
		buckets: map[string]*rate.Limiter{},
	}
	s.allowed = map[string][]string{
		KeyID: slices.Concat(s.policy("manager"), s.policy("bill"), []string{"sts:GetCallerIdentity"}),
		// The manual offers AWS's own policy for ECR as an option.
		roleKeyID: append(s.policy("instance"), "ecr:GetAuthorizationToken"),
	}
	s.installPrograms()
	s.startMoto()
	s.prepareAccount()

	routes := http.NewServeMux()
	routes.Handle("/", s)
	s.machineRoutes(routes)
	server := httptest.NewServer(routes)
	s.url = server.URL
	t.Cleanup(func() {
		s.Set(func(settings *Settings) { settings.SlowShutdown = false })
		for _, m := range s.Machines() {
			s.End(m.ID, userShutdown)
		}
		s.stopping.Wait()
		server.Close()
	})
	return s
}

// policy returns the actions that one of the manual's IAM policies allows.
func (s *Server) policy(name string) []string {
	text, err := os.ReadFile(filepath.Join(s.root, "docs/aws", name+"-policy.json"))
	s.must(err)
	var policy struct{ Statement []struct{ Action []string } }
	s.must(json.Unmarshal(text, &policy))

	var actions []string
	for _, statement := range policy.Statement {
		actions = append(actions, statement.Action...)
	}
	return actions
}

// Unused returns the actions that the manual's policies allow, and nothing has called.
func (s *Server) Unused() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var unused []string
	for key, allowed := range s.allowed {
		for _, action := range allowed {
			if s.calls[key+action] == 0 {
				unused = append(unused, action)
			}
		}
	}
	slices.Sort(unused)
	return unused
}

// Env returns the variables that point the SDK at the stand-in, and away from any real account
// and the metadata service. They hold no key.
func (s *Server) Env() map[string]string {
	env := map[string]string{
		"AWS_ENDPOINT_URL":            s.url,
		"AWS_EC2_METADATA_DISABLED":   "true",
		"NEBULA_AGENT_URL":            "",
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if env[name] == "" && strings.Contains(name, "AWS_") {
			env[name] = ""
		}
	}
	return env
}

// Set changes the settings, and starts the pending machines if they now may.
func (s *Server) Set(change func(*Settings)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.settings)
	s.writeControls()
	s.finishShutdowns()
	s.settleVolumes()
	s.bootPending(time.Now())
}

// Fail adds faults for the manager's next calls of an action, such as RunInstances.
func (s *Server) Fail(action string, faults ...Fault) { s.addFaults(KeyID+action, faults) }

// FailMachines adds faults for the next calls of an action by any machine, such as PutParameter.
func (s *Server) FailMachines(action string, faults ...Fault) { s.addFaults(roleKeyID+action, faults) }

func (s *Server) addFaults(key string, faults []Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[key] = append(s.faults[key], faults...)
}

// ClearFaults drops the faults that no call has met yet.
func (s *Server) ClearFaults() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.faults)
}

// Calls counts the manager's calls of an action, such as ec2:RunInstances.
func (s *Server) Calls(action string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[KeyID+action]
}

// MachineCalls counts all machines' calls of an action, such as ssm:PutParameter.
func (s *Server) MachineCalls(action string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[roleKeyID+action]
}

func (s *Server) must(err error) {
	if err != nil {
		s.t.Fatal(err)
	}
}
