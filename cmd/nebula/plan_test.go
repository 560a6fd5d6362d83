package main

import (
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// writeChange writes two fleet folders. The new one removes the notebooks' pool, and moves
// training to Spot, whose price it also lowers from $2 to $1.50 for each H100.
func writeChange(t *testing.T) {
	t.Helper()
	enterRepository(t)
	writeFile(t, "old/training.yaml", poolYAML("training", "providers: [{name: local}]", "capacityTypes: [OnDemand]"))
	writeFile(t, "old/notebooks.yaml", poolYAML("notebooks", "providers: [{name: local}]", "capacityTypes: [OnDemand]"))
	writeFile(t, "new/training.yaml", poolYAML("training", "providers: [{name: local}]", "capacityTypes: [Spot]"))
	writeFile(t, "new/catalog/local.csv", "accelerator_type,capacity_type,price_per_hour\nH100,Spot,1.50\n")
}

const changeTables = `
Pools, budgets and reports:
OBJECT               FIELD           BEFORE       AFTER
NodePool/notebooks   (removed)       -            -
NodePool/training    capacityTypes   [OnDemand]   [Spot]

Prices per hour:
PROVIDER   ITEM        BEFORE   AFTER
local      H100 Spot   $2       $1.5
`

const pruned = "Prunes NodePool notebooks, so its new Pods wait."

const replayHint = "\nWith --data-dir, the plan also shows what this would have cost.\n"

func TestPlanShowsWhatChanges(t *testing.T) {
	writeChange(t)

	runCases(t, []commandCase{
		{name: "table", args: "plan old new", want: outcome{Stdout: pruned + "\nChanges 2 objects and 1 price.\n" + changeTables + replayHint}},
		{name: "no change", args: "plan old old -o markdown", want: outcome{Stdout: "**No pool, report or price changes.**\n"}},
		{name: "JSON", args: "plan old new -o json", want: outcome{Stdout: `
{
  "summary": "Prunes NodePool notebooks, so its new Pods wait. Changes 2 objects and 1 price.",
  "effects": [
    "Prunes NodePool notebooks, so its new Pods wait."
  ],
  "objects": [
    {
      "object": "NodePool/notebooks",
      "before": "defined"
    },
    {
      "object": "NodePool/training",
      "field": "spec.capacityTypes",
      "before": "[OnDemand]",
      "after": "[Spot]"
    }
  ],
  "prices": [
    {
      "provider": "local",
      "item": "H100 Spot",
      "before": "$2",
      "after": "$1.5"
    }
  ],
  "caveats": []
}
`}},
	})
}

func TestPlanReplaysTheLastSevenDays(t *testing.T) {
	// Training used 7 GPU hours: $28 at $4, and $10.50 at $1.50. That is $17.50 less, or 62.5%, which rounds to even.
	// The run of the 17th ended over seven days ago.
	tooOld := trainingClaim("too-old", december(17, 8, 0), december(17, 9, 0))
	writeChange(t)
	createLedger(t, append(weekOfClaims(), tooOld)...)

	const summary = pruned + "\nChanges 2 objects and 1 price. 1 workload would no longer fit. " +
		"The last 7 days would have cost $17.50 less (−62%).\n"
	runCases(t, []commandCase{
		{name: "table", args: "plan old new --data-dir data", want: outcome{Stdout: summary + changeTables + `
Would no longer fit:
WORKLOAD           POOL        WHY                              RUNS   BEFORE
dev/Pod/notebook   notebooks   there is no NodePool notebooks   1      $0.27

Would move:
WORKLOAD       FROM             TO           RUNS   BEFORE   AFTER
ml/Job/train   local/OnDemand   local/Spot   2      $28.00   $10.50

The last 7 days, replayed:
RUNS   BEFORE   AFTER    CHANGE
2      $28.00   $10.50   −$17.50

What a replay cannot know:
- Capacity: each run is given its first choice, which may be sold out. Spot may be preempted, and then runs longer.
- How long Pods would wait for room under a limit, or for the next budget.
- The Pods' own selectors and features, which may rule a provider out, and price overrides from outside this folder.
- Which providers the manager has enabled: all are taken to be.
`}},
		{name: "CSV", args: "plan old new --data-dir data -o csv", want: outcome{Stdout: `
section,subject,detail,before,after
effect,,"Prunes NodePool notebooks, so its new Pods wait.",,
object,NodePool/notebooks,,defined,
object,NodePool/training,spec.capacityTypes,[OnDemand],[Spot]
price,local,H100 Spot,$2,$1.5
workload,dev/Pod/notebook,there is no NodePool notebooks,local/OnDemand,
workload,ml/Job/train,,local/OnDemand,local/Spot
cost,total,usd,28,10.5
`}},
	})
}

func commitAll(t *testing.T, repository *git.Repository) {
	t.Helper()
	worktree, err := repository.Worktree()
	ok(t, err)
	ok(t, worktree.AddWithOptions(&git.AddOptions{All: true}))

	author := &object.Signature{Name: "Test", Email: "test@example.com", When: testNow()}
	_, err = worktree.Commit("Change the fleet", &git.CommitOptions{Author: author})
	ok(t, err)
}

func TestPlanComparesRevisionsAndTheWorkingTree(t *testing.T) {
	repository := enterRepository(t)
	setGPULimit := func(gpus string) {
		writeFile(t, "fleet/pools.yaml", poolYAML("training", "providers: [{name: local}]", "limits: {gpus: "+gpus+"}"))
	}
	setGPULimit("1")
	commitAll(t, repository)
	setGPULimit("2")
	commitAll(t, repository)
	setGPULimit("3")

	const change = "section,subject,detail,before,after\nobject,NodePool/training,spec.limits.gpus,"
	runCases(t, []commandCase{
		{name: "two revisions", args: "plan HEAD~1 HEAD --path fleet -o csv", want: outcome{Stdout: change + "1,2\n"}},
		{name: "the working tree by default", args: "plan HEAD --path fleet -o csv", want: outcome{Stdout: change + "2,3\n"}},
		{name: "a revision of the other side's folder", args: "plan fleet HEAD~1 -o csv", want: outcome{Stdout: change + "3,1\n"}},
		{
			name: "a path outside the repository",
			args: "plan HEAD --path ../fleet",
			want: outcome{Err: "--path ../fleet must be relative, and stay inside the repository"},
		},
	})
}

func TestPlanWarnsOfFaultsBeforeAndRefusesFaultsAfter(t *testing.T) {
	enterRepository(t)
	writeFile(t, "good/pools.yaml", poolYAML("training", "providers: [{name: moon}]"))
	writeFile(t, "faulty/pools.yaml", poolYAML("training", "providers: [{name: moon}]", "stratgy: Ordered"))

	expect(t, nebula(t, "plan faulty good"), outcome{
		Stdout: "No pool, report or price changes.\n" +
			`warning: good/pools.yaml:6: NodePool training: there is no provider "moon": use aws, fake, local, modal, runpod` + "\n" + replayHint,
		Stderr: "warning: faulty has faults, so this compares with what could be read of it\n",
	})
	expect(t, nebula(t, "plan good faulty"), outcome{Err: `
sync would refuse faulty:
faulty/pools.yaml:7: NodePool training: unknown field "spec.stratgy"`})
}
