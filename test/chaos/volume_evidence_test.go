package chaos_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

// dataFile is the one file that Pods write on a volume.
const dataFile = "lines"

// volume is a cloud's own record of one, and what was on it at its end.
type volume struct {
	host.Volume
	cloud string
	// formats counts how often an EBS volume was formatted.
	formats int
	lines   []string
}

func (v volume) String() string {
	return fmt.Sprintf("%s %s (%s to %s)", v.cloud, v.ID, v.CreatedAt.UTC().Format(instant), v.DeletedAt.UTC().Format(instant))
}

func (v volume) exists() bool { return v.DeletedAt.IsZero() }

func (v volume) livedThrough(r rewind) bool {
	return v.CreatedAt.Before(r.to.Add(callTimeout)) && (v.exists() || v.DeletedAt.After(r.from))
}

func (v volume) deletions() int {
	if v.exists() {
		return 0
	}
	return 1
}

// volumes returns all that were ever made, without their content.
func (c clouds) volumes() []volume {
	var all []volume
	for i, engine := range c.engines() {
		for _, record := range engine.Storage.Volumes() {
			all = append(all, volume{Volume: record, cloud: volumeClouds[i]})
		}
	}
	return all
}

// volumeEvidence is what the audit of volumes goes by.
type volumeEvidence struct {
	volumes []volume
	// receipts has each line that a command wrote to a volume, if that command got to the end of its writing.
	receipts []string
	// bookings are the ledger's rows of volumes.
	bookings []accrual.Run
	// kept has the name of the PVC that each remaining PersistentVolume was bound to, by the volume's id.
	kept map[string]string
	// stopped is when the last manager was killed.
	stopped time.Time
}

// volumesGone deletes every PVC, and wants only those PersistentVolumes to be left that are Released under Retain.
func (w *world) volumesGone() error {
	var pvcs corev1.PersistentVolumeClaimList
	var pvs corev1.PersistentVolumeList
	err := errors.Join(
		w.Client.DeleteAllOf(w.Context(), &corev1.PersistentVolumeClaim{}, client.InNamespace(w.Namespace)),
		w.Client.List(w.Context(), &pvcs),
		w.Client.List(w.Context(), &pvs),
	)
	left := slices.DeleteFunc(pvs.Items, func(volume corev1.PersistentVolume) bool {
		return volume.Status.Phase == corev1.VolumeReleased && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	})
	return errors.Join(err, check.Want(len(pvcs.Items) == 0, pvcs.Items), check.Want(len(left) == 0, left))
}

// gatherVolumes is called just after the last kill.
func (w *world) gatherVolumes() volumeEvidence {
	e := volumeEvidence{volumes: w.clouds.volumes(), receipts: w.readLines(w.receipts), kept: map[string]string{}, stopped: time.Now()}
	formats := map[string]int{}
	for _, ebs := range w.clouds.ec2.Volumes() {
		formats[ebs.ID] = len(ebs.FormattedBy)
	}
	for i, v := range e.volumes {
		e.volumes[i].formats = formats[v.ID]
		e.volumes[i].lines = w.readLines(filepath.Join(v.Dir, dataFile))
	}
	e.bookings = slices.DeleteFunc(w.ledgerRows(), func(row accrual.Run) bool { return !row.IsVolume() })

	var pvs corev1.PersistentVolumeList
	w.OK(w.Client.List(w.Context(), &pvs))
	for _, left := range pvs.Items {
		if left.Spec.ClaimRef != nil {
			e.kept[pv.ID(&left)] = left.Spec.ClaimRef.Name
		}
	}
	return e
}

// readLines returns none if nothing has written the file.
func (w *world) readLines(path string) []string {
	text, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		w.OK(err)
	}
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (e volumeEvidence) volumeSummary() string {
	clouds := map[string]int{}
	uses := 0
	for _, v := range e.volumes {
		clouds[v.cloud]++
		uses += len(v.Uses)
	}
	return fmt.Sprintf("%d volumes %v, mounted %d times, %d retained; %d lines with a receipt", len(e.volumes), clouds, uses, len(e.kept), len(e.receipts))
}

// checkVolumesWereHit fails a run that says nothing of volumes. Only a long one is sure to draw each fault, and to write on each cloud.
func (w *world) checkVolumesWereHit(e volumeEvidence) {
	if len(e.volumes) == 0 || len(e.receipts) == 0 {
		w.Fatal("no Pod wrote to a volume")
	}
	if *kills < longRun {
		return
	}

	var faults []string
	for _, a := range w.ambushes() {
		faults = append(faults, a.name)
	}
	for _, step := range w.volumeSteps() {
		faults = append(faults, step.name)
	}
	for _, fault := range faults {
		if w.done[fault] == 0 {
			w.Errorf("there was no %s", fault)
		}
	}
	for _, cloud := range volumeClouds {
		if !slices.ContainsFunc(e.volumes, func(v volume) bool { return v.cloud == cloud && len(v.Uses) > 1 && len(v.lines) > 0 }) {
			w.Errorf("no volume with data went from one machine to another on %s", cloud)
		}
	}
	if !slices.ContainsFunc(e.volumes, func(v volume) bool { return v.exists() && len(v.lines) > 0 }) {
		w.Error("no volume with data was retained")
	}
}
