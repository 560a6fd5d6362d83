//go:build integration

package aws_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/aws"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	standin "github.com/nebula-gitops/nebula/test/standin/ec2"
)

type fixture struct {
	conformance.Fixture
	cloud   *standin.Server
	secret  map[string][]byte
	program providers.AgentProgram
}

type motoCase struct {
	name string
	test func(*fixture)
}

// The cases share one moto, which takes seconds to start. Each must leave nothing in it.
func TestOnMoto(t *testing.T) {
	cloud := standin.Start(t)
	for name, value := range cloud.Env() {
		t.Setenv(name, value)
	}
	// Between them, these cases make each of the boot script's calls, and meet each of its errors.
	onRealCLI := []motoCase{
		// The bill has every machine so far, so these two come first.
		{"the bill", (*fixture).bill},
		{"the billed times", (*fixture).billedTimes},
		{"the boot script", (*fixture).bootScript},
		{"a slow start", (*fixture).slowStart},
		{"a forgotten machine", (*fixture).forgottenMachine},
		{"ends before the start", (*fixture).endsBeforeTheStart},
		{"machines of the last release", (*fixture).oldMachines},
		{"a throttled machine", (*fixture).throttledMachine},
		{"a dead agent", (*fixture).deadAgent},
	}
	cases := slices.Concat(onRealCLI, []motoCase{
		{"conformance", (*fixture).conformance},
		{"the request", (*fixture).request},
		{"settings", (*fixture).settings},
		{"zones", (*fixture).zones},
		{"refusals", (*fixture).refusals},
		{"lost replies", (*fixture).lostReplies},
		{"lists", (*fixture).lists},
		{"ends that are no exit", (*fixture).ends},
		{"prices", (*fixture).prices},
		{"a failed pull", (*fixture).failedPull},
		{"a burst", (*fixture).burst},
		{"a resumed launch", (*fixture).resumedLaunch},
		{"quotas", (*fixture).quotas},
		{"cut output", (*fixture).cutOutput},
		{"disks and addresses", (*fixture).extras},
		{"a price that is not approved", (*fixture).approval},
		{"the agent's port", (*fixture).agentPort},
		{"an agent that cannot be fetched", (*fixture).unfetchedAgent},
		{"a Spot notice", (*fixture).spotNotice},
		{"a Pod's own disk", (*fixture).ownDisk},
		{"a Spot notice during the pull", (*fixture).noticeDuringThePull},
		{"a volume's zone", (*fixture).volumeZones},
		{"a volume's lost create", (*fixture).lostCreates},
		{"lists of volumes", (*fixture).volumeLists},
		{"a volume's deletion", (*fixture).volumeDeletes},
		{"launches with volumes", (*fixture).launchesWithVolumes},
		{"a volume's attachment", (*fixture).attachments},
		{"a policy without volumes", (*fixture).oldPolicy},
		{"a volume's mounts", (*fixture).mounts},
		{"volumes that cannot be mounted", (*fixture).unmountableVolumes},
		{"links in a volume", (*fixture).linksInSubPaths},
		{"a checkpoint on a volume", (*fixture).checkpoint},
		{"unusual imports", (*fixture).unusualImports},
	})
	ran := 0
	for i, tc := range cases {
		if i == len(onRealCLI) {
			cloud.UseQuickCLI()
		}
		t.Run(tc.name, func(t *testing.T) {
			f := &fixture{Fixture: conformance.Fixture{T: t}, cloud: cloud}
			f.secret = map[string][]byte{"AWS_ACCESS_KEY_ID": []byte(standin.KeyID), "AWS_SECRET_ACCESS_KEY": []byte(standin.KeySecret)}
			f.Provider = f.open(clock.RealClock{})
			defer f.clear()
			tc.test(f)
			ran++
		})
	}
	// No call is named for the other two: EC2 checks them within RunInstances.
	if unused := cloud.Unused(); ran == len(cases) && !slices.Equal(unused, []string{"ec2:CreateTags", "iam:PassRole"}) {
		t.Error("the manual's policies allow more than is used:", unused)
	}
}

func (f *fixture) open(clock clock.Clock) providers.Provider {
	return aws.New(func(context.Context) (map[string][]byte, error) { return f.secret, nil }, f.program, clock)
}

// shiftedClock runs, as the adapter waits on it to pace its calls, but is ahead of the real one.
type shiftedClock struct {
	clock.RealClock
	ahead time.Duration
}

func later(ahead time.Duration) clock.Clock { return shiftedClock{ahead: ahead} }

func (c shiftedClock) Now() time.Time { return time.Now().Add(c.ahead) }

func (c shiftedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// clear ends and forgets every instance, as the sweep would, and checks that nothing remains.
func (f *fixture) clear() {
	f.cloud.Set(func(s *standin.Settings) { *s = standin.Settings{} })
	f.cloud.ClearFaults()
	keeper := f.Provider.(providers.Keeper)
	running, listErr := f.List(f.Context(), "ours")
	for _, instance := range running {
		f.OK(f.Terminate(f.Context(), instance.Ref, 0))
	}
	kept, err := keeper.Kept(f.Context(), "ours")
	f.OK(errors.Join(listErr, err))
	for _, ref := range kept {
		f.OK(keeper.Forget(f.Context(), ref))
	}
	if remains := f.cloud.Remains(); len(remains) > 0 {
		f.Error("it left", remains)
	}
	f.removeVolumes()
}

func (f *fixture) last() standin.Machine { return f.cloud.Machines()[len(f.cloud.Machines())-1] }

func (f *fixture) inert() { f.cloud.Set(func(s *standin.Settings) { s.Inert = true }) }

func (f *fixture) try(w providers.Workload) error {
	_, err := f.Launch(f.Context(), conformance.NewRef(), w)
	return err
}

func script(text string) providers.Workload {
	return providers.Workload{
		Image: "busybox", Command: []string{"sh", "-c", text}, Region: "us-east-1", CapacityType: v1alpha1.OnDemand,
		AcceleratorID: "g6.12xlarge", Shape: catalog.Shape{Accelerator: catalog.Accelerator{Type: "L4", Count: 2}},
	}
}

const idle = "exec sleep 600"

// The live suite is the conformance suite under a spending cap.
func (f *fixture) conformance() {
	f.withAgent()
	conformance.Capped(f.T, "", conformance.Subject{Reopen: func() providers.Provider { return f.open(clock.RealClock{}) }, Agent: true, DropsTags: true})
}

func (f *fixture) request() {
	f.inert()
	ingress := func() []string {
		return f.cloud.Ask("us-east-1", url.Values{"Action": {"DescribeSecurityGroups"}, "GroupId.1": {f.last().Request.Get("SecurityGroupId.1")}}, "toPort")
	}
	w := script("echo hunter2")
	w.Env = []providers.EnvVar{{Name: "TOKEN", Value: "hunter2"}}
	w.Registry = &providers.RegistryLogin{Username: "hunter2", Password: "hunter2"}
	ref := f.Start(w)
	m := f.last()
	for key, want := range map[string]string{
		"InstanceType": "g6.12xlarge", "MetadataOptions.HttpTokens": "required", "MetadataOptions.HttpPutResponseHopLimit": "1",
		"BlockDeviceMapping.1.Ebs.DeleteOnTermination": "true", "BlockDeviceMapping.1.Ebs.Encrypted": "true", "BlockDeviceMapping.1.Ebs.VolumeSize": "200",
		"InstanceMarketOptions.MarketType": "", "SecurityGroupId.2": "", "KeyName": "",
	} {
		if got := m.Request.Get(key); got != want {
			f.Errorf("%s is %q", key, got)
		}
	}
	if all := m.UserData() + m.Request.Encode(); strings.Contains(all, "hunter2") || len(m.UserData()) > 16<<10 || len(m.Request.Get("ClientToken")) > 64 {
		f.Error("the request is", all)
	}
	if ports, instance := ingress(), f.Record(ref); len(ports) > 0 || instance.Endpoint != "" || instance.Rate.Priced() {
		f.Errorf("the ports %v are open on %+v", ports, instance)
	}

	w.PublicPorts = []int32{80, 8000}
	endpoint := f.Record(f.Start(w)).Endpoint
	if ports := ingress(); !slices.Equal(ports, []string{"80", "8000"}) || !strings.Contains(endpoint, ":80,http://") || !strings.HasSuffix(endpoint, ":8000") {
		f.Errorf("the ports %v are open at %s", ports, endpoint)
	}
}

func (f *fixture) settings() {
	f.inert()
	create := func(name, query string) string {
		form, _ := url.ParseQuery(query)
		return f.cloud.Ask("eu-west-1", form, name)[0]
	}
	vpc := create("vpcId", "Action=CreateVpc&CidrBlock=10.0.0.0/16")
	subnet := create("subnetId", "Action=CreateSubnet&CidrBlock=10.0.1.0/24&VpcId="+vpc)
	group := create("groupId", "Action=CreateSecurityGroup&GroupName=shared&GroupDescription=shared&VpcId="+vpc)
	image := create("imageId", "Action=RegisterImage&Name=own")
	w := script(idle)
	w.Region = "eu"
	with := func(key, value string) error {
		f.secret[key] = []byte(value)
		if _, err := f.List(f.Context(), "ours"); err != nil {
			return err
		}
		return f.try(w)
	}
	f.Refused(with("NEBULA_AWS_REGIONS", "europe"), providers.Unauthorized, `"europe"`)
	f.Refused(with("NEBULA_AWS_REGIONS", "us-east-1"), providers.QuotaExceeded, "NEBULA_AWS_REGIONS")
	delete(f.secret, "NEBULA_AWS_REGIONS")
	f.Refused(with("NEBULA_AWS_SUBNET", subnet), providers.Unauthorized, "has the key NEBULA_AWS_SUBNET,")
	delete(f.secret, "NEBULA_AWS_SUBNET")
	for _, s := range []struct {
		key, bad, good string
		kind           providers.RefusalKind
		cause          string
	}{
		{"AWS_ACCESS_KEY_ID", "AKIAOTHER", standin.KeyID, providers.Unauthorized, "InvalidClientTokenId"},
		{"AWS_SECRET_ACCESS_KEY", "", standin.KeySecret, providers.Unauthorized, "no AWS credentials"},
		{"NEBULA_AWS_SUBNETS", "subnet-0", "subnet-0, " + subnet, providers.QuotaExceeded, "none of NEBULA_AWS_SUBNETS"},
		{"NEBULA_AWS_SECURITY_GROUPS", "sg-0", "sg-0," + group, providers.QuotaExceeded, "none of NEBULA_AWS_SECURITY_GROUPS"},
		{"NEBULA_AWS_AMI", "ami-0", "ami-0 " + image, providers.QuotaExceeded, "no AMI ami-0"},
		{"NEBULA_AWS_INSTANCE_PROFILE", "absent", "nebula-instance", providers.NoCapacity, "instance profile absent"},
		{"NEBULA_AWS_DISK_GIB", "1Ti", "500", providers.Unauthorized, "whole number"},
	} {
		f.Refused(with(s.key, s.bad), s.kind, s.cause)
		f.secret[s.key] = []byte(s.good)
	}
	f.OK(with("AWS_REGION", "eu-west-1"))
	r := f.last().Request
	if got := []string{r.Get("SubnetId"), r.Get("SecurityGroupId.1"), r.Get("ImageId"), r.Get("BlockDeviceMapping.1.Ebs.VolumeSize")}; !slices.Equal(got, []string{subnet, group, image, "500"}) {
		f.Error("the request has", got)
	}
	_, err := f.Get(f.Context(), providers.Ref{Install: "ours", Claim: "x", ID: "i-0", Account: "999999999999"})
	f.Unknown(err)
}

func (f *fixture) zones() {
	f.cloud.Set(func(s *standin.Settings) {
		s.Inert = true
		s.SoldOut = []string{"us-east-1c"}
		s.Spot = map[string]string{"g6.12xlarge us-east-1a": "3.100000", "g6.12xlarge us-east-1b": "2.200000", "g6.12xlarge us-east-1c": "1.300000"}
	})
	w := script(idle)
	before := f.cloud.Calls("ec2:RunInstances")
	w.CapacityType = v1alpha1.Spot
	instance := f.Record(f.Start(w))
	m := f.last()
	got := fmt.Sprintln(m.Zone, instance.Rate, m.Request.Get("InstanceMarketOptions.SpotOptions.SpotInstanceType"), f.cloud.Calls("ec2:RunInstances")-before)
	if got != "us-east-1b 2.2 one-time 2\n" {
		f.Error("got", got)
	}
	f.cloud.Set(func(s *standin.Settings) { s.SoldOut = []string{"us"} })
	f.Refused(f.try(w), providers.NoCapacity, "InsufficientInstanceCapacity")
	w.Region = "eu-west-1"
	f.Start(w)
}

func (f *fixture) refusals() {
	before := len(f.cloud.Machines())
	for code, kind := range map[string]providers.RefusalKind{
		"RequestLimitExceeded": providers.Throttled, "UnauthorizedOperation": providers.Unauthorized,
	} {
		f.cloud.Fail("RunInstances", standin.Fault{Status: http.StatusServiceUnavailable, Code: code})
		f.Refused(f.try(script(idle)), kind, code)
	}
	f.cloud.Fail("CreateSecurityGroup", standin.Fault{Status: http.StatusBadRequest, Code: "Odd"})
	f.Refused(f.try(script(idle)), providers.NoCapacity, "cannot prepare")
	f.Refused(f.try(script("a\x00--privileged")), providers.BadWorkload, "zero byte")
	f.Refused(f.try(script(noise(60_000))), providers.BadWorkload, "larger than 27 KiB")
	if made := f.cloud.Machines()[before:]; len(made) > 0 {
		f.Error("a refusal made", made)
	}

	f.inert()
	ref := conformance.NewRef()
	w := script(idle)
	w.PublicPorts = []int32{80}
	f.cloud.Fail("RunInstances", standin.Fault{Status: http.StatusBadRequest, Code: "InvalidGroup.NotFound"})
	_, err := f.Launch(f.Context(), ref, w)
	f.Refused(err, providers.Throttled, "security group")
	_, err = f.Launch(f.Context(), ref, w)
	f.OK(err)
}

func noise(size int) (text string) {
	for len(text) < size {
		text += rand.Text()
	}
	return text
}

func (f *fixture) lostReplies() {
	f.inert()
	lost := standin.Fault{After: true}
	failed := standin.Fault{Status: http.StatusInternalServerError, Code: "InternalError", After: true}
	soldOut := standin.Fault{Status: http.StatusInternalServerError, Code: "InsufficientInstanceCapacity"}
	for i, faults := range [][]standin.Fault{{lost}, {failed, lost}, {failed, soldOut, soldOut}} {
		before := len(f.cloud.Machines())
		ref := conformance.NewRef()
		f.cloud.Fail("RunInstances", faults...)
		_, err := f.Launch(f.Context(), ref, script(idle))
		if i < 2 {
			f.OK(err)
		} else {
			f.Unknown(err)
		}
		if made := f.cloud.Machines()[before:]; len(made) != 1 || f.Record(ref).ID != made[0].ID {
			f.Errorf("%v made %v", faults, made)
		}
	}
}

func (f *fixture) lists() {
	f.cloud.Set(func(s *standin.Settings) {
		s.Pending = true
		s.Inert = true
		s.PageSize = 2
	})
	w := script(idle)
	queued := f.Start(w)
	f.OK(f.Terminate(f.Context(), f.Await(queued, providers.Queued).Ref, 0))
	if last := f.Record(queued); last.State != providers.Ended || !last.StartedAt.IsZero() || last.Claim != queued.Claim {
		f.Errorf("one that never started is %+v", last)
	}
	refs := []providers.Ref{f.Start(w), f.Start(w), f.Start(w)}
	w.Region = "eu-west-1"
	far := f.Start(w)
	before := f.cloud.Calls("ec2:DescribeInstances") + f.cloud.Calls("ssm:GetParameter")
	list, err := f.List(f.Context(), "ours")
	if calls := f.cloud.Calls("ec2:DescribeInstances") + f.cloud.Calls("ssm:GetParameter") - before; len(list) != 4 || calls != 3 {
		f.Errorf("%d calls gave %v, %v", calls, list, err)
	}

	f.cloud.Set(func(s *standin.Settings) { s.Down = "eu-west-1" })
	list, err = f.List(f.Context(), "ours")
	if gaps, _ := errors.AsType[providers.Gaps](err); len(list) != 3 || len(gaps) != 1 || gaps["eu-west-1"] == nil {
		f.Errorf("with a region down it gave %v, %v", list, err)
	}
	f.Record(refs[0])
	_, err = f.Get(f.Context(), providers.Ref{Install: "ours", Claim: far.Claim})
	f.Unknown(err)

	f.cloud.Set(func(s *standin.Settings) {
		s.Down = ""
		s.Lagging = true
	})
	if _, err := f.Get(f.Context(), far); !errors.Is(err, providers.ErrNotFound) {
		f.Error("a new instance that is not shown yet gave", err)
	}
}

func (f *fixture) bootScript() {
	hostile := "'\"; $(touch pwned) `touch pwned` ${x:-y} \\ * !! %s\n--privileged\n\xff"
	large := noise(12_000)
	w := script(`[ "$1" = "$A" ] && printf '%s' "$1$DOCKER_HOST$LARGE" >"$OUT"; exit 5`)
	w.Args = []string{"--", hostile}
	w.Env = []providers.EnvVar{{Name: "A", Value: hostile}, {Name: "DOCKER_HOST", Value: "x"}, {Name: "a.b", Value: ""}, {Name: "LARGE", Value: large}}
	out := filepath.Join(f.TempDir(), "out")
	w.Env = append(w.Env, providers.EnvVar{Name: "OUT", Value: out})
	w.Image = "registry.invalid/private" + digest
	w.Registry = &providers.RegistryLogin{Username: "ada", Password: "open sesame"}
	w.Limits = catalog.Shape{CPUMillis: 1500, MemoryBytes: 1 << 30}
	w.PublicPorts = []int32{80}
	w.Lifetime = time.Hour
	ref := f.Start(w)
	m := f.last()
	instance := f.Await(ref, providers.Ended)
	got, _ := os.ReadFile(out)
	if _, err := os.Stat(filepath.Join(m.Dir, "pwned")); err == nil || string(got) != hostile+"x"+large || *instance.ExitCode != 5 {
		f.Errorf("it wrote %.100q, and ended as %+v", got, instance)
	}
	if options := strings.ReplaceAll(m.File("create"), "\x00", " "); !strings.Contains(options, " --gpus=2 --cpu-quota=150000 --memory=1073741824 --publish=80:80 --env=A=") {
		f.Errorf("docker create got %.200q", options)
	}
	if m.File("shutdown") != "-P +63\n-P now\n" || m.File("scripts/per-boot/nebula") != "#!/bin/sh\nshutdown -P now\n" {
		f.Errorf("it shut down with %q, and after a reboot with %q", m.File("shutdown"), m.File("scripts/per-boot/nebula"))
	}
	if remains := f.cloud.Remains(); len(remains) != 2 || !strings.HasSuffix(remains[1], "/report") {
		f.Error("beside the group and the report, it left", remains)
	}

	f.cloud.Set(func(s *standin.Settings) { s.Forgetful = true })
	if late := f.Record(ref); late.State != providers.Ended || !late.Ran || *late.ExitCode != 5 || late.FinishedAt.IsZero() {
		f.Errorf("once EC2 has forgotten it, it is %+v", late)
	}
	w = script("")
	w.Command = nil
	w.Args = []string{"-n", "only args"}
	f.cloud.Set(func(s *standin.Settings) { s.Forgetful = false })
	if ref := f.Await(f.Start(w), providers.Ended).Ref; f.Output(ref) != "only args\n" {
		f.Errorf("the image's entrypoint wrote %q", f.Output(ref))
	}
}

func (f *fixture) ends() {
	ends := func(ref providers.Ref, cause providers.Cause, text string) {
		f.Helper()
		if i := f.Await(ref, providers.Ended); i.Cause != cause || !strings.Contains(i.Message+f.Output(ref), text) || i.ExitCode != nil || i.StartedAt.IsZero() || i.Starting {
			f.Errorf("got %+v, want %q with %q", i, cause, text)
		}
	}
	running := func(text string) providers.Ref {
		ref := f.Start(script("echo up; " + text))
		f.Until(func() bool { return f.Output(ref) == "up\n" })
		return ref
	}
	w := script(idle)
	w.Lifetime = time.Second
	ends(f.Start(w), providers.CauseTimeout, "lifetime")
	w.Lifetime = 0
	w.Command = []string{"/no/such/program"}
	ends(f.Start(w), providers.CauseStartError, "no such file")
	ref := running(idle)
	f.cloud.End(ref.ID, "Server.SpotInstanceTermination")
	ends(ref, providers.CausePreempted, "Spot")
	ends(running(`echo stopping >system; exit 0`), "", "no result")

	f.cloud.Set(func(s *standin.Settings) { s.Forgetful = true })
	ref.ID = ""
	if _, err := f.Get(f.Context(), ref); !errors.Is(err, providers.ErrNotFound) {
		f.Error("one that has just started, and is not shown, gave", err)
	}
	f.Provider = f.open(later(time.Hour))
	if late := f.Record(ref); late.State != providers.Ended || !late.Ran {
		f.Errorf("one that started, and that EC2 has forgotten, is %+v", late)
	}
}

func (f *fixture) prices() {
	f.cloud.Set(func(s *standin.Settings) {
		s.OnDemand = map[string]string{"g6.xlarge us-east-1": "0.8048000000", "g6.xlarge eu-west-1": "0.9000000000", "g6.xlarge ap-east-1": "1", "p5.48xlarge us-east-1": "0.0000000000"}
		s.Spot = map[string]string{"g6.xlarge us-east-1a": "0.500000", "g6.xlarge us-east-1b": "0.400000", "g6.xlarge eu-west-1a": "0.600000", "t3.nano us-east-1a": "0.1"}
	})
	read := func() (string, error) {
		quotes, err := f.Provider.(providers.Pricer).Prices(f.Context(), []string{"g6.xlarge", "p5.48xlarge"})
		return fmt.Sprint(quotes), err
	}
	const list = "{g6.xlarge OnDemand eu-west-1 0.9} {g6.xlarge OnDemand us-east-1 0.8048}]"
	if got, err := read(); err != nil || got != "[{g6.xlarge Spot us-east-1 0.4} {g6.xlarge Spot eu-west-1 0.6} "+list {
		f.Error(got, err)
	}
	f.cloud.Set(func(s *standin.Settings) { s.Down = "eu-west-1" })
	if got, err := read(); err == nil || got != "[{g6.xlarge Spot us-east-1 0.4} "+list {
		f.Error("with a region down:", got, err)
	}
}
