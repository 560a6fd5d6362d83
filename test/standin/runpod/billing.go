package runpod

import (
	"cmp"
	"net/http"
	"time"

	"github.com/nebula-gitops/nebula/test/standin/host"
)

// These are RunPod's prices for a GB and a month of 720 hours.
const (
	runningDiskPrice   = 0.10
	stoppedVolumePrice = 0.20
	networkVolumePrice = 0.07
	hoursPerMonth      = 720
)

// diskStep is how often RunPod bills disks. A step that has begun is billed whole.
const diskStep = 5 * time.Minute

// AddPastPod records a pod that was deleted long ago, and returns its id.
func (s *Server) AddPastPod(usdPerHour float64, diskGB int, created, deleted time.Time) string {
	s.mu.Lock()
	defer s.unlockAndNotify()
	pod := &Pod{ID: newID(), Status: "TERMINATED", Cost: usdPerHour, Created: created, Deleted: deleted, storage: &s.Engine.Storage}
	pod.Request.Disk = diskGB
	s.pods = append(s.pods, pod)
	return pod.ID
}

// podHour is what one pod was billed in one hour.
type podHour struct {
	gpu  float64
	disk float64
}

// bill charges the GPUs from the pod's creation, by the millisecond. Once it is stopped, only its volume is billed.
func (p *Pod) bill() map[time.Time]podHour {
	volumeGB := 0
	if p.Request.Mounts.Persistent != nil {
		volumeGB = p.Request.Mounts.Persistent.Size
	}
	diskMonths := func(used time.Duration) float64 {
		return (used + diskStep - 1).Truncate(diskStep).Hours() / hoursPerMonth
	}

	hours := map[time.Time]podHour{}
	for hour, used := range host.Hours(p.Billed()) {
		hours[hour] = podHour{gpu: p.Cost * used.Hours(), disk: float64(p.Request.Disk+volumeGB) * runningDiskPrice * diskMonths(used)}
	}
	for hour, kept := range host.Hours(p.Stopped, p.Deleted) {
		hours[hour] = podHour{gpu: hours[hour].gpu, disk: hours[hour].disk + float64(volumeGB)*stoppedVolumePrice*diskMonths(kept)}
	}
	return hours
}

func (s *Server) billPods(r *http.Request) (int, any) {
	return s.answerBill(r, func(add func(hour time.Time, total float64, record object)) {
		for _, pod := range s.pods {
			for hour, billed := range pod.bill() {
				add(hour, billed.gpu+billed.disk, object{"podId": pod.ID, "gpuAmount": billed.gpu, "cpuAmount": 0, "diskAmount": billed.disk})
			}
		}
	})
}

// billVolumes charges each hour in which a network volume existed as a whole one.
func (s *Server) billVolumes(r *http.Request) (int, any) {
	sizes := map[string]int{}
	for _, volume := range s.volumes {
		sizes[volume.ID] = volume.Size
	}
	return s.answerBill(r, func(add func(hour time.Time, total float64, record object)) {
		for _, volume := range s.Engine.Storage.Volumes() {
			amount := float64(sizes[volume.ID]) * networkVolumePrice / hoursPerMonth
			for hour := range host.Hours(volume.CreatedAt, volume.DeletedAt) {
				add(hour, amount, object{"networkVolumeId": volume.ID, "standardAmount": amount, "highPerformanceAmount": 0})
			}
		}
	})
}

// answerBill knows only hourly buckets. Both ends of the window widen to whole ones.
func (s *Server) answerBill(r *http.Request, eachRecord func(add func(hour time.Time, total float64, record object))) (int, any) {
	if s.settings.BillingForbidden {
		return problem(http.StatusForbidden, "access denied")
	}
	from, fromErr := time.Parse(time.RFC3339, r.FormValue("startTime"))
	until, untilErr := time.Parse(time.RFC3339, r.FormValue("endTime"))
	if cmp.Or(fromErr, untilErr) != nil || r.FormValue("bucketSize") != "hour" {
		return problem(http.StatusUnprocessableEntity, "the stand-in needs startTime, endTime and bucketSize=hour")
	}

	records := []object{}
	sum := 0.0
	eachRecord(func(hour time.Time, total float64, record object) {
		if hour.Add(time.Hour).After(from) && hour.Before(until) {
			record["startTime"] = hour
			record["endTime"] = hour.Add(time.Hour)
			record["totalAmount"] = total
			records = append(records, record)
			sum += total
		}
	})
	metadata := object{"recordCount": len(records), "totals": object{"totalAmount": sum}}
	return http.StatusOK, object{"records": records[min(s.settings.LostRecords, len(records)):], "metadata": metadata}
}
