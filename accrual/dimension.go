package accrual

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Unallocated stands for a cost label that a run does not have. No label value can be spelt this way.
const Unallocated = "(unallocated)"

// These are the dimensions in which a run can have several values. Only a Breakdown and a Filter take them.
const (
	Day   = "day"
	Week  = "week"
	Month = "month"
)

// BuiltInDimensions returns the names by which any ledger's runs can be grouped.
func BuiltInDimensions() []string {
	return []string{"pool", "provider", "region", "capacityType", "accelerator", "namespace", "workload", "pod", "outcome", Day, Week, Month}
}

// Dimension returns the run's value for a built-in dimension other than those of the calendar. Any other name is a cost label.
func (r Run) Dimension(name string) string {
	value, builtIn := r.builtInDimension(name)
	if !builtIn {
		value = r.Labels[name]
	}
	return cmp.Or(value, Unallocated)
}

func isBuiltInDimension(name string) bool {
	return slices.Contains(BuiltInDimensions(), name)
}

// IsCalendarDimension reports whether a name is Day, Week or Month.
func IsCalendarDimension(name string) bool {
	return name == Day || name == Week || name == Month
}

// calendarUnit returns the day, the week or the month that holds a time, and false for any other dimension.
func calendarUnit(dimension string, t time.Time) (Period, bool) {
	switch dimension {
	case Day:
		return Period{Name: t.Format(time.DateOnly), Span: Span{To: NextDay(t)}}, true
	case Week:
		return PeriodAt(v1alpha1.Weekly, t), true
	case Month:
		return PeriodAt(v1alpha1.Monthly, t), true
	default:
		return Period{}, false
	}
}

// splitBy cuts a charge into parts that have one value in each dimension. A nil zone means UTC.
func (c Charge) splitBy(dimensions []string, zone *time.Location) []Charge {
	if !slices.ContainsFunc(dimensions, IsCalendarDimension) {
		return []Charge{c}
	}
	return c.Split(func(t time.Time) time.Time {
		end := AllTime().To
		for _, name := range dimensions {
			if unit, isCalendar := calendarUnit(name, t.In(cmp.Or(zone, time.UTC))); isCalendar {
				end = earlier(end, unit.To)
			}
		}
		return end
	})
}

// valueOf is Dimension for such a part, and takes the calendar's dimensions too.
func (c Charge) valueOf(name string, zone *time.Location) string {
	if unit, isCalendar := calendarUnit(name, c.Span.From.In(cmp.Or(zone, time.UTC))); isCalendar {
		return unit.Name
	}
	return c.Dimension(name)
}

// builtInDimension returns the run's value for a dimension that every run has, and false for any other name.
func (r Run) builtInDimension(name string) (string, bool) {
	if r.IsVolume() {
		if value, differs := r.volumeDimension(name); differs {
			return value, true
		}
	}
	switch name {
	case ByKind:
		return string(cmp.Or(r.Kind, MachineKind)), true
	case ByVolume:
		return "none", true
	case "pool":
		return r.Pool, true
	case "provider":
		return r.Provider, true
	case "region":
		return cmp.Or(r.Region, "any"), true
	case "capacityType":
		return string(r.CapacityType), true
	case "accelerator":
		return cmp.Or(r.Shape.Accelerator.Type, "none"), true
	case "namespace":
		return r.Pod.Namespace, true
	case "workload":
		return strings.Trim(r.Pod.Namespace+"/"+r.Workload, "/"), true
	case "pod":
		return strings.Trim(r.Pod.Namespace+"/"+r.Pod.Name, "/"), true
	case "outcome":
		if r.Orphan {
			return string(v1alpha1.ReasonOrphan), true
		}
		return cmp.Or(string(r.Outcome), "Running"), true
	default:
		return "", false
	}
}
