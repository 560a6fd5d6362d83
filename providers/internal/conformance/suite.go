package conformance

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nebula-gitops/nebula/providers"
)

// suite is one test case's view of the subject. Its helpers end the test on an error.
type suite struct {
	*testing.T
	Subject
}

func newSuite(t *testing.T, subject Subject) *suite {
	if subject.Install == "" {
		subject.Install = string(uuid.NewUUID())
	}
	if subject.Timeout == 0 {
		subject.Timeout = time.Minute
	}
	return &suite{T: t, Subject: subject}
}

// ctx returns a context that is still valid during the test's cleanup.
func (s *suite) ctx() context.Context { return context.WithoutCancel(s.Context()) }

func (s *suite) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) until(what string, done func() bool) {
	s.Helper()
	interval := min(s.Provider.Capabilities().PollInterval, s.Timeout/1000)
	err := wait.PollUntilContextTimeout(s.ctx(), interval, s.Timeout, true, func(context.Context) (bool, error) {
		return done(), nil
	})
	if err != nil {
		s.Fatal("gave up waiting for", what)
	}
}

func (s *suite) newRef() providers.Ref {
	return providers.Ref{Install: s.Install, Claim: uuid.NewUUID(), Pod: uuid.NewUUID()}
}

// script returns a workload that runs a shell script.
func (s *suite) script(script string) providers.Workload {
	workload := s.Base
	workload.Command = []string{"sh", "-c"}
	workload.Args = []string{script}
	return workload
}

// tryLaunch charges the budget and calls Launch, again and again while that is throttled.
func (s *suite) tryLaunch(ref providers.Ref, workload providers.Workload) (providers.Instance, error) {
	s.Helper()
	s.ok(s.budget.spend())

	var instance providers.Instance
	var err error
	s.until("the launch", func() bool {
		instance, err = s.Provider.Launch(s.ctx(), ref, workload)
		return !providers.Refused(err, providers.Throttled)
	})
	return instance, err
}

// launch starts an instance that ends with the test. It returns the ref with no ID, as after a lost reply.
func (s *suite) launch(ref providers.Ref, workload providers.Workload) providers.Ref {
	s.Helper()
	s.Cleanup(func() {
		s.terminate(ref)
		s.forget(ref)
	})

	instance, err := s.tryLaunch(ref, workload)
	s.ok(err)
	if instance.ID == "" || instance.Claim != ref.Claim || instance.Install != ref.Install {
		s.Fatalf("the launch of %+v returned %+v", ref, instance)
	}
	s.checkAccount(instance.Account)
	return ref
}

// checkAccount takes the account of something new. The manager has stored the provider's own word for it before the call.
func (s *suite) checkAccount(made string) {
	s.Helper()
	if announced := providers.AccountOf(s.Provider); made != announced {
		s.Fatalf("it was made in the account %q, and the provider is signed in to %q", made, announced)
	}
}

// launchScript launches a shell script for a new claim.
func (s *suite) launchScript(script string) providers.Ref {
	s.Helper()
	return s.launch(s.newRef(), s.script(script))
}

// await returns an instance's record once it is in one of the states. Running includes its container.
func (s *suite) await(ref providers.Ref, states ...providers.State) providers.Instance {
	s.Helper()
	var instance providers.Instance
	s.until("the state "+string(states[0]), func() bool {
		var err error
		instance, err = s.Provider.Get(s.ctx(), ref)
		pulling := instance.State == providers.Running && instance.Starting
		return err == nil && !pulling && slices.Contains(states, instance.State)
	})
	return instance
}

// awaitFinish returns an instance's record once its container has ended.
func (s *suite) awaitFinish(ref providers.Ref) providers.Instance {
	s.Helper()
	return s.await(ref, providers.Ended, providers.Exited)
}

// terminate calls Terminate until Get confirms the end.
func (s *suite) terminate(ref providers.Ref) {
	s.Helper()
	s.until("the end", func() bool {
		_ = s.Provider.Terminate(s.ctx(), ref, 0)
		instance, err := s.Provider.Get(s.ctx(), ref)
		return instance.State == providers.Ended || errors.Is(err, providers.ErrNotFound)
	})
}

// forget calls Forget, if the provider has it, until that is no longer throttled.
func (s *suite) forget(ref providers.Ref) {
	s.Helper()
	forgetter, ok := s.Provider.(providers.Forgetter)
	if !ok {
		return
	}
	var err error
	s.until("the clean-up", func() bool {
		err = forgetter.Forget(s.ctx(), ref)
		return !providers.Refused(err, providers.Throttled)
	})
	s.ok(err)
}

// countListed counts the instances of a claim that an install's list shows as not ended.
func (s *suite) countListed(install string, ref providers.Ref) int {
	s.Helper()
	list, err := s.Provider.List(s.ctx(), install)
	s.ok(err)

	count := 0
	for _, instance := range list {
		if instance.Claim == ref.Claim && instance.Install == ref.Install && instance.State != providers.Ended {
			count++
		}
	}
	return count
}

func (s *suite) output(ref providers.Ref, options providers.LogOptions) string {
	s.Helper()
	stream, err := s.Provider.(providers.Logger).Logs(s.ctx(), ref, options)
	s.ok(err)
	defer stream.Close()

	text, err := io.ReadAll(stream)
	s.ok(err)
	return string(text)
}
