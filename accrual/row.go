package accrual

import (
	"cmp"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// runColumns are the columns of the runs table, line for line as Run.fields has them.
const runColumns = `
	kind, claim_uid, orphan,
	namespace, pod, pod_uid,
	workload, labels, namespace_labels, pool, revision,
	provider, region, capacity_type,
	gpu_type, gpus, cpu_millis, memory_bytes, disk_bytes, gpu_types,
	accelerator_id, machine_gpus, instance_id, shared_app,
	rate, list_rate, price_source, price_date, minimum, prepaid,
	disk_gb, disk_unit_rate, addresses, address_unit_rate,
	started, started_at, through,
	latest, idle_from,
	outcome, exit_code, workload_state,
	persistent_volume, pvc, volume_gb,
	pinned, pinned_region, pinned_zone,
	sampled_at, gpu_idle, gpu_busy, untouched_gpus`

// fields returns a pointer for each of runColumns. It serves both to write a run and to read one, so the two cannot differ.
func (r *Run) fields() []any {
	return []any{
		(*kindColumn)(&r.Kind), &r.Claim, orphanKey{run: r},
		&r.Pod.Namespace, &r.Pod.Name, &r.Pod.UID,
		&r.Workload, (*jsonLabels)(&r.Labels), (*jsonLabels)(&r.NamespaceLabels), &r.Pool, &r.Revision,
		&r.Provider, &r.Region, &r.CapacityType,
		&r.Shape.Accelerator.Type, &r.Shape.Accelerator.Count, &r.Shape.CPUMillis, &r.Shape.MemoryBytes, &r.Shape.DiskBytes, &r.GPUTypes,
		&r.AcceleratorID, &r.MachineGPUs, &r.InstanceID, &r.SharedApp,
		&r.Rate, &r.ListRate, &r.PriceSource, &r.PriceDate, (*durationMillis)(&r.Minimum), (*durationMillis)(&r.Prepaid),
		&r.Disk.Quantity, &r.Disk.Unit, &r.Address.Quantity, &r.Address.Unit,
		&r.Started, (*unixMillis)(&r.Start), (*unixMillis)(&r.Through),
		(*unixMillis)(&r.Latest), (*unixMillis)(&r.IdleFrom),
		&r.Outcome, &r.ExitCode, &r.workloadState,
		&r.Volume.PersistentVolume, &r.Volume.PVC, &r.Volume.SizeGB,
		&r.Pin.Pinned, &r.Pin.Region, &r.Pin.Zone,
		(*unixMillis)(&r.GPUTime.SampledAt), (*durationMillis)(&r.GPUTime.Idle), (*durationMillis)(&r.GPUTime.Busy), &r.GPUTime.Untouched,
	}
}

// runPlaceholders returns a question mark for each of runColumns.
func runPlaceholders() string {
	return strings.Repeat("?, ", strings.Count(runColumns, ",")) + "?"
}

// columnAs asserts the type of a value from the driver.
func columnAs[T any](value any) (T, error) {
	typed, ok := value.(T)
	if !ok {
		return typed, fmt.Errorf("found a %T, not a %T", value, typed)
	}
	return typed, nil
}

// kindColumn stores a Kind. A run that names none is a machine's.
type kindColumn Kind

func (k kindColumn) Value() (driver.Value, error) {
	return string(cmp.Or(Kind(k), MachineKind)), nil
}

func (k *kindColumn) Scan(value any) error {
	text, err := columnAs[string](value)
	*k = kindColumn(text)
	return err
}

// unixMillis stores a time as Unix milliseconds, and the zero time as 0.
type unixMillis time.Time

func (m unixMillis) Value() (driver.Value, error) {
	return max(time.Time(m).UnixMilli(), 0), nil
}

func (m *unixMillis) Scan(value any) error {
	millis, err := columnAs[int64](value)
	if err != nil {
		return err
	}
	if millis == 0 {
		*m = unixMillis{}
		return nil
	}
	*m = unixMillis(time.UnixMilli(millis).UTC())
	return nil
}

// durationMillis stores a duration as milliseconds.
type durationMillis time.Duration

func (d durationMillis) Value() (driver.Value, error) {
	return time.Duration(d).Milliseconds(), nil
}

func (d *durationMillis) Scan(value any) error {
	millis, err := columnAs[int64](value)
	if err != nil {
		return err
	}
	*d = durationMillis(time.Duration(millis) * time.Millisecond)
	return nil
}

// jsonLabels stores cost labels as a JSON object.
type jsonLabels map[string]string

func (l jsonLabels) Value() (driver.Value, error) {
	if len(l) == 0 {
		return "{}", nil
	}
	text, err := json.Marshal(l)
	return string(text), err
}

func (l *jsonLabels) Scan(value any) error {
	text, err := columnAs[string](value)
	if err != nil {
		return err
	}
	if text == "{}" {
		return nil
	}
	return json.Unmarshal([]byte(text), l)
}

// orphanKey stores Run.Orphan as the orphan's instance id, or as "" for a claim's own run.
// Together with the claim's UID, that makes each row unique.
type orphanKey struct {
	run *Run
}

func (k orphanKey) Value() (driver.Value, error) {
	if k.run.Orphan {
		return k.run.InstanceID, nil
	}
	return "", nil
}

func (k orphanKey) Scan(value any) error {
	k.run.Orphan = value != ""
	return nil
}
