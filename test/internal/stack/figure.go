package stack

import "fmt"

// ShowFigure prints a measurement, which meets its target if it is not above it.
func ShowFigure(name string, value float64, unit string, target float64, note string) {
	verdict := "met"
	if value > target {
		verdict = "MISSED"
	}
	fmt.Printf("%-58s %8.2f %-6s target %6.4g  %-6s  %s\n", name, value, unit, target, verdict, note)
}
