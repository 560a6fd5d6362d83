package chaos_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// deeds are what the test did, and so must not blame on Nebula.
type deeds struct {
	// doomed has when a Pod, by its UID, or a workload was deleted.
	doomed map[string]time.Time
	// preempted and stripped go by the machine's id.
	preempted map[string]bool
	stripped  map[string]bool
	// hidings has each time that the clouds began to leave their instances out of lists.
	hidings []time.Time
	// owed has the branch of each report that is due.
	owed []string
	// groups has all work with volumes, the oldest first. groupOf goes by a workload's kind and name.
	groups  []*group
	groupOf map[string]*group
	// grants are the teams that were given little money, the oldest first.
	grants []*grant
	// rewinds has the time that each restore of etcd took back.
	rewinds []rewind
}

// evidence is all that the audit goes by.
type evidence struct {
	deeds
	volumeEvidence
	billEvidence
	relayEvidence
	// census has every Pod for which a claim was made, by its UID.
	census map[types.UID]podRecord
	// budgets are as they were when all machines had ended.
	budgets  []v1alpha1.Budget
	machines []machine
	journal  []entry
	runs     []accrual.Run
	branches []string
	// pods are as they were at cleared, just before all work was deleted.
	pods    []corev1.Pod
	cleared time.Time
	stuck   []error
}

// entry is a line that a container wrote as its command began or ended.
type entry struct {
	what string
	pod  types.UID
	at   int64
	code int32
}

func readJournal(text string) (entries []entry) {
	for line := range strings.Lines(text) {
		var e entry
		_, _ = fmt.Sscan(line, &e.what, &e.pod, &e.at, &e.code)
		entries = append(entries, e)
	}
	return entries
}

func (e evidence) entries(what string, pod types.UID) []entry {
	return slices.DeleteFunc(slices.Clone(e.journal), func(line entry) bool { return line.what != what || line.pod != pod })
}

func (e evidence) summary() string {
	clouds, outcomes, estimated := map[string]int{}, map[v1alpha1.Reason]int{}, 0
	for _, m := range e.machines {
		clouds[m.cloud]++
		if m.hasAgent {
			clouds[m.cloud+" with the agent"]++
		}
	}
	for _, run := range e.runs {
		if outcomes[run.Outcome]++; !run.Latest.IsZero() {
			estimated++
		}
	}
	return fmt.Sprintf("%d instances %v; %d runs %v, %d with bounds for an end; %d pull requests", len(e.machines), clouds, len(e.runs), outcomes, estimated, len(e.branches))
}

// The rules, as a breach begins.
const (
	noClaim  = "an instance without a claim"
	twice    = "a Never Pod run twice"
	killed   = "a healthy workload killed"
	untrue   = "a Pod with a wrong result"
	exceeded = "a limit exceeded"
	stuck    = "something stuck"
	notOnePR = "not one pull request for a period"
	unequal  = "a ledger unlike the cloud's record"
)

type auditor struct {
	evidence
	// runOf goes by a machine's id.
	runOf    map[string]accrual.Run
	breaches []string
}

func (a *auditor) must(holds bool, rule, format string, args ...any) {
	if !holds {
		a.breaches = append(a.breaches, rule+": "+fmt.Sprintf(format, args...))
	}
}

// audit returns each breach of a rule.
func (e evidence) audit() []string {
	a := &auditor{evidence: e, runOf: map[string]accrual.Run{}}
	for _, run := range e.joinedRuns() {
		_, again := a.runOf[run.InstanceID]
		a.must(!run.Orphan || e.lostItsClaim(run.InstanceID), noClaim, "the sweep found %s", run.InstanceID)
		a.must(!again || run.InstanceID == "", unequal, "%s is booked twice", run.InstanceID)
		// One that may have run unwatched is booked with no length, and bounds.
		a.must(run.CostIn(accrual.AllTime()) == 0 || slices.ContainsFunc(e.machines, func(m machine) bool { return m.id == run.InstanceID }), unequal, "no cloud has %+v", run)
		a.runOf[run.InstanceID] = run
	}
	for _, m := range e.machines {
		run, booked := a.runOf[m.id]
		a.must(!m.ended.IsZero() && !m.lingers, noClaim, "%v still runs", m)
		a.must(e.census[m.pod].name != "", noClaim, "%v is for no Pod that had a claim", m)
		// One that only stood in a queue cost nothing, so the ledger need not have it once its claim is lost.
		a.must(booked || m.started.IsZero() && e.rewound(m.created), noClaim, "%v is in no run", m)
		a.checkRoom(m)
		if booked {
			a.checkOwner(m, run)
			a.checkTimes(m, run)
			a.checkEnd(m, run)
		}
	}
	a.checkOnce()
	a.checkResults()
	a.checkVolumes()
	a.checkBills()
	a.checkRelays()
	a.checkBudgets()
	for _, err := range e.stuck {
		a.must(false, stuck, "%v", err)
	}
	got, want := slices.Sorted(slices.Values(e.branches)), slices.Sorted(slices.Values(e.owed))
	a.must(slices.Equal(got, want), notOnePR, "want %q, got %q", want, got)
	return a.breaches
}

// joinedRuns makes one run of a stripped or a lost claim's and of the orphan's that carries on from it.
func (e evidence) joinedRuns() []accrual.Run {
	var runs []accrual.Run
	for _, run := range e.runs {
		carriesOn := func(own accrual.Run) bool { return own.InstanceID == run.InstanceID && own.Through.Equal(run.Start) }
		at := slices.IndexFunc(runs, carriesOn)
		if at < 0 || !run.Orphan || !e.stripped[run.InstanceID] && !e.lostItsClaim(run.InstanceID) {
			runs = append(runs, run)
			continue
		}
		runs[at].Through = run.Through
		runs[at].Latest = run.Latest
	}
	return runs
}

// within goes by whole seconds, as EC2's are.
func within(t, from, to time.Time) bool { return t.Unix() >= from.Unix()-1 && t.Unix() <= to.Unix()+1 }

// checkOwner allows an orphan to have none, as its claim may have been lost before it was first booked.
func (a *auditor) checkOwner(m machine, run accrual.Run) {
	pod := a.census[m.pod]
	isOwn := run.Pod.UID == m.pod && run.Pool == pod.pool && run.Labels[teamLabel] == pod.team && run.GPUs() == m.gpus
	a.must(isOwn || a.isOwnerless(m), unequal, "%v with %d GPUs is for %+v, and is booked as %+v", m, m.gpus, pod, run)
}

func (a *auditor) isOwnerless(m machine) bool {
	run := a.runOf[m.id]
	return run.Pool == "" && a.rewound(m.created)
}

func (a *auditor) checkTimes(m machine, run accrual.Run) {
	sameStart := within(m.started, run.Start, run.Start)
	var equal bool
	switch {
	case m.started.IsZero() || !run.Started:
		equal = m.started.IsZero() && !run.Started
	case run.Latest.IsZero():
		equal = sameStart && within(m.ended, run.Through, run.Through)
	default:
		// One that was never seen to run has no length, and bounds for its start too.
		equal = (sameStart || run.Through.Equal(run.Start) && within(m.started, run.Start, run.Latest)) && within(m.ended, run.Through, run.Latest)
		// Bounds need a cause: the cloud gave no time, hid the machine, or does not say if it had started.
		hidden := m.cloud != "fake" && slices.ContainsFunc(a.hidings, func(t time.Time) bool { return within(run.Latest, t, t.Add(lag)) })
		equal = equal && (m.untimed || hidden || m.cloud == "aws" && run.Through.Equal(run.Start))
	}
	// The fake cloud keeps no quote.
	priced := run.Rate.Priced() || m.cloud == "fake" && a.isOwnerless(m)
	a.must(equal && run.Outcome != "" && priced && (m.rate == 0 || !run.Started || m.rate == run.Price().Machine), unequal,
		"%v is booked at %s from %s to %s, or at most %s, as %s", m, run.Rate, run.Start.Format(instant), run.Through.Format(instant), run.Latest.Format(instant), run.Outcome)
}

// checkEnd wants a reason for the end of each machine that started.
func (a *auditor) checkEnd(m machine, run accrual.Run) {
	byThen := func(t time.Time) bool { return !t.IsZero() && !t.After(m.ended) }
	finished := slices.ContainsFunc(a.entries("end", m.pod), func(line entry) bool { return line.at >= m.started.UnixMilli() && line.at <= m.ended.UnixMilli() })
	pod := a.census[m.pod]
	deleted := byThen(a.doomed[string(m.pod)]) || byThen(a.doomed[pod.workload]) || byThen(a.cleared) || a.lostItsPVC(m)
	// It left the queue after it had been given up.
	// While the cloud hides a machine, the timeout counts from the launch. Such a one must have been ended at once, and unused.
	endedUnused := m.ended.Sub(m.started) <= callTimeout && !a.startedOn(m)
	late := run.Outcome == v1alpha1.ReasonLaunchTimeout && (m.started.Sub(m.created) >= launchTimeout || endedUnused)
	failedPull := m.neverRan && (m.gaveUpPull || run.Outcome == v1alpha1.ReasonBadWorkload || run.Outcome == v1alpha1.ReasonStartError)
	// An agent that a restore has cut off from its claim is ended, if it has not been given its Pod.
	unused := m.hasAgent && a.rewound(m.created) && !a.startedOn(m)
	hadReason := unused || finished || deleted || late || failedPull || a.preempted[m.id] || a.ranOutOfMoney(m)
	a.must(m.started.IsZero() || m.ended.IsZero() || hadReason, killed, "%v, of Pod %s, as %s", m, pod.name, run.Outcome)
}

// startedOn reports whether the command of a machine's Pod began while the machine ran.
func (a *auditor) startedOn(m machine) bool {
	return slices.ContainsFunc(a.journal, func(line entry) bool { return line.pod == m.pod && m.existsAt(time.UnixMilli(line.at)) })
}

// checkRoom counts the GPUs of the machine's pool and of its team, as the machine was made.
func (a *auditor) checkRoom(m machine) {
	pod := a.census[m.pod]
	inPool := a.gpusAt(m.created, func(other podRecord) bool { return other.pool == pod.pool })
	a.must(inPool <= limit, exceeded, "the pool %s had %d GPUs with %v", pod.pool, inPool, m)
	if pod.team == limitedTeam {
		inTeam := a.gpusAt(m.created, func(other podRecord) bool { return other.team == limitedTeam })
		a.must(inTeam <= teamLimit, exceeded, "the team %s had %d GPUs with %v", pod.team, inTeam, m)
	}
}

func (a *auditor) gpusAt(moment time.Time, counts func(podRecord) bool) int {
	gpus := 0
	for _, m := range a.machines {
		if m.existsAt(moment) && counts(a.census[m.pod]) && !a.isOwnerless(m) {
			gpus += m.gpus
		}
	}
	return gpus
}

func (a *auditor) checkOnce() {
	starts := map[types.UID]int{}
	for _, line := range a.journal {
		if line.what == "start-"+string(corev1.RestartPolicyNever) {
			starts[line.pod]++
			a.must(starts[line.pod] == 1, twice, "%s", line.pod)
		}
	}
}

// checkResults wants each Job's Pod that was left alone to have its command's exit code.
func (a *auditor) checkResults() {
	for _, pod := range a.pods {
		disturbed := slices.ContainsFunc(a.runs, func(run accrual.Run) bool {
			return run.Pod.UID == pod.UID && (a.preempted[run.InstanceID] || run.Started && (run.Outcome == v1alpha1.ReasonLaunchTimeout || run.InstanceID == ""))
		})
		gaveUp := pod.Status.Reason == string(v1alpha1.ReasonStartError) && a.failedStarts(pod.UID) >= 3
		wasHeld := a.grantOf(pod.Labels[teamLabel]) != nil && !a.doomed["Job/"+pod.Labels["app"]].IsZero()
		deleted := !a.doomed[string(pod.UID)].IsZero() || wasHeld || a.group(pod.Labels[groupLabel]).removed
		cutOff := pod.Status.Reason == string(v1alpha1.ReasonBudgetExhausted) && a.grantOf(pod.Labels[teamLabel]) != nil
		if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways || disturbed || gaveUp || deleted || cutOff {
			continue
		}
		ends, containers := a.entries("end", pod.UID), pod.Status.ContainerStatuses
		same := len(ends) == 1 && len(containers) == 1 && containers[0].State.Terminated != nil && containers[0].State.Terminated.ExitCode == ends[0].code
		a.must(same && (pod.Status.Phase == corev1.PodSucceeded) == (ends[0].code == 0), untrue, "%s wrote %v, and has %s", pod.Name, ends, &pod.Status)
	}
}

func (a *auditor) failedStarts(pod types.UID) int {
	count := 0
	for _, m := range a.machines {
		if m.neverRan && m.pod == pod {
			count++
		}
	}
	return count
}
