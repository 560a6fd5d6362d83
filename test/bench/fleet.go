package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
)

const (
	fleetPool = `apiVersion: nebula.inftyai.com/v1alpha1
kind: NodePool
metadata: {name: %s}
spec: {%s, limits: {gpus: 100000}, budget: {usd: 100000000}}
`
	fleetBudget = `apiVersion: nebula.inftyai.com/v1alpha1
kind: Budget
metadata: {name: %[1]s}
spec: {selector: {costLabels: {team: %[1]s}}, usd: %[2]d}
`
	fleetJob = `---
apiVersion: batch/v1
kind: Job
metadata: {name: job-%d}
spec:
  template:
    metadata:
      labels: {nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: %s, nebula.inftyai.com/accelerator-type: h100}
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, command: [train], resources: {limits: {nvidia.com/gpu: 1}}}]
`
	onFake      = "providers: [{name: fake}]"
	onOneCloud  = "providers: [{name: modal}]"
	onAllClouds = "strategy: Weighted, providers: [{name: modal, weight: 2}, {name: runpod}, {name: aws}]"
)

// folder has the content of each file, by its path.
type folder map[string][]byte

func (f folder) writeTo(dir string) error {
	for name, content := range f {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func poolName(n int) string {
	if n == 0 {
		return openPool
	}
	return fmt.Sprint("pool-", n)
}

// fleetOf returns a fleet folder with these providers in each pool, and this much in each team's Budget.
func fleetOf(s size, providers string, usd int) folder {
	files := folder{}
	for n := range s.pools() {
		files[poolName(n)+".yaml"] = fmt.Appendf(nil, fleetPool, poolName(n), providers)
	}
	for n := range s.teams() {
		files[teamName(n)+".yaml"] = fmt.Appendf(nil, fleetBudget, teamName(n), usd)
	}
	return files
}

func jobsOf(s size) []byte {
	var jobs bytes.Buffer
	for n := range s.workloads() {
		fmt.Fprintf(&jobs, fleetJob, n, poolName(n%s.pools()))
	}
	return jobs.Bytes()
}

// pricedFleetOf returns a fleet folder with one pool, and one machine's price in each of many regions.
func pricedFleetOf(s size, usdPerHour int) folder {
	prices := bytes.NewBufferString("accelerator_type,gpu_count,capacity_type,price_per_hour,region\n")
	for n := range s.regions() {
		fmt.Fprintf(prices, "H100,1,Spot,%d,%s\n", usdPerHour, regionName(n))
	}
	return folder{
		"pool.yaml":       fmt.Appendf(nil, fleetPool, openPool, "capacityTypes: [Spot], providers: [{name: aws}]"),
		"catalog/aws.csv": prices.Bytes(),
	}
}

func regionName(n int) string { return fmt.Sprint("us-", n) }
