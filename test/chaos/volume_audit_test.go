package chaos_test

import (
	"slices"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
)

// The rules for volumes, as a breach begins.
const (
	leaked       = "a leaked volume"
	deletedEarly = "a volume deleted while wanted"
	secondWriter = "a second writer on ReadWriteOnce"
	lostData     = "data lost"
	notRetained  = "a volume not retained"
	reformatted  = "a volume formatted again"
	misbooked    = "a ledger unlike the cloud's volumes"
)

// bookingSlack is how long a booking may go on after its volume's deletion. No cloud
// gives a time for that, so the booking ends when a manager has lived to confirm it. That can take a dozen lives.
const bookingSlack = 5 * time.Minute

// ownerOf returns a line's first word: a group's name, and for an ephemeral volume a slash and the Pod's UID.
func ownerOf(line string) string {
	owner, _, _ := strings.Cut(line, " ")
	return owner
}

// group returns the zero group for a name that the test has not made.
func (d deeds) group(name string) group {
	for _, g := range d.groups {
		if g.name == name {
			return *g
		}
	}
	return group{}
}

func (a *auditor) checkVolumes() {
	prices := catalog.New()
	for _, v := range a.volumes {
		a.checkLeak(v)
		a.checkWanted(v)
		a.checkOneWriter(v)
		a.checkBooking(v, prices)
		a.must(v.formats <= 1, reformatted, "%v, %d times", v, v.formats)
	}
	a.checkData()
	for _, row := range a.bookings {
		isIt := func(v volume) bool { return v.cloud == row.Provider && v.ID == row.InstanceID }
		a.must(slices.ContainsFunc(a.volumes, isIt), misbooked, "no cloud has %+v", row)
	}
}

// checkLeak lets a volume outlast the run only if it is under Retain, and a PersistentVolume still names it.
// One whose PersistentVolume a restore has lost is kept too, as an orphan.
func (a *auditor) checkLeak(v volume) {
	isOrphan := a.kept[v.ID] == "" && a.rewound(v.CreatedAt)
	a.must(!v.exists() || isOrphan || a.group(a.kept[v.ID]).retained, leaked, "%v still exists", v)
}

// checkWanted goes by the lines on a volume for its owner. One that has none may have been dropped in a failover.
func (a *auditor) checkWanted(v volume) {
	if v.exists() {
		return
	}
	for _, use := range v.Uses {
		a.must(!use.To.IsZero() && !use.To.After(v.DeletedAt), deletedEarly, "%v, which the machine %s had", v, use.Machine)
	}
	if len(v.lines) == 0 {
		return
	}

	name, pod, _ := strings.Cut(ownerOf(v.lines[0]), "/")
	g := a.group(name)
	a.must(!g.retained, notRetained, "%v, of %s", v, name)
	releases := []time.Time{g.released, a.cleared}
	if pod != "" {
		releases = append(releases, a.doomed[pod], a.doomed["Job/"+name+"-job-1"])
	}
	byThen := func(t time.Time) bool { return !t.IsZero() && t.Before(v.DeletedAt) }
	a.must(slices.ContainsFunc(releases, byThen), deletedEarly, "%v, of %s", v, name)
}

// checkOneWriter relies on a volume's uses being in the order of their starts.
func (a *auditor) checkOneWriter(v volume) {
	for i, use := range v.Uses {
		for _, earlier := range v.Uses[:i] {
			a.must(!earlier.To.IsZero() && !earlier.To.After(use.From), secondWriter, "%v went to %s at %s, and %s had it until %s",
				v, use.Machine, use.From.UTC().Format(instant), earlier.Machine, earlier.To.UTC().Format(instant))
		}
	}
}

// checkData wants each PVC to have had one volume of its own, with every line that has a receipt.
// To a Pod that gets another volume than the Pod before it, the data is as good as lost.
func (a *auditor) checkData() {
	volumeOf := map[string]volume{}
	var written []string
	for _, v := range a.volumes {
		if len(v.lines) == 0 {
			continue
		}
		owner := ownerOf(v.lines[0])
		other, split := volumeOf[owner]
		// A restore may bring back a PVC as it was before it had the volume that has since been deleted with it.
		wasDeleted := a.rewound(other.DeletedAt) || a.rewound(v.DeletedAt)
		a.must(!split || wasDeleted, lostData, "%s wrote to both %v and %v", owner, other, v)
		volumeOf[owner] = v
		written = append(written, v.lines...)

		isForeign := func(line string) bool { return ownerOf(line) != owner }
		a.must(!slices.ContainsFunc(v.lines, isForeign), secondWriter, "%v has the lines of several PVCs: %q", v, v.lines)
	}
	for _, line := range a.receipts {
		a.must(slices.Contains(written, line), lostData, "%q is not on %v", line, volumeOf[ownerOf(line)])
	}
}

func (a *auditor) checkBooking(v volume, prices *catalog.Catalog) {
	rows := slices.DeleteFunc(slices.Clone(a.bookings), func(row accrual.Run) bool { return row.InstanceID != v.ID })
	if slices.ContainsFunc(a.rewinds, v.livedThrough) {
		rows = joinRows(rows)
	}
	a.must(len(rows) == 1, misbooked, "%v has the rows %+v", v, rows)
	if len(rows) != 1 {
		return
	}

	row := rows[0]
	g, owned := a.groupOf[row.Workload]
	isOwn := owned && row.Pool == volumePool && !row.Orphan
	// One that the sweep has given back to its PVC is its namespace's until a Pod has had it.
	takenBack := row.Pool == "" && row.Volume.PVC != ""
	a.must(isOwn || (row.Orphan || takenBack) && a.rewound(v.CreatedAt), misbooked, "%v has the wrong owner in %+v", v, row)
	if !owned {
		return
	}
	if len(v.lines) > 0 {
		writer, _, _ := strings.Cut(ownerOf(v.lines[0]), "/")
		a.must(writer == g.name, misbooked, "%v of %s is booked to %s", v, writer, row.Workload)
	}

	sizeGB, err := catalog.VolumeGB(v.cloud, volumeBytes)
	rate := prices.VolumePrice(v.cloud, row.Region).Unit * catalog.Rate(sizeGB)
	a.must(err == nil && rate > 0 && row.Rate == rate, misbooked, "%v is booked at %s, and costs %s", v, row.Rate, rate)

	earliest := v.CreatedAt
	if v.cloud == "runpod" {
		// RunPod gives no time of creation, so the booking begins with the reservation.
		earliest = g.created
	}
	rightStart := within(row.Start, earliest, v.CreatedAt)
	rightEnd := row.Outcome != "" && within(row.Through, v.DeletedAt, v.DeletedAt.Add(bookingSlack))
	switch {
	case v.exists():
		rightEnd = row.Outcome == "" && within(row.Through, a.cleared, a.stopped)
	case a.rewound(v.CreatedAt) && a.rewound(v.DeletedAt):
		// The restore may have taken its PersistentVolume before its end was booked. Its row then stays at its last sighting, and is closed ten minutes later.
		rightEnd = within(row.Through, v.CreatedAt, v.DeletedAt.Add(bookingSlack))
	}
	a.must(rightStart && rightEnd, misbooked, "%v is booked from %s to %s, as %q",
		v, row.Start.UTC().Format(instant), row.Through.UTC().Format(instant), row.Outcome)
}

// joinRows makes one row of those that lie end to end, as a volume's do that has lost its PersistentVolume.
func joinRows(rows []accrual.Run) []accrual.Run {
	var joined []accrual.Run
	for _, row := range rows {
		last := len(joined) - 1
		if last < 0 || !joined[last].Through.Equal(row.Start) || joined[last].Rate != row.Rate {
			joined = append(joined, row)
			continue
		}
		joined[last].Through = row.Through
		joined[last].Outcome = row.Outcome
	}
	return joined
}

// lostItsPVC reports whether a machine was ended before its command began, and after its PVC had been deleted.
func (a *auditor) lostItsPVC(m machine) bool {
	g, hasVolume := a.groupOf[a.census[m.pod].workload]
	if !hasVolume || g.released.IsZero() || g.released.After(m.ended) {
		return false
	}
	return !a.startedOn(m)
}
