package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog/internal/sheet"
	"github.com/nebula-gitops/nebula/catalog/internal/spelling"
)

// MaxFileSize is the size of the largest rate card, in bytes. A ConfigMap holds no more.
const MaxFileSize = sheet.MaxSize

// The largest numbers that a cell may hold.
const (
	// maxPrice is far above any real price, and low enough that a year of MaxGPUs fits in Money.
	maxPrice      = 1000
	maxMinimum    = 1000
	maxMultiplier = 10
	maxSize       = 1_000_000
)

// HoursPerMonth converts the price of storage, which clouds list by the month.
const HoursPerMonth = 720

// maxStoragePrice is $3.60 for a GB and month. A price above it was not converted.
const maxStoragePrice = Rate(Dollar / 200)

// maxFaults is how many faults of one file are worth reporting.
const maxFaults = 20

// column is one column of a rate card, and the function that reads its cell into a row.
type column struct {
	name string
	read func(r *row, cell string) error
}

// columns are read in this order, so each may use what those before it have read.
func columns() []column {
	return []column{
		{"meter", (*row).readMeter},
		{"accelerator_type", (*row).readAccelerator},
		{"accelerator_id", (*row).readAcceleratorID},
		{"aliases", (*row).readAliases},
		{"gpu_count", (*row).readGPUCount},
		{"max_gpus", (*row).readMaxGPUs},
		{"capacity_type", (*row).readCapacityType},
		{"price_per_hour", (*row).readPrice},
		{"region", (*row).readRegion},
		{"multiplier", (*row).readMultiplier},
		{"minimum", (*row).readMinimum},
		{"vcpus", (*row).readCPU},
		{"memory_gib", (*row).readMemory},
		{"available", (*row).readAvailable},
		{"negotiated", (*row).readNegotiated},
		{"updated", (*row).readUpdated},
	}
}

func readSheet(data []byte) (*sheet.Sheet, error) {
	var known []string
	for _, column := range columns() {
		known = append(known, column.name)
	}
	return sheet.Read(data, sheet.Columns{
		Known:    known,
		Required: []string{"accelerator_type", "capacity_type", "price_per_hour"},
		Price:    "price_per_hour",
	})
}

// parseRows returns a file's valid rows. Its error has the first fault of each
// other row, with the line and the column.
func parseRows(file File) ([]row, error) {
	table, err := readSheet(file.Data)
	if err != nil {
		return nil, err
	}

	qualifiers := qualifiersOf(table, file.Provider())

	var rows []row
	var faults []error
	for _, record := range table.Records {
		if len(faults) == maxFaults {
			break
		}
		parsed, err := parseRow(table, record)
		if err == nil {
			err = qualifiers.check(parsed, record)
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("line %d, %w", record.Line, err))
			continue
		}
		rows = append(rows, parsed)
	}
	return rows, errors.Join(faults...)
}

func parseRow(table *sheet.Sheet, record *sheet.Record) (row, error) {
	if err := table.CheckWidth(record); err != nil {
		return row{}, err
	}

	parsed := row{line: record.Line}
	for _, column := range columns() {
		cell := table.Cell(record, column.name)
		if sheet.IsError(cell) {
			return row{}, fmt.Errorf("column %s: %q is a spreadsheet's error, not a value", column.name, cell)
		}
		if err := column.read(&parsed, cell); err != nil {
			return row{}, fmt.Errorf("column %s: %w", column.name, err)
		}
	}
	return parsed, nil
}

// match returns the choice that a cell spells, in any case or spacing.
func match[T ~string](cell string, choices ...T) (T, bool) {
	for _, choice := range choices {
		if spelling.Normalize(cell) == spelling.Normalize(string(choice)) {
			return choice, true
		}
	}
	return "", false
}

func (r *row) readMeter(cell string) error {
	kind, ok := match(cell, machine, cpuCore, memoryGiB, diskGB, volumeGB, publicIPv4, regionFactor)
	if !ok {
		return fmt.Errorf("%q is none of cpu_core, memory_gib, disk_gb, volume_gb, public_ipv4 and region", cell)
	}
	r.meter = kind
	return nil
}

// A Pod names its accelerator in a label, so a name that is no label value could never match.
var labelValue = regexp.MustCompile(`^([A-Z0-9]([A-Z0-9._-]{0,61}[A-Z0-9])?)?$`)

func (r *row) readAccelerator(cell string) error {
	r.name = strings.ToUpper(strings.Join(strings.Fields(cell), "-"))
	r.accelerator = typeKey(r.name)

	onlyVendor := r.name != "" && r.accelerator == ""
	if onlyVendor || !labelValue.MatchString(r.name) {
		return fmt.Errorf("%q is not a name such as H100 or A100-80GB", cell)
	}
	if r.meter != machine && cell != "" {
		return errors.New("a row with a meter is for every accelerator, so leave this empty")
	}
	return nil
}

func (r *row) readAcceleratorID(cell string) error {
	// An extra has one price, whatever it is called, so a name such as gp3 must not make it another row.
	if !r.meter.isExtra() {
		r.acceleratorID = cell
	}
	return nil
}

func (r *row) readAliases(cell string) error {
	r.aliases = strings.Fields(strings.ReplaceAll(cell, ",", " "))
	return nil
}

func (r *row) readGPUCount(cell string) error {
	if r.name == "" {
		return r.checkNoGPUs(cell)
	}
	if cell == "" {
		r.gpus = perGPU
		return nil
	}

	count, err := sheet.Count(cell, MaxGPUs)
	r.gpus = count
	return err
}

// checkNoGPUs checks the gpu_count of a row that names no accelerator.
func (r *row) checkNoGPUs(cell string) error {
	if cell == "" && r.meter == machine {
		return errors.New("a row with no accelerator_type needs a meter, or a gpu_count of 0 for a CPU-only machine")
	}
	emptyOrZero := strings.Trim(cell, "0.,") == ""
	if !emptyOrZero {
		return fmt.Errorf("%q is a count with no accelerator_type", cell)
	}
	return nil
}

func (r *row) readMaxGPUs(cell string) error {
	count, err := sheet.Count(cell, MaxGPUs)
	r.maxGPUs = count
	return err
}

func (r *row) readCapacityType(cell string) error {
	capacityType, ok := match(cell, v1alpha1.OnDemand, v1alpha1.Spot)
	if !ok {
		return fmt.Errorf("%q is neither OnDemand nor Spot", cell)
	}
	if r.meter == volumeGB && capacityType != v1alpha1.OnDemand {
		return errors.New("a volume has one price, whichever machine mounts it: write OnDemand")
	}
	r.capacityType = capacityType
	return nil
}

func (r *row) readPrice(cell string) error {
	if r.meter == regionFactor && cell != "" {
		return errors.New("a region has a multiplier, not a price")
	}
	if r.meter.isExtra() {
		return r.readExtraPrice(cell)
	}
	price, err := sheet.Number(cell, maxPrice)
	r.rate = Rate(price)
	return err
}

// readExtraPrice allows a price of zero, as a contract can include disks, and an account can bring its own addresses.
func (r *row) readExtraPrice(cell string) error {
	if cell == "" {
		return errors.New("give a price, or 0 if it is free")
	}
	if sheet.IsZero(cell) {
		return nil
	}
	price, err := sheet.Number(cell, maxPrice)
	if err != nil {
		return err
	}
	r.rate = Rate(price)
	if r.meter.isStorage() && r.rate > maxStoragePrice {
		return fmt.Errorf("%q looks like a price per month: divide it by %d hours, which gives %s", cell, HoursPerMonth, r.rate/HoursPerMonth)
	}
	return nil
}

var regionName = regexp.MustCompile(`^([a-z][a-z0-9]*(-[a-z0-9]+)*)?$`)

func (r *row) readRegion(cell string) error {
	r.region = strings.ToLower(cell)
	if !regionName.MatchString(r.region) {
		return fmt.Errorf("%q is not a region such as us or eu-west-1", cell)
	}
	if r.meter == regionFactor && cell == "" {
		return errors.New("name the region that the multiplier is for")
	}
	return nil
}

func (r *row) readMultiplier(cell string) error {
	needed := r.meter == regionFactor
	given := cell != ""
	if needed != given {
		return errors.New("a multiplier goes with the meter region, and only with that")
	}
	multiplier, err := sheet.Number(strings.Trim(cell, "xX×"), maxMultiplier)
	r.multiplier = multiplier
	return err
}

func (r *row) readMinimum(cell string) error {
	if r.meter.isExtra() && cell != "" {
		return errors.New("a disk, a volume or an address has no minimum")
	}
	minimum, err := sheet.Number(cell, maxMinimum)
	r.minimum = minimum
	return err
}

func (r *row) readCPU(cell string) error {
	vCPUs, err := sheet.Number(cell, maxSize)
	r.cpuMillis = scale(vCPUs, 1000, billion)
	return err
}

func (r *row) readMemory(cell string) error {
	gibibytes, err := sheet.Number(cell, maxSize)
	r.memoryBytes = scale(gibibytes, 1<<30, billion)
	return err
}

func (r *row) readAvailable(cell string) error {
	available, err := sheet.Bool(cell, true)
	if err == nil && !available && r.meter == volumeGB {
		return errors.New("a rate card cannot withdraw volumes, so leave this empty")
	}
	r.available = available
	return err
}

func (r *row) readNegotiated(cell string) error {
	negotiated, err := sheet.Bool(cell, false)
	r.negotiated = negotiated
	return err
}

func (r *row) readUpdated(cell string) error {
	updated, err := sheet.Date(cell)
	r.updated = updated
	return err
}
