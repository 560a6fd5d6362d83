package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/google/go-cmp/cmp"
	clocktesting "k8s.io/utils/clock/testing"
)

// outcome is all that a user sees of a command. If Err is set, the program prints it and exits with 1.
type outcome struct {
	Stdout string
	Stderr string
	Err    string
}

// commandCase is a command line, and what it must print.
type commandCase struct {
	name string
	args string
	want outcome
}

// december returns a time in December 2026, in UTC.
func december(day, hour, minute int) time.Time {
	return time.Date(2026, time.December, day, hour, minute, 0, 0, time.UTC)
}

// testNow is the time at which every command in these tests runs.
func testNow() time.Time {
	return december(25, 12, 0)
}

// nebula runs a command line in this process. The arguments are split at spaces.
func nebula(t *testing.T, args string) outcome {
	t.Helper()
	t.Setenv("NEBULA_DATA_DIR", "")
	t.Setenv("KUBECONFIG", os.DevNull)

	return capture(func(stdout, stderr io.Writer) error {
		root := rootCommand(clocktesting.NewFakePassiveClock(testNow()))
		root.SetArgs(strings.Fields(args))
		root.SetOut(stdout)
		root.SetErr(stderr)
		return root.ExecuteContext(t.Context())
	})
}

func capture(run func(stdout, stderr io.Writer) error) outcome {
	var stdout, stderr strings.Builder
	err := run(&stdout, &stderr)

	got := outcome{Stdout: stdout.String(), Stderr: stderr.String()}
	if err != nil {
		got.Err = err.Error()
	}
	return got
}

// expect compares whole outputs. It drops a line break at the start of the wanted text, so that a raw string can line up.
func expect(t *testing.T, got, want outcome) {
	t.Helper()
	want.Stdout = strings.TrimPrefix(want.Stdout, "\n")
	want.Stderr = strings.TrimPrefix(want.Stderr, "\n")
	want.Err = strings.TrimPrefix(want.Err, "\n")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the output differs (-want +got):\n%s", diff)
	}
}

func runCases(t *testing.T, cases []commandCase) {
	t.Helper()
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			expect(t, nebula(t, tc.args), tc.want)
		})
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// enterRepository makes a new Git repository the working directory, so that the commands print short, fixed paths.
func enterRepository(t *testing.T) *git.Repository {
	t.Helper()
	t.Chdir(t.TempDir())
	repository, err := git.PlainInit(".", false)
	ok(t, err)
	return repository
}

// writeFile drops a line break at the start of the content, as expect does.
func writeFile(t *testing.T, path, content string) {
	t.Helper()
	ok(t, os.MkdirAll(filepath.Dir(path), 0o755))
	ok(t, os.WriteFile(path, []byte(strings.TrimPrefix(content, "\n")), 0o644))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	ok(t, err)
	return string(content)
}

// poolYAML returns a NodePool's manifest. Its spec starts on line 6, and has one field a line.
func poolYAML(name string, spec ...string) string {
	header := "---\napiVersion: nebula.inftyai.com/v1alpha1\nkind: NodePool\nmetadata: {name: " + name + "}\nspec:\n"
	return header + "  " + strings.Join(spec, "\n  ") + "\n"
}

func TestBadValuesOfSharedFlagsAreRefused(t *testing.T) {
	runCases(t, []commandCase{
		{
			name: "an unknown log format",
			args: "version --log-format xml",
			want: outcome{Err: `--log-format: "xml" is neither text nor json`},
		},
		{
			name: "another command's output format",
			args: "price -o focus",
			want: outcome{Err: `invalid argument "focus" for "-o, --output" flag: use one of table, json, yaml, csv`},
		},
		{
			name: "no data folder",
			args: "accrue",
			want: outcome{Err: `required flag(s) "data-dir" not set`},
		},
		{
			name: "neither a data folder nor a cluster",
			args: "cost",
			want: outcome{Err: "with no --data-dir, the command runs in the manager's Pod: no cluster is configured: pass --kubeconfig, or set KUBECONFIG"},
		},
	})
}
