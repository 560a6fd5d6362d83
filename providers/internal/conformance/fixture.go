package conformance

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nebula-gitops/nebula/providers"
)

// Fixture has the helpers that the adapters' own tests share. Its methods end the test on an error.
type Fixture struct {
	*testing.T
	providers.Provider
}

// NewRef returns the ref of a new claim in the install "ours".
func NewRef() providers.Ref {
	return providers.Ref{Install: "ours", Claim: uuid.NewUUID(), Pod: uuid.NewUUID()}
}

// OK ends the test if there is an error.
func (f *Fixture) OK(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// Start launches a workload for a new claim.
func (f *Fixture) Start(workload providers.Workload) providers.Ref {
	f.Helper()
	instance, err := f.Launch(f.Context(), NewRef(), workload)
	f.OK(err)
	return instance.Ref
}

// Record returns the provider's record of an instance.
func (f *Fixture) Record(ref providers.Ref) providers.Instance {
	f.Helper()
	instance, err := f.Get(f.Context(), ref)
	f.OK(err)
	return instance
}

// Await returns an instance's record once it is in the given state. Running includes its container.
func (f *Fixture) Await(ref providers.Ref, state providers.State) providers.Instance {
	f.Helper()
	var instance providers.Instance
	f.Until(func() bool {
		instance = f.Record(ref)
		pulling := instance.State == providers.Running && instance.Starting
		return instance.State == state && !pulling
	})
	return instance
}

// AwaitRecord returns an instance's record once it meets a condition.
func (f *Fixture) AwaitRecord(ref providers.Ref, done func(providers.Instance) bool) providers.Instance {
	f.Helper()
	var instance providers.Instance
	f.Until(func() bool {
		instance = f.Record(ref)
		return done(instance)
	})
	return instance
}

// StartAgent launches a workload under the agent, and returns its record once that has the boot and the address.
func (f *Fixture) StartAgent(workload providers.Workload) (providers.Instance, AgentKey) {
	f.Helper()
	key, workload := WithAgent(workload)
	return f.AwaitRecord(f.Start(workload), Dialable), key
}

// Output returns all of an instance's log so far.
func (f *Fixture) Output(ref providers.Ref) string {
	f.Helper()
	stream, err := f.Provider.(providers.Logger).Logs(f.Context(), ref, providers.LogOptions{})
	f.OK(err)
	defer stream.Close()
	text, err := io.ReadAll(stream)
	f.OK(err)
	return string(text)
}

// Refused checks that an error is a refusal of the given kind, with the text in its message.
func (f *Fixture) Refused(err error, kind providers.RefusalKind, text string) {
	f.Helper()
	refusal, ok := errors.AsType[*providers.Refusal](err)
	if !ok || refusal.Kind != kind || !strings.Contains(refusal.Message, text) {
		f.Errorf("got %v, want %s with %q", err, kind, text)
	}
}

// Unknown checks that there is an error, and that it leaves the call's outcome unknown.
func (f *Fixture) Unknown(err error) {
	f.Helper()
	_, refused := errors.AsType[*providers.Refusal](err)
	if refused || err == nil || errors.Is(err, providers.ErrNotFound) {
		f.Errorf("got %v, want an unknown outcome", err)
	}
}

// Until waits for a condition.
func (f *Fixture) Until(done func() bool) {
	f.Helper()
	err := wait.PollUntilContextTimeout(f.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return done(), nil
	})
	f.OK(err)
}
