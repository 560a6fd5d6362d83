//go:build integration

package aws_test

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/conformance"
	standin "github.com/nebula-gitops/nebula/test/standin/ec2"
)

const digest = "@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

var throttled = standin.Fault{Status: http.StatusBadRequest, Code: "ThrottlingException"}

func (f *fixture) listed(ref providers.Ref) providers.Instance {
	f.Helper()
	list, err := f.List(f.Context(), "ours")
	f.OK(err)
	i := slices.IndexFunc(list, func(instance providers.Instance) bool { return instance.Claim == ref.Claim })
	if i < 0 {
		f.Fatal("it is not among", list)
	}
	return list[i]
}

// setReport writes a claim's report as the account's owner, or deletes it if the text is empty.
func (f *fixture) setReport(ref providers.Ref, text string) {
	f.cloud.SetParameter("us-east-1", "/nebula/ours/"+string(ref.Claim)+"/report", text)
}

// pulling returns a machine that stays in its pull until the test clears SlowPull.
func (f *fixture) pulling(w providers.Workload) providers.Ref {
	f.cloud.Set(func(s *standin.Settings) { s.SlowPull = true })
	ref := f.Start(w)
	f.Until(f.last().Pulling)
	return ref
}

func (f *fixture) wantStarting(when string, ref providers.Ref) {
	f.Helper()
	for _, i := range []providers.Instance{f.Record(ref), f.listed(ref)} {
		if i.State != providers.Running || !i.Starting || i.StartedAt.IsZero() || !i.ContainerStartedAt.IsZero() {
			f.Errorf("%s it is %+v", when, i)
		}
	}
}

// wantEnded checks that a machine has ended and is booked, and whether its Pod may be launched again.
func (f *fixture) wantEnded(ref providers.Ref, starting bool, cause providers.Cause) providers.Instance {
	f.Helper()
	i := f.Await(ref, providers.Ended)
	if i.Starting != starting || i.Cause != cause || i.StartedAt.IsZero() || i.Unsure {
		f.Errorf("got %+v, want Starting %t and the cause %q", i, starting, cause)
	}
	return i
}

func (f *fixture) slowStart() {
	w := script(idle)
	w.Image = "123456789012.dkr.ecr.us-east-1.amazonaws.com/team/train" + digest
	ref := f.pulling(w)
	f.wantStarting("during the pull", ref)

	f.cloud.Set(func(s *standin.Settings) { *s = standin.Settings{SlowStart: true} })
	f.Until(func() bool { return slices.ContainsFunc(f.cloud.Remains(), isReport) })
	f.wantStarting("during docker start", ref)

	released := time.Now().Truncate(time.Second)
	f.cloud.Set(func(s *standin.Settings) { s.SlowStart = false })
	f.Until(func() bool { return !f.listed(ref).Starting })
	before := f.cloud.Calls("ssm:GetParameter")
	running := f.listed(ref)
	if reads := f.cloud.Calls("ssm:GetParameter") - before; reads > 0 || running.ContainerStartedAt.Before(released) {
		f.Errorf("%d reads gave %+v", reads, running)
	}

	f.Log("a report that cannot be read is no sign that the container has not started")
	f.Provider = f.open(later(0))
	denied := standin.Fault{Status: http.StatusBadRequest, Code: "AccessDeniedException"}
	f.cloud.Fail("GetParameter", denied, denied)
	if i := f.listed(ref); !i.Starting || !strings.Contains(i.Message, "AccessDeniedException") {
		f.Errorf("it is listed as %+v", i)
	}
	_, err := f.Get(f.Context(), ref)
	f.Refused(err, providers.Unauthorized, "AccessDeniedException")
	for _, text := range []string{"nonsense", ""} {
		f.setReport(ref, text)
		_, err = f.Get(f.Context(), ref)
		f.Unknown(err)
	}
	f.OK(f.Terminate(f.Context(), ref, 0))
	f.wantEnded(ref, false, providers.CauseTerminated)
}

func isReport(name string) bool { return strings.HasSuffix(name, "/report") }

func (f *fixture) failedPull() {
	cause := `Get "https://blobs.invalid/a?Signature=s3cret": {{ada}} with open sesame is ` + "\x1b[31mdenied " + noise(9000)
	f.cloud.Set(func(s *standin.Settings) { s.PullError = "Pulling\n" + cause })
	w := script(idle)
	w.Registry = &providers.RegistryLogin{Username: "ada", Password: "open sesame"}
	ref := f.Start(w)
	message := f.wantEnded(ref, true, providers.CauseStartError).Message
	const want = `the image could not be pulled: Get "https://blobs.invalid/a": ??[redacted]?? with [redacted] is ?[31mdenied `
	if !strings.HasPrefix(message, want) || len(message) > 600 {
		f.Errorf("the message is %q", message)
	}

	f.cloud.Set(func(s *standin.Settings) { s.Forgetful = true })
	if late := f.Record(ref); !late.Starting || !late.Ran || late.Message != message {
		f.Errorf("once EC2 has forgotten it, it is %+v", late)
	}

	f.cloud.Set(func(s *standin.Settings) { *s = standin.Settings{SlowPull: true} })
	w.Lifetime = time.Second
	if i := f.wantEnded(f.Start(w), true, providers.CauseStartError); !strings.Contains(i.Message, "lifetime") {
		f.Errorf("the message is %q", i.Message)
	}
}

func (f *fixture) endsBeforeTheStart() {
	f.Log("a machine that is shutting down can finish its pull, and must not start the container then")
	ref := f.pulling(script(idle))
	f.cloud.Set(func(s *standin.Settings) { s.SlowShutdown = true })
	f.cloud.End(ref.ID, "Server.SpotInstanceTermination")
	f.wantEnded(ref, true, providers.CausePreempted)
	f.cloud.Set(func(s *standin.Settings) { s.SlowPull = false })
	f.Until(func() bool { return f.last().File("shutdown") != "" || f.last().Ran() })
	if f.last().Ran() {
		f.Error("the container ran")
	}
	f.wantEnded(ref, true, providers.CausePreempted)

	f.cloud.Set(func(s *standin.Settings) { *s = standin.Settings{Inert: true} })
	ref = f.Start(script(idle))
	f.OK(f.Terminate(f.Context(), ref, 0))
	f.wantEnded(ref, true, providers.CauseTerminated)

	ref = f.Start(script(idle))
	f.cloud.End(ref.ID, "Client.InstanceInitiatedShutdown")
	if i := f.wantEnded(ref, true, providers.CauseStartError); !strings.Contains(i.Message, "never reported") {
		f.Errorf("the message is %q", i.Message)
	}

	f.Log("once its parameters are deleted, nothing proves that it did not run")
	f.OK(f.Provider.(providers.Keeper).Forget(f.Context(), ref))
	f.wantEnded(ref, false, "")

	ref = f.Start(script(idle))
	f.cloud.Ask("us-east-1", map[string][]string{"Action": {"StopInstances"}, "InstanceId.1": {ref.ID}}, "instanceId")
	if i := f.listed(ref); i.State != providers.Exited || !i.Starting || i.StartedAt.IsZero() {
		f.Errorf("one that was stopped is %+v", i)
	}

	f.cloud.Set(func(s *standin.Settings) { s.Pending = true })
	ref = f.Start(script(idle))
	f.cloud.End(ref.ID, "Server.InsufficientInstanceCapacity")
	if i := f.Await(ref, providers.Ended); !i.StartedAt.IsZero() || i.Unsure || i.Starting {
		f.Errorf("one that EC2 could not start is %+v", i)
	}
}

// The last release wrote "launched" itself, and its script wrote "booted" before the pull and nothing after "started".
func (f *fixture) oldMachines() {
	f.inert()
	ref := f.Start(script(idle))
	for _, tc := range []struct {
		report   string
		age      time.Duration
		state    providers.State
		starting bool
	}{
		{"launched", 0, providers.Running, true},
		{"launched", time.Hour, providers.Exited, false},
		{"booted", time.Hour, providers.Running, true},
		{"started", 2 * time.Minute, providers.Running, false},
		{"exited 3", 0, providers.Exited, false},
		{"timeout", 0, providers.Exited, false},
		{"unstartable", 0, providers.Exited, false},
		{"unpulled", 0, providers.Exited, true},
	} {
		f.setReport(ref, tc.report)
		f.Provider = f.open(later(tc.age))
		for _, i := range []providers.Instance{f.listed(ref), f.Record(ref)} {
			if i.State != tc.state || i.Starting != tc.starting || i.StartedAt.IsZero() || (i.ExitCode != nil) != (tc.report == "exited 3") {
				f.Errorf("%q after %s is %+v", tc.report, tc.age, i)
			}
		}
	}

	f.Log("the old script can start its container until the machine is off")
	f.setReport(ref, "booted")
	f.cloud.Set(func(s *standin.Settings) { s.SlowShutdown = true })
	f.cloud.End(ref.ID, "Server.SpotInstanceTermination")
	f.wantEnded(ref, false, providers.CausePreempted)
	f.cloud.Set(func(s *standin.Settings) { *s = standin.Settings{} })
	f.wantEnded(ref, true, providers.CausePreempted)

	f.Log("a launch that the last release began is finished by this one")
	ref = conformance.NewRef()
	f.setReport(ref, "launched")
	_, err := f.Launch(f.Context(), ref, script("true"))
	f.OK(err)
	f.wantEnded(ref, false, providers.CauseExit)
}

func (f *fixture) throttledMachine() {
	f.cloud.Set(func(s *standin.Settings) { s.SkipPauses = true })
	lost := standin.Fault{Status: http.StatusInternalServerError, Code: "InternalServerError", After: true}
	f.cloud.FailMachines("PutParameter", append(slices.Repeat([]standin.Fault{throttled}, 7), lost)...)
	f.cloud.FailMachines("DeleteParameters", throttled)
	before := f.cloud.MachineCalls("ssm:PutParameter")
	ref := f.Start(script("true"))
	// Each try starts the AWS CLI twice, so on a busy host one wait is too short for them all.
	for try := range 8 {
		f.Until(func() bool { return f.cloud.MachineCalls("ssm:PutParameter") > before+try })
	}
	i := f.wantEnded(ref, false, providers.CauseExit)
	pauses := strings.Fields(f.last().File("pauses"))
	distinct := slices.Compact(slices.Sorted(slices.Values(pauses)))
	if f.last().File("ran") != "yes\n" || len(distinct) < 6 || i.ContainerStartedAt.Before(i.StartedAt) {
		f.Errorf("after the pauses %v it is %+v", pauses, i)
	}
	if remains := f.cloud.Remains(); len(remains) != 2 {
		f.Error("beside the group and the report, it left", remains)
	}
}

// After a restore of etcd, nothing else may know that the Pod has run.
func (f *fixture) forgottenMachine() {
	ref := f.Start(script("exit 7"))
	f.Until(func() bool { return f.Record(ref).State == providers.Ended })
	f.cloud.Set(func(s *standin.Settings) { s.Forgetful = true })

	recalled, err := f.Provider.(providers.Recaller).Recall(f.Context(), ref.Install)
	f.OK(err)
	if len(recalled) != 1 || recalled[0].Pod != ref.Pod || recalled[0].CreatedAt.IsZero() {
		f.Fatalf("for the Pod %q, it recalls %+v", ref.Pod, recalled)
	}
	if result := f.Record(recalled[0].Ref); result.ExitCode == nil || *result.ExitCode != 7 {
		f.Errorf("its result is %+v", result)
	}

	// The sweep keeps the report for as long as that Pod may ask for it.
	kept, err := f.Provider.(providers.Keeper).Kept(f.Context(), ref.Install)
	if err != nil || len(kept) != 1 || kept[0].Pod != ref.Pod {
		f.Errorf("it keeps %+v, %v", kept, err)
	}
}
