// Package check has the assertions, waits and objects that the tests on a real control plane share.
package check

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// T is a test with a namespace of its own. Its methods end the test when they fail.
type T struct {
	*testing.T
	*stack.Stack
	// Namespace is also the name of the test's pool.
	Namespace string
}

// Main runs a package's tests on one stack, which start sets up, and exits.
func Main(m *testing.M, start func(context.Context, *stack.Stack) error) {
	code, err := runOnStack(m, start)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(code)
}

// runOnStack returns the tests' exit code, or the error of starting or stopping the stack.
func runOnStack(m *testing.M, start func(context.Context, *stack.Stack) error) (int, error) {
	s, err := stack.New()
	if err != nil {
		return 0, err
	}
	if err := start(context.Background(), s); err != nil {
		return 0, errors.Join(err, s.Stop())
	}
	code := m.Run()
	return code, s.Stop()
}

// New creates a namespace for the test on the stack.
func New(t *testing.T, s *stack.Stack) *T {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	if err := s.CreateNamespace(t.Context(), namespace); err != nil {
		t.Fatal(err)
	}
	return &T{T: t, Stack: s, Namespace: namespace.Name}
}

// Ctx returns a context that lasts through the test's cleanup, unlike that of Context.
func (t *T) Ctx() context.Context { return context.WithoutCancel(t.Context()) }

// OK fails the test if there is an error.
func (t *T) OK(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Until waits until check returns nil, and fails the test with its last error if that takes too long.
func (t *T) Until(what string, check func() error) {
	t.Helper()
	t.OK(stack.Until(t.Ctx(), what, func(context.Context) error { return check() }))
}

// Want returns nil if the condition holds, and else an error that shows what was found.
func Want[Found any](holds bool, found Found) error {
	if holds {
		return nil
	}
	return lazyError(func() string { return fmt.Sprintf("found %+v", found) })
}

// lazyError makes its text only if that is read. Of a wait's many errors, at most the last one is.
type lazyError func() string

func (e lazyError) Error() string { return e() }

// Equal fails unless the values are equal.
func Equal[V any](t *T, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// Contains fails unless the text has every part.
func (t *T) Contains(text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// Refused fails unless there is an error, with every part in it.
func (t *T) Refused(err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	t.Contains(err.Error(), parts...)
}
