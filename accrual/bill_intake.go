package accrual

import (
	"cmp"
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

// ErrBillShrinks means that a bill has less than the one that it would replace.
var ErrBillShrinks = errors.New("the files may be an old export, or a part of one")

// BillFile is a part of a bill, with the name that errors call it by.
type BillFile struct {
	Name string
	// Window has the days that it speaks for, even if it has no line in them. It is zero if only its lines tell.
	Window Span
	Read   bills.Reading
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
	owner    *billOwner
	// mayShrink means that the bill is known to be whole, however much less it has than the one before.
	mayShrink bool

	// names has that of each file so far, and window all that they speak for.
	names  []string
	window Span
	change BillChange
	days   map[dayKey]*billDay
	// ourMonths has the invoices that have a line of ours. Those in creditMonths have only credits that name no invoice.
	ourMonths    sets.Set[int64]
	creditMonths sets.Set[int64]
	batch        []stagedLine
	// lacksDays means that an earlier bill had charges after this one's last day.
	lacksDays bool
}

// ReplaceBill keeps our lines of a provider's bill, and only counts the others. In each month's invoice, they replace all that
// the ledger had for the days from the bill's first line to its last, and all of an earlier bill that began on the same day.
// An invoice with no line of ours replaces nothing, and neither does a bill of which any file cannot be read to its end.
func (l *Ledger) ReplaceBill(ctx context.Context, provider string, now time.Time, files ...BillFile) (BillChange, error) {
	intake := l.newBillIntake(provider, now)
	intake.mayShrink = true
	return intake.take(ctx, files)
}

// ImportBill is ReplaceBill for files that a person has picked. It returns ErrBillShrinks if they look like an old or a partial export.
func (l *Ledger) ImportBill(ctx context.Context, provider string, now time.Time, files ...BillFile) (BillChange, error) {
	return l.newBillIntake(provider, now).take(ctx, files)
}

func (l *Ledger) newBillIntake(provider string, now time.Time) *billIntake {
	return &billIntake{
		ledger:       l,
		provider:     provider,
		now:          now,
		owner:        &billOwner{provider: provider, recorded: map[string]string{}},
		days:         map[dayKey]*billDay{},
		ourMonths:    sets.New[int64](),
		creditMonths: sets.New[int64](),
	}
}

func (in *billIntake) take(ctx context.Context, files []BillFile) (BillChange, error) {
	if err := in.ledger.Read(ctx, in.owner.read); err != nil {
		return BillChange{}, err
	}
	if err := in.replace(ctx, files); err != nil {
		return BillChange{}, errors.Join(err, in.abandon(context.WithoutCancel(ctx)))
	}
	return in.change, nil
}

func (in *billIntake) replace(ctx context.Context, files []BillFile) error {
	for _, file := range files {
		if err := in.read(ctx, file); err != nil {
			return err
		}
	}
	if err := in.owner.checkProvider(); err != nil {
		return err
	}
	if in.creditMonths.Len() > 0 {
		return errors.New("a month has only credits of ours, and there is no BillingPeriodStart to tell a later correction from that month's whole bill")
	}
	if in.ourMonths.Len() == 0 {
		return nil
	}

	if err := in.stageBatch(ctx); err != nil {
		return err
	}
	if len(in.names) > 1 {
		if err := in.checkVersions(ctx); err != nil {
			return err
		}
	}
	return in.commit(ctx)
}

func (in *billIntake) read(ctx context.Context, file BillFile) error {
	in.window = in.window.Around(file.Window)
	in.names = append(in.names, file.Name)
	joined := 0
	err := file.Read(ctx, func(line bills.Line) error {
		if line.Joined > joined {
			joined = line.Joined
			in.names = append(in.names, fmt.Sprintf("what follows header %d of %s", joined+1, file.Name))
		}
		return in.add(ctx, line)
	})
	if err != nil && file.Name != "" {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	return err
}

// addMonth notes that an invoice has a line of ours.
func (in *billIntake) addMonth(month int64, line bills.Line) {
	mayBeCorrection := line.Invoiced.IsZero() && line.Billed.Money() < 0
	switch {
	case !mayBeCorrection:
		in.creditMonths.Delete(month)
	case !in.ourMonths.Has(month):
		in.creditMonths.Insert(month)
	}
	in.ourMonths.Insert(month)
}

func (in *billIntake) add(ctx context.Context, line bills.Line) error {
	ours, recorded := in.owner.identify(&line)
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

	in.addMonth(day.month, line)
	if line.Kind.IsMachine() && !line.End.After(line.Start) {
		return errors.New("the charge ends as it starts: a spreadsheet may have dropped the time of day")
	}
	kept := newBillLine(line, recorded)
	// Most of an instance's rows are for transfer that costs nothing.
	if kept.Kind == bills.Extra && kept.Billed == 0 && kept.Effective == 0 {
		return nil
	}

	day.lastEnd = later(day.lastEnd, kept.To)
	day.lines++
	day.billed += kept.Billed
	in.batch = append(in.batch, stagedLine{BillLine: kept, day: day, file: len(in.names) - 1})
	if len(in.batch) < linesPerWrite {
		return nil
	}
	return in.stageBatch(ctx)
}

func (in *billIntake) dayOf(line bills.Line) (*billDay, error) {
	year, month, _ := cmp.Or(line.Invoiced, line.Start).UTC().Date()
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
func newBillLine(line bills.Line, recorded bool) BillLine {
	kept := BillLine{
		Resource:  strings.Clone(inert.Name(line.Resource)),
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
