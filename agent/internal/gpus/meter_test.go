package gpus

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// printed takes a utilisation for each GPU, or one and the memory in use with a slash between.
func printed(gpus string) string {
	var text strings.Builder
	for index, gpu := range strings.Fields(gpus) {
		utilization, used, _ := strings.Cut(gpu+"/4", "/")
		used, _, _ = strings.Cut(used, "/")
		fmt.Fprintf(&text, "%d, GPU-8c1f6f0e-%d, %s, %s, 81559\n", index, index, utilization, used)
	}
	return text.String()
}

func TestWhatCannotBeReadIsNeverIdle(t *testing.T) {
	const s = 10 * time.Second
	for name, tc := range map[string]struct {
		samples []string
		want    protocol.GPUs
	}{
		"one sample is no length":    {[]string{"0"}, protocol.GPUs{Count: 1, Untouched: 1}},
		"all are idle":               {[]string{"0 0", "0 0", "0 0"}, protocol.GPUs{Count: 2, Idle: 4 * s, IdleFor: 2 * s, Untouched: 2}},
		"one of two works":           {[]string{"97 0", "1 0", "97 0"}, protocol.GPUs{Count: 2, Idle: 2 * s, Busy: 2 * s, Untouched: 1}},
		"a burst counts either side": {[]string{"0", "0", "50", "0", "0"}, protocol.GPUs{Count: 1, Idle: 2 * s, Busy: 2 * s, IdleFor: s}},
		"a model is loaded":          {[]string{"0/40000", "0/40000"}, protocol.GPUs{Count: 1, Idle: s, IdleFor: s}},
		"its memory is unknown":      {[]string{"0/[Unknown]", "0"}, protocol.GPUs{Count: 1, Idle: s, IdleFor: s}},
		"there is no nvidia-smi":     {[]string{"", "", ""}, protocol.GPUs{}},
		"a sample fails":             {[]string{"0", "0", "", "0"}, protocol.GPUs{Count: 1, Idle: s}},
		"the first sample fails":     {[]string{"", "0", "0"}, protocol.GPUs{Count: 1, Idle: s, IdleFor: s}},
		"one has no number":          {[]string{"0 [Unknown]", "0 [Unknown]"}, protocol.GPUs{Count: 2, Idle: s, Untouched: 1}},
		"one leaves the list":        {[]string{"0 0", "0", "0"}, protocol.GPUs{Count: 2, Idle: 2 * s, Untouched: 1}},
		"the numbers are nonsense":   {[]string{"-1 101 0.0", "-1 101 0.0"}, protocol.GPUs{Count: 3}},
	} {
		meter := NewMeter(s)
		var got protocol.GPUs
		for i, sample := range tc.samples {
			got = meter.Add(printed(sample), time.Unix(0, 0).Add(time.Duration(i)*s))
		}
		got.Latest = nil
		tc.want.Samples = int64(len(tc.samples))
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestALongPauseIsUnknown(t *testing.T) {
	meter := NewMeter(10 * time.Second)
	meter.Add(printed("0"), time.Unix(0, 0))
	if got := meter.Add(printed("0"), time.Unix(3600, 0)); got.Idle != 0 || got.IdleFor != 0 || got.Untouched != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyTheLinesOfGPUsAreRead(t *testing.T) {
	const output = "WARNING: infoROM is corrupted at gpu 0000:00:04.0\n" +
		"0, GPU-a, 93, 70112, 81559\r\n" +
		"1, GPU-b, [N/A], [N/A], [N/A]\n" +
		"Unable to determine the device handle for GPU2: 0000:00:06.0: Unknown Error\n"
	got := NewMeter(time.Second).Add(output, time.Unix(0, 0))
	want := protocol.GPUs{Samples: 1, Count: 2, Latest: []protocol.GPUSample{{Index: 0, Utilization: 93}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
