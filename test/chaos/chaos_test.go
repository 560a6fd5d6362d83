// Package chaos_test runs random work under random faults, kills the manager again
// and again, and then holds what Nebula says against the clouds' own records.
package chaos_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	kills = flag.Int("kills", 12, "how often to kill the manager")
	seed  = flag.Uint64("seed", 0, "what the work and the faults are drawn from; 0 is a new one")
)

// longRun is the number of kills from which a run must have had every fault.
const longRun = 100

func TestMain(m *testing.M) {
	hastyManager().Main()
	m.Run()
}

func TestChaos(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64N(1e9) + 1
	}
	t.Logf("to draw the same again: make chaos KILLS=%d SEED=%d", *kills, *seed)
	w := newWorld(t, *seed)
	for w.done["kill"] < *kills || w.snapshot != nil {
		w.live()
	}
	found := w.settle()
	t.Logf("done: %v\nfound: %s\n%s\n%s", w.done, found.summary(), found.volumeSummary(), found.billSummary())
	if breaches := found.audit(); len(breaches) > 0 {
		t.Fatalf("with the seed %d:\n%s", *seed, strings.Join(breaches, "\n"))
	}
	w.checkAllWasHit(found)
	w.checkVolumesWereHit(found.volumeEvidence)
	t.Run("each check can fail", func(t *testing.T) { forge(t, found) })
	t.Run("each check of volumes can fail", func(t *testing.T) { forgeVolumes(t, found) })
	t.Run("each check of bills can fail", func(t *testing.T) { forgeBills(t, found) })
}

// checkAllWasHit fails a run that says nothing of some part. Only a long one is sure to draw each fault on each cloud.
func (w *world) checkAllWasHit(found evidence) {
	if !slices.ContainsFunc(found.machines, found.hasRelay) {
		w.Error("no machine had the agent and a relay")
	}
	faults := []string{"restore of etcd"}
	if *kills >= longRun {
		faults = append(faults, "kill around a handshake", "kill in a bill's read", "restore under a manager", "lost relay", "request with no manager")
		for _, cloud := range volumeClouds {
			faults = append(faults, "reboot on "+cloud, "dead agent on "+cloud)
		}
		w.checkGrantsWereSpent(found)
	}
	for _, fault := range faults {
		if w.done[fault] == 0 {
			w.Errorf("there was no %s", fault)
		}
	}
}

// live is one life of the manager.
func (w *world) live() {
	starting := w.Context()
	acts := 1 + w.dice.IntN(3)
	var calm time.Duration
	switch w.dice.IntN(15) {
	case 0:
		var cancel context.CancelFunc
		starting, cancel = context.WithTimeout(starting, w.upTo(time.Second))
		defer cancel()
	case 1:
		// In a life as long as this, a settle window can end among faults.
		acts = 30
	case 2:
		// Each fault starts the window again. With no calm, launches whose outcome is unknown would fill the pools.
		calm = callTimeout + 2*lag
	}
	readsBills := w.done["kill"]%4 == 3
	w.startManager(starting, readsBills)
	w.pause(calm)
	if w.done["kill"] >= 25*w.done["API server restart"]+5 {
		w.OK(w.RestartAPIServer(w.Context()))
		w.done["API server restart"]++
		acts += 10
	}
	w.snapshotIfDue()
	for ; acts > 0 && starting.Err() == nil; acts-- {
		w.act()
	}
	w.removeRevived()
	w.removeStranded()
	w.approveSweeps()
	if w.restoreIsDue() && w.snapshot.underManager {
		w.restoreEtcd()
		w.pause(w.upTo(10 * time.Second))
	}

	switch {
	case starting.Err() != nil:
	case readsBills:
		w.awaitBillCall()
	default:
		w.draw(&w.aims)
	}
	w.countKill()
	w.kill()
	if readsBills {
		w.billReads = append(w.billReads, w.storedBills().billed)
	}
	w.betweenLives()
}

func (w *world) startManager(ctx context.Context, readsBills bool) {
	var flags []string
	if readsBills {
		w.clouds.ec2.DeliverExport()
		flags = append(flags, "--bills=1s")
	}
	// It may be killed first, or give up on a fault. A kubelet would just start it again.
	_ = w.manager.Restart(ctx, flags...)
}

// act adds some work, and some faults.
func (w *world) act() {
	w.pause(w.upTo(time.Second))
	w.draw(&w.work)
	w.draw(&w.faults)
	if w.dice.IntN(2) == 0 {
		w.draw(&w.volumeFaults)
	}
	w.springAmbush()
}

func (w *world) countKill() {
	if w.manager.Running() {
		w.done["kill"]++
		return
	}
	w.done["exit by itself"]++
	if w.done["exit by itself"] > *kills {
		w.Fatal("the manager does not stay up")
	}
}

// betweenLives is what happens while no manager runs.
func (w *world) betweenLives() {
	w.done["request with no manager"] += w.callRelays()
	if w.restoreIsDue() {
		w.restoreEtcd()
	}
	// A report that a restore then lost would owe only some of its pull requests.
	if w.snapshot == nil && w.done["kill"] > 10*w.done["report"] {
		w.addReport()
	}
	if w.dice.IntN(8) == 0 {
		w.pause(w.upTo(5 * time.Second))
	}
}

// aimCards each wait for the moment of a kill.
func (w *world) aimCards() []card {
	atWrite := card{"aim at a write", w.awaitBadMoment}
	return []card{atWrite, atWrite, {"aim at a handshake", w.awaitHandshake}, {"aim at a volume", w.awaitVolumeStep}}
}

func (w *world) kill() {
	w.manager.Kill()
	// Go exits with 2 on a panic, which a full disk may keep out of the log.
	if code := w.manager.ExitCode(); code == 2 || regexp.MustCompile("panic|fatal error|DATA RACE").MatchString(w.manager.Output()) {
		w.Fatalf("exit code %d after:\n%s", code, w.manager.Output())
	}
}

// awaitHandshake returns at some step of a new agent's handshake or start, or gives up.
func (w *world) awaitHandshake() {
	// A handshake and a start together take about this many pieces.
	const pieces = 16
	steps := 1 + w.dice.IntN(pieces)
	uploads := w.clouds.uploadsToNewAgents()
	w.addJobWith(true)

	deadline := time.Now().Add(8 * time.Second)
	for uploads() < steps && time.Now().Before(deadline) {
		w.pause(time.Millisecond)
	}
	if time.Now().Before(deadline) {
		w.done["kill around a handshake"]++
	}
}

// awaitBadMoment returns just as something has taken effect, which the manager may not have heard yet.
func (w *world) awaitBadMoment() {
	count := []func() int{w.api.writes, w.forge.writes, w.clouds.changes, w.clouds.changes}[w.dice.IntN(4)]
	before, deadline := count(), time.Now().Add(w.upTo(2*time.Second))
	for count() == before && time.Now().Before(deadline) {
		w.pause(time.Millisecond)
	}
}

// awaitBillCall returns just after a cloud has been asked for a part of its bill, or gives up.
func (w *world) awaitBillCall() {
	before := w.clouds.billCalls()
	deadline := time.Now().Add(3 * time.Second)
	for time.Now().Before(deadline) {
		if w.clouds.billCalls() > before {
			w.done["kill in a bill's read"]++
			w.pause(w.upTo(50 * time.Millisecond))
			return
		}
		w.pause(time.Millisecond)
	}
}

// pause spaces the blows. Nothing that is checked depends on it.
func (w *world) pause(length time.Duration) { <-time.After(length) }

func (w *world) upTo(most time.Duration) time.Duration {
	return time.Duration(w.dice.Int64N(int64(most)))
}

// deck deals each of its cards once, in a random order, and then again. So even a short run has every kind.
type deck struct{ cards, left []card }

type card struct {
	name string
	play func()
}

func (w *world) draw(d *deck) {
	if len(d.left) == 0 {
		d.left = append(d.left, d.cards...)
		w.dice.Shuffle(len(d.left), func(i, j int) { d.left[i], d.left[j] = d.left[j], d.left[i] })
	}
	next := d.left[0]
	d.left = d.left[1:]
	w.done[next.name]++
	next.play()
}
