package accrual

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/inert"
)

const (
	day = 24 * time.Hour
	// maxBillDays is ten years.
	maxBillDays = 3660
)

// BillFile is a part of a bill, with the name that errors call it by.
type BillFile struct {
	Name string
	Read bills.Reading
}

// BillChange says what a bill had, and what it replaced.
type BillChange struct {
	bills.Summary
	// Days is from the first to the last of those that were replaced. It is zero if the bill had nothing of ours.
	Days Span
	// Before is what the ledger had as billed for those days.
	Before catalog.Money
}

// dayKey names a UTC day of a month's invoice, by the Unix milliseconds at which both begin.
type dayKey struct {
	month int64
	day   int64
}

// billDay is a row of bill_days in the making.
type billDay struct {
	dayKey
	// id is zero until the day has been staged.
	id        int64
	lastStart time.Time
	lastEnd   time.Time
	lines     int
	billed    catalog.Money
}

// stagedLine is a line on its way to the ledger.
type stagedLine struct {
	BillLine
	day  *billDay
	file int
}

// billIntake is the work of one ReplaceBill.
type billIntake struct {
	ledger   *Ledger
	provider string
	now      time.Time
	// install and recorded say which lines are ours.
	install  string
	recorded sets.Set[string]

	change BillChange
	days   map[dayKey]*billDay
	// ourMonths has the invoices that have a line of ours.
	ourMonths sets.Set[int64]
	batch     []stagedLine
}

// ReplaceBill keeps our lines of a provider's bill, and only counts the others. In each month's invoice, they replace all
// that the ledger had for the days from the bill's first line to its last. An invoice with no line of ours replaces nothing,
// and neither does a bill of which any file cannot be read to its end.
func (l *Ledger) ReplaceBill(ctx context.Context, provider string, now time.Time, files ...BillFile) (BillChange, error) {
	intake := &billIntake{ledger: l, provider: provider, now: now, days: map[dayKey]*billDay{}, ourMonths: sets.New[int64]()}
	if err := l.Read(ctx, intake.readOwnership); err != nil {
		return BillChange{}, err
	}

	err := intake.replace(ctx, files)
	if err != nil {
		return BillChange{}, errors.Join(err, intake.abandon(context.WithoutCancel(ctx)))
	}
	return intake.change, nil
}

func (in *billIntake) readOwnership(v View) error {
	if err := v.queryRow("SELECT cluster FROM ledger").Scan(&in.install); err != nil {
		return err
	}
	ids, err := queryColumn[string](v, "SELECT instance_id FROM runs WHERE provider = ? AND instance_id != ''", in.provider)
	in.recorded = sets.New(ids...)
	return err
}

func (in *billIntake) replace(ctx context.Context, files []BillFile) error {
	for number, file := range files {
		err := file.Read(ctx, func(line bills.Line) error { return in.add(ctx, number, line) })
		if err != nil && file.Name != "" {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
		if err != nil {
			return err
		}
	}
	if in.ourMonths.Len() == 0 {
		return nil
	}

	if err := in.stageBatch(ctx); err != nil {
		return err
	}
	if len(files) > 1 {
		if err := in.checkVersions(ctx, files); err != nil {
			return err
		}
	}
	return in.commit(ctx)
}

func (in *billIntake) add(ctx context.Context, file int, line bills.Line) error {
	resource, recorded := in.findRecorded(line.Resource)
	tagged := line.Install != "" && line.Install == in.install
	ours := recorded || tagged
	if err := in.change.Add(line, ours); err != nil {
		return err
	}
	day, err := in.dayOf(line)
	if err != nil {
		return err
	}
	day.lastStart = later(day.lastStart, line.Start)
	if !ours {
		return nil
	}

	in.ourMonths.Insert(day.month)
	if line.Kind.IsMachine() && !line.End.After(line.Start) {
		return errors.New("the charge ends as it starts: a spreadsheet may have dropped the time of day")
	}
	kept := newBillLine(line, resource, recorded)
	// Most of an instance's rows are for transfer that costs nothing.
	if kept.Kind == bills.Extra && kept.Billed == 0 && kept.Effective == 0 {
		return nil
	}

	day.lastEnd = later(day.lastEnd, kept.To)
	day.lines++
	day.billed += kept.Billed
	in.batch = append(in.batch, stagedLine{BillLine: kept, day: day, file: file})
	if len(in.batch) < linesPerWrite {
		return nil
	}
	return in.stageBatch(ctx)
}

// findRecorded returns a resource's id as the ledger has it, which a bill may give as the end of an ARN.
func (in *billIntake) findRecorded(resource string) (string, bool) {
	if id := resource[strings.LastIndexByte(resource, '/')+1:]; in.recorded.Has(id) {
		return id, true
	}
	return resource, in.recorded.Has(resource)
}

func (in *billIntake) dayOf(line bills.Line) (*billDay, error) {
	year, month, _ := line.Invoiced.UTC().Date()
	key := dayKey{
		month: time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).UnixMilli(),
		day:   line.Start.Truncate(day).UnixMilli(),
	}
	if found := in.days[key]; found != nil {
		return found, nil
	}
	if len(in.days) >= maxBillDays {
		return nil, errors.New("the bill has more days than the limit of ten years")
	}
	in.days[key] = &billDay{dayKey: key}
	return in.days[key], nil
}

// newBillLine copies each text, as that would otherwise keep its whole row in memory.
func newBillLine(line bills.Line, resource string, recorded bool) BillLine {
	kept := BillLine{
		Resource:  strings.Clone(inert.Name(resource)),
		Recorded:  recorded,
		Kind:      line.Kind,
		Span:      Span{From: line.Start, To: later(line.End, line.Start.Add(time.Millisecond))},
		Length:    line.Length,
		PerGPU:    line.PerGPU,
		Billed:    line.Billed.Money(),
		Effective: line.Effective.Money(),
	}
	if !recorded {
		kept.Claim = types.UID(strings.Clone(inert.Name(line.Claim)))
	}
	return kept
}
