package main

import (
	"io"
	"testing"

	"github.com/nebula-gitops/nebula/cmd/nebula/internal/doctor"
)

func TestDoctorPrintsAFixForEachFaultAndFailsInEveryFormat(t *testing.T) {
	passed := doctor.Finding{Check: "the cluster", OK: true}
	failed := doctor.Finding{Check: "the manager", Fault: "none is running", Fix: "get pods,events"}
	show := func(format string, findings ...doctor.Finding) outcome {
		return capture(func(stdout, _ io.Writer) error {
			return printFindings(stdout, &outputFormat{name: format}, findings)
		})
	}

	expect(t, show(formatTable, passed), outcome{Stdout: "ok    the cluster\n"})

	const failure = "checks that failed: 1"
	expect(t, show(formatTable, passed, failed), outcome{Err: failure, Stdout: `
ok    the cluster
FAIL  the manager: none is running
      fix: get pods,events
`})
	expect(t, show(formatCSV, passed, failed), outcome{Err: failure, Stdout: `
check,ok,fault,fix
the cluster,true,,
the manager,false,none is running,"get pods,events"
`})
	expect(t, show(formatJSON, passed, failed), outcome{Err: failure, Stdout: `
[
  {
    "check": "the cluster",
    "ok": true
  },
  {
    "check": "the manager",
    "ok": false,
    "fault": "none is running",
    "fix": "get pods,events"
  }
]
`})
}
