//go:build node

package upgrade_test

import (
	"encoding/csv"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/standin/ec2"
	"github.com/nebula-gitops/nebula/test/standin/modal"
	"github.com/nebula-gitops/nebula/test/standin/runpod"
)

// providers are also the names of the pools, each of which has only that provider.
func providers() []string { return []string{"modal", "runpod", "aws"} }

type clouds struct {
	modal  *modal.Server
	runpod *runpod.Server
	ec2    *ec2.Server
}

func startClouds(t *testing.T) clouds {
	return clouds{modal: modal.StartOn(t, cluster.Address.String()), runpod: runpod.Start(t), ec2: ec2.Start(t)}
}

// variables point the manager's Pod at the stand-ins, and away from any metadata service.
func (o *operator) variables() []string {
	expose := func(url string) string {
		host, path, _ := strings.Cut(strings.TrimPrefix(url, "http://"), "/")
		address, err := cluster.Expose(o.Context(), host)
		o.OK(err)
		return strings.TrimSuffix("http://"+address+"/"+path, "/")
	}
	return []string{
		"MODAL_SERVER_URL=" + o.modal.Env()["MODAL_SERVER_URL"],
		"RUNPOD_API_URL=" + expose(o.runpod.Env()["RUNPOD_API_URL"]),
		"AWS_ENDPOINT_URL=" + expose(o.ec2.Env()["AWS_ENDPOINT_URL"]),
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

func credentials() map[string]map[string]string {
	return map[string]map[string]string{
		"modal":  {"MODAL_TOKEN_ID": modal.TokenID, "MODAL_TOKEN_SECRET": modal.TokenSecret},
		"runpod": {"RUNPOD_API_KEY": runpod.Key},
		"aws":    {"AWS_ACCESS_KEY_ID": ec2.KeyID, "AWS_SECRET_ACCESS_KEY": ec2.KeySecret, "NEBULA_AWS_REGIONS": "us-east-1"},
	}
}

// machine is a cloud's own record of one. Its end is zero while it is billed.
type machine struct {
	start time.Time
	end   time.Time
}

// machines returns all that were ever made, by their ids.
func (c clouds) machines() map[string]machine {
	all := map[string]machine{}
	for _, sandbox := range c.modal.Sandboxes() {
		all[sandbox.ID] = machine{start: sandbox.Started, end: sandbox.Finished}
	}
	for _, pod := range c.runpod.Pods() {
		start, end := pod.Billed()
		all[pod.ID] = machine{start: start, end: end}
	}
	for _, instance := range c.ec2.Machines() {
		all[instance.ID] = machine{start: instance.Started, end: instance.Ended}
	}
	return all
}

// remains names all that the clouds still have, apart from Modal's volumes.
func (c clouds) remains() []string {
	left := c.ec2.Remains()
	for id, machine := range c.machines() {
		if machine.end.IsZero() {
			left = append(left, id)
		}
	}
	for _, pod := range c.runpod.Pods() {
		if pod.Deleted.IsZero() {
			left = append(left, pod.ID)
		}
	}
	return left
}

// booking is what the ledger has for one machine.
type booking struct {
	pod     string
	seconds float64
	usd     float64
}

// bookings reads a ledger's FOCUS export, and returns its machines by their ids.
func (o *operator) bookings(flags ...string) map[string]booking {
	rows, err := csv.NewReader(strings.NewReader(o.CLI(append([]string{"cost", "-o=focus"}, flags...)...))).ReadAll()
	o.OK(err)

	all := map[string]booking{}
	for _, row := range rows[1:] {
		cell := func(column string) string { return row[slices.Index(rows[0], column)] }
		if cell("ServiceCategory") == "Storage" {
			continue
		}
		hours, err := strconv.ParseFloat(cell("PricingQuantity"), 64)
		o.OK(err)
		usd, err := strconv.ParseFloat(cell("BilledCost"), 64)
		o.OK(err)

		sum := all[cell("ResourceId")]
		sum.pod = strings.TrimPrefix(cell("x_Workload"), "Pod/")
		sum.seconds += hours * 3600
		sum.usd += usd
		all[cell("ResourceId")] = sum
	}
	return all
}

// audit holds a ledger against the clouds: each machine is booked once, to its Pod, for its time and at the price of its launch.
func (o *operator) audit(flags ...string) {
	// These clouds give whole seconds, and RunPod no time at all for an end that the manager has asked for.
	const tolerance = 2
	machines := o.machines()
	booked := o.bookings(flags...)
	check.Equal(o.T, "the machines", len(machines), len(o.runs))
	check.Equal(o.T, "the booked machines", slices.Sorted(maps.Keys(booked)), slices.Sorted(maps.Keys(machines)))

	for _, run := range o.runs {
		booking := booked[run.instance]
		check.Equal(o.T, "the Pod of "+run.instance, booking.pod, run.pod.Name)
		billed := machines[run.instance].end.Sub(machines[run.instance].start).Seconds()
		if run.provider == "aws" {
			billed = max(billed, time.Minute.Seconds())
		}
		figures := fmt.Sprintf("%s was billed for %.1f s at $%g an hour, and is booked for %.1f s and $%.6f",
			run.pod.Name, billed, run.usdPerHour, booking.seconds, booking.usd)
		o.Log(figures)
		if math.Abs(booking.seconds-billed) > tolerance || math.Abs(booking.usd-booking.seconds/3600*run.usdPerHour) > 1e-6 {
			o.Error("wrong:", figures)
		}
	}
}
