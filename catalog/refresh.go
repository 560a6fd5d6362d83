package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog/internal/sheet"
)

// redateAfter is the age at which a refresh gives an unchanged price a new date, well before it is stale.
const redateAfter = staleAfter / 3

// newFileHeader begins a file that a refresh creates.
const newFileHeader = "accelerator_type,accelerator_id,gpu_count,capacity_type,price_per_hour,available,region,updated,negotiated\n"

// Quote is a list price that a provider has just published. It is for one GPU or
// for one machine, whichever the provider's rate card prices.
type Quote struct {
	AcceleratorID string
	CapacityType  v1alpha1.CapacityType
	Region        string
	Rate          Rate
}

// IDs returns the provider's own names for all that the file and its built-in rate card price.
func (f File) IDs() []string {
	var ids []string
	for _, r := range f.orNew().mergedCard().rows {
		if r.acceleratorID != "" {
			ids = append(ids, r.acceleratorID)
		}
	}
	return sortedSet(ids)
}

// Refresh returns the file with the quotes written into it, or unchanged if they change no price.
// It removes no row, and leaves alone what a negotiated row covers. Data is nil for a new file.
func (f File) Refresh(quotes []Quote, today time.Time) (File, error) {
	old := f.orNew()
	if err := old.Check(); err != nil {
		return f, fmt.Errorf("%s: %w", f.Source, err)
	}
	table, err := readSheet(old.Data)
	if err != nil {
		return f, fmt.Errorf("%s: %w", f.Source, err)
	}

	// New dates alone are not worth a commit.
	pricesChanged := old.writeQuotes(table, quotes, today)
	if !pricesChanged {
		return f, nil
	}

	refreshed := File{Name: f.Name, Source: f.Source, Data: table.Encode()}
	if err := refreshed.Check(); err != nil {
		return f, fmt.Errorf("%s would not be valid with the new prices: %w", f.Source, err)
	}
	return refreshed, nil
}

// orNew gives a file that does not exist yet a header row.
func (f File) orNew() File {
	if f.Data == nil {
		f.Data = []byte(newFileHeader)
	}
	return f
}

// mergedCard returns the provider's built-in rate card with the file applied.
func (f File) mergedCard() card {
	return New(f).cards[f.Provider()]
}

// writeQuotes writes quotes into the file's sheet, and reports whether any price changed.
func (f File) writeQuotes(table *sheet.Sheet, quotes []Quote, today time.Time) bool {
	current := f.mergedCard()
	machinesOnLine := map[int]int{}
	for _, r := range current.rows {
		if r.source == f.Source {
			machinesOnLine[r.line]++
		}
	}

	quotable := current.quotableRows()
	slices.SortFunc(quotes, compareQuotes)
	pricesChanged := false
	for _, quote := range quotes {
		quoted, exact := quotable.rowFor(quote)
		if quoted == nil || !quote.Rate.Priced() {
			continue
		}
		inFile := exact && quoted.source == f.Source
		if inFile && machinesOnLine[quoted.line] > 1 {
			// An override with no ID can price several machines, and one machine's quote must not change them all.
			continue
		}

		samePrice := exact && quoted.rate == quote.Rate
		if samePrice && today.Sub(quoted.updated) < redateAfter {
			continue
		}
		if !samePrice {
			pricesChanged = true
		}

		var record *sheet.Record
		if inFile {
			record = table.RecordAt(quoted.line)
		}
		if record == nil {
			withdrawn := exact && !quoted.available
			record = appendMachine(table, *quoted, quote, withdrawn)
		}
		table.Set(record, "price_per_hour", quote.Rate.String())
		table.Set(record, "updated", today.Format(time.DateOnly))
	}
	return pricesChanged
}

func compareQuotes(a, b Quote) int {
	return cmp.Or(
		cmp.Compare(a.Region, b.Region),
		cmp.Compare(a.CapacityType, b.CapacityType),
		cmp.Compare(a.AcceleratorID, b.AcceleratorID),
	)
}

// quotableRows has the rows that a quote can be for. Each key has an ID in lower case.
type quotableRows struct {
	firstOf  map[string]*row
	inMarket map[machineInMarket][]*row
}

type machineInMarket struct {
	id     string
	market Market
}

func (c card) quotableRows() quotableRows {
	rows := quotableRows{firstOf: map[string]*row{}, inMarket: map[machineInMarket][]*row{}}
	for i := range c.rows {
		r := &c.rows[i]
		// The quotes of a provider that sells no whole machines are per GPU.
		if r.meter != machine || (r.gpus != perGPU && !c.sellsMachines) {
			continue
		}
		key := machineInMarket{id: strings.ToLower(r.acceleratorID), market: r.market()}
		rows.firstOf[key.id] = cmp.Or(rows.firstOf[key.id], r)
		rows.inMarket[key] = append(rows.inMarket[key], r)
	}
	return rows
}

// rowFor returns the row that a quote is for, and true. Failing that, it returns another row of
// the same machine, and false. The row is nil if the quote must be ignored: the machine is
// unknown, its price was negotiated, or it was withdrawn from an area around the quote's region.
func (q quotableRows) rowFor(quote Quote) (*row, bool) {
	id := strings.ToLower(quote.AcceleratorID)
	rowsIn := func(area string) []*row {
		return q.inMarket[machineInMarket{id: id, market: Market{Region: area, CapacityType: quote.CapacityType}}]
	}

	if rows := rowsIn(quote.Region); len(rows) > 0 {
		exact := rows[len(rows)-1]
		if exact.negotiated {
			return nil, false
		}
		return exact, true
	}
	for area := range areasAround(quote.Region) {
		// A new row for the quote's region would take precedence over one that the user has settled.
		if slices.ContainsFunc(rowsIn(area), func(r *row) bool { return r.negotiated || !r.available }) {
			return nil, false
		}
	}
	return q.firstOf[id], false
}

// appendMachine adds a record for a row's machine, in the quote's region and capacity type.
func appendMachine(table *sheet.Sheet, r row, quote Quote, withdrawn bool) *sheet.Record {
	record := table.Append()
	table.Set(record, "accelerator_type", r.name)
	table.Set(record, "accelerator_id", r.acceleratorID)
	table.Set(record, "capacity_type", string(quote.CapacityType))
	table.Set(record, "region", quote.Region)
	if r.gpus != perGPU {
		table.Set(record, "gpu_count", strconv.Itoa(r.gpus))
	}
	if withdrawn {
		table.Set(record, "available", "false")
	}

	// A machine that only this file knows has no built-in row to inherit its size from.
	if !strings.HasPrefix(r.source, builtInPrefix) && r.hasSize() {
		table.Set(record, "vcpus", sizeCell(r.cpuMillis, 1000))
		table.Set(record, "memory_gib", sizeCell(r.memoryBytes, 1<<30))
	}
	return record
}

// sizeCell writes a size in its column's unit. An unknown size is an empty cell.
func sizeCell(size, perUnit int64) string {
	if size == 0 {
		return ""
	}
	return formatBillionths(scale(size, billion, perUnit))
}
