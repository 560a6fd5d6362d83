// Package gpus turns what nvidia-smi prints into how long each GPU was idle. What it cannot read is unknown, and never idle.
package gpus

import (
	"strconv"
	"strings"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// Command returns the command line that prints one sample.
func Command() []string {
	return []string{"nvidia-smi", "--query-gpu=index,uuid,utilization.gpu,memory.used,memory.total", "--format=csv,noheader,nounits"}
}

// The places of Command's columns.
const (
	indexColumn = iota
	_
	utilizationColumn
	usedColumn
	totalColumn
	columns
)

// reading is what one sample says of one GPU. The zero value says nothing.
type reading struct {
	known       bool
	utilization int
	// empty means that next to none of the memory is in use. A driver takes a little for itself.
	empty bool
}

func (r reading) idle() bool { return r.known && r.utilization == 0 }

// parse returns a reading for each GPU that the output lists, by its index. It skips other lines, such as a driver's warnings.
func parse(output string) map[int]reading {
	readings := map[int]reading{}
	for line := range strings.Lines(output) {
		cells := strings.Split(line, ",")
		if len(cells) != columns {
			continue
		}
		if index, valid := number(cells[indexColumn]); valid && index < protocol.MaxGPUs {
			readings[index] = readingOf(cells)
		}
	}
	return readings
}

func readingOf(cells []string) reading {
	utilization, valid := number(cells[utilizationColumn])
	if !valid || utilization > 100 {
		return reading{}
	}
	used, usedValid := number(cells[usedColumn])
	total, totalValid := number(cells[totalColumn])
	return reading{known: true, utilization: utilization, empty: usedValid && totalValid && used < total/100}
}

// number is false for a cell such as [N/A], which a GPU in MIG mode has.
func number(cell string) (int, bool) {
	value, err := strconv.Atoi(strings.TrimSpace(cell))
	return value, err == nil && value >= 0
}
