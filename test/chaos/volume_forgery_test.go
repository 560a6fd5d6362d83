package chaos_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

// forged is a copy of a clean run's evidence, with one volume that has a line with a receipt.
type forged struct {
	evidence
	volume *volume
	owner  *group
	row    *accrual.Run
}

func newForged(clean evidence) *forged {
	f := &forged{evidence: clean}
	f.volumes = slices.Clone(clean.volumes)
	f.bookings = slices.Clone(clean.bookings)
	f.groups = slices.Clone(clean.groups)

	f.volume = &f.volumes[slices.IndexFunc(f.volumes, func(v volume) bool {
		// A restore would excuse some of what is forged.
		return len(v.lines) > 0 && slices.Contains(f.receipts, v.lines[0]) && !f.rewound(v.CreatedAt) && !f.rewound(v.DeletedAt)
	})]
	f.row = &f.bookings[slices.IndexFunc(f.bookings, func(row accrual.Run) bool { return row.InstanceID == f.volume.ID })]
	at := slices.Index(f.groups, f.groupOf[f.row.Workload])
	f.owner = new(*f.groups[at])
	f.groups[at] = f.owner
	return f
}

// forgeVolumes changes one fact about a volume at a time, and wants the audit to see it.
func forgeVolumes(t *testing.T, clean evidence) {
	forgeries := []struct {
		name   string
		rule   string
		change func(*forged)
	}{
		{"it outlasts its PVC", leaked, func(f *forged) {
			f.owner.retained = false
			f.volume.DeletedAt = time.Time{}
		}},
		{"it is retained with no PersistentVolume", leaked, func(f *forged) {
			f.owner.retained = true
			f.volume.DeletedAt = time.Time{}
			f.kept = nil
		}},
		{"it goes before its PVC", deletedEarly, func(f *forged) {
			f.volume.Uses = nil
			f.volume.DeletedAt = f.volume.CreatedAt
		}},
		{"it goes before its machine", deletedEarly, func(f *forged) {
			f.volume.DeletedAt = f.stopped
			f.volume.Uses = []host.VolumeUse{{From: f.volume.CreatedAt, To: f.stopped.Add(time.Millisecond)}}
		}},
		{"it goes under Retain", notRetained, func(f *forged) {
			f.owner.retained = true
			f.volume.DeletedAt = f.stopped
		}},
		{"two machines have it at once", secondWriter, func(f *forged) {
			first := f.volume.Uses[0]
			f.volume.Uses = []host.VolumeUse{first, {From: first.To.Add(-time.Millisecond), To: first.To}}
		}},
		{"another PVC gets it", secondWriter, func(f *forged) { f.volume.lines = append(slices.Clone(f.volume.lines), "another pod 1") }},
		{"it lacks a line", lostData, func(f *forged) {
			f.volume.lines = f.volume.lines[1:]
		}},
		{"its PVC has a second volume", lostData, func(f *forged) { f.volumes = append(f.volumes, *f.volume) }},
		{"it is formatted twice", reformatted, func(f *forged) { f.volume.formats = 2 }},
		{"it is not booked", misbooked, func(f *forged) { f.bookings = nil }},
		{"it is booked twice", misbooked, func(f *forged) { f.bookings = append(f.bookings, *f.row) }},
		{"one that never was is booked", misbooked, func(f *forged) { f.bookings = append(f.bookings, accrual.Run{InstanceID: "another"}) }},
		{"it is booked to nobody", misbooked, func(f *forged) { f.row.Workload = "" }},
		{"it is booked at another price", misbooked, func(f *forged) { f.row.Rate++ }},
		{"its booking begins early", misbooked, func(f *forged) { f.row.Start = f.owner.created.Add(-3 * time.Second) }},
		{"its booking begins late", misbooked, func(f *forged) { f.row.Start = f.volume.CreatedAt.Add(3 * time.Second) }},
		{"its booking ends early", misbooked, func(f *forged) { f.row.Through = f.volume.CreatedAt.Add(-3 * time.Second) }},
		{"its booking ends late", misbooked, func(f *forged) { f.row.Through = f.row.Through.Add(2 * bookingSlack) }},
	}
	for _, forgery := range forgeries {
		f := newForged(clean)
		forgery.change(f)
		breaches := f.audit()
		if !slices.ContainsFunc(breaches, func(breach string) bool { return strings.HasPrefix(breach, forgery.rule) }) {
			t.Errorf("%s went unseen when %s: %q", forgery.rule, forgery.name, breaches)
		}
	}
}
