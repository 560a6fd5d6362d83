package main

import "testing"

func TestWhereTakesAnyGrouping(t *testing.T) {
	t.Chdir(t.TempDir())
	createLedger(t, weekOfClaims()...)
	const cost = "cost --data-dir data -o csv "

	runCases(t, []commandCase{
		{name: "a cost label", args: cost + "--where team=vision --by pool", want: outcome{Stdout: `
pool,runs,gpu_hours,cost_usd
training,2,7,28
`}},
		{name: "what has no label", args: cost + "--where team=(unallocated) --by workload", want: outcome{Stdout: `
workload,runs,gpu_hours,cost_usd
dev/Pod/notebook,1,0.333333,0.266666666
`}},
		{name: "two names must both match, and a day cuts a run", args: cost + "--where team=vision --where day=2026-12-21 --by pod", want: outcome{Stdout: `
pod,runs,gpu_hours,cost_usd
ml/overnight,1,2,8
`}},
		{name: "either of two values matches", args: cost + "--where day=2026-12-20 --where day=2026-12-21 --where kind=machine --by pod", want: outcome{Stdout: `
pod,runs,gpu_hours,cost_usd
ml/overnight,1,6,24
dev/notebook,1,0.333333,0.266666666
`}},
		{name: "a slip in a value", args: cost + "--where team=vison --by pool", want: outcome{
			Stdout: "pool,runs,gpu_hours,cost_usd\n",
			Stderr: "warning: nothing matches --where; --by lists the values that a name has\n",
		}},
		{name: "a slip in a name", args: cost + "--where taem=vision", want: outcome{
			Err: `--where: "taem" is no cost label or built-in grouping: use team, pool, provider, region, capacityType, accelerator, ` +
				"namespace, workload, pod, outcome, day, week, month, kind, volume",
		}},
		{name: "a list", args: cost + "--where team=vision,pool=training", want: outcome{
			Err: `--where: "team=vision,pool=training" is not one NAME=VALUE, such as team=vision or 'team=(unallocated)': repeat the flag for more`,
		}},
	})
}
