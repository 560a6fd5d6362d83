package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// merge is the work of applying one file of overrides to a card.
type merge struct {
	base   card
	rows   []row
	faults []error

	// baseRows has the indexes of the base's rows, under each key that an override may name them by.
	baseRows map[rowKey][]int
	// baseKinds has the same under keys with no market, and templates what templateFor has chosen from those.
	baseKinds map[rowKey][]int
	templates map[rowKey]*row
	// pricedOnLine has the line of the file that priced each identity.
	pricedOnLine map[rowKey]int
	// pricedEverywhere has the machines that the file added with no region.
	pricedEverywhere map[rowKey]bool
}

// withOverrides returns a copy of the card in which each of a file's rows replaces
// the rows that it matches, or is added if it matches none.
func (c card) withOverrides(file File) (card, error) {
	overrides, parseErr := parseRows(file)
	types := acceleratorTypes(slices.Concat(c.rows, overrides))

	m := newMerge(c)
	for _, override := range overrides {
		override.source = file.Source
		override.accelerator = types[override.accelerator]

		written := m.replace(override)
		if len(written) == 0 {
			written = []row{m.add(override)}
		}
		m.checkDuplicates(written)
	}
	m.dropSupersededRegions()
	return newCard(m.rows, types), errors.Join(parseErr, errors.Join(m.faults...))
}

func newMerge(base card) *merge {
	m := &merge{
		base:             base,
		rows:             slices.Clone(base.rows),
		baseRows:         map[rowKey][]int{},
		baseKinds:        map[rowKey][]int{},
		templates:        map[rowKey]*row{},
		pricedOnLine:     map[rowKey]int{},
		pricedEverywhere: map[rowKey]bool{},
	}
	for i, r := range base.rows {
		// An override need not give an ID.
		for _, key := range slices.Compact([]rowKey{r.withLowerID(), r.withoutID()}) {
			m.baseRows[key] = append(m.baseRows[key], i)
			m.baseKinds[key.withoutMarket()] = append(m.baseKinds[key.withoutMarket()], i)
		}
	}
	return m
}

// replace applies an override to each row that it matches, and returns the new rows.
func (m *merge) replace(override row) []row {
	var replaced []row
	for _, i := range m.baseRows[override.identity().withLowerID()] {
		old := m.base.rows[i]
		merged := override.onTopOf(old)
		if override.gpus == perGPU {
			merged.acceleratorID = cmp.Or(override.acceleratorID, old.acceleratorID)
		}
		m.rows[i] = merged
		replaced = append(replaced, merged)
	}
	return replaced
}

// add appends an override that matches no row, and returns the new row.
func (m *merge) add(override row) row {
	added := m.inherit(override)
	m.rows = append(m.rows, added)
	if !m.base.sellsMachines {
		return added
	}

	column := added.missingMachineColumn()
	if column != "" && added.meter == machine && len(m.faults) < maxFaults {
		const problem = "this provider sells whole machines, so name one, with its gpu_count"
		m.faults = append(m.faults, fmt.Errorf("line %d, column %s: %s", added.line, column, problem))
	}
	if added.region == "" {
		m.pricedEverywhere[added.rowKey] = true
	}
	return added
}

// checkDuplicates notes the rows that one override wrote, and reports the first that an earlier line wrote too.
func (m *merge) checkDuplicates(written []row) {
	for _, r := range written {
		earlier, duplicate := m.pricedOnLine[r.identity()]
		if duplicate && len(m.faults) < maxFaults {
			m.faults = append(m.faults, fmt.Errorf("line %d, column price_per_hour: line %d already prices the same thing", r.line, earlier))
			return
		}
		m.pricedOnLine[r.identity()] = r.line
	}
}

// dropSupersededRegions removes the base's regional list prices of each machine that the
// file priced with no region. A contract's price would otherwise silently lose to them.
func (m *merge) dropSupersededRegions() {
	m.rows = slices.DeleteFunc(m.rows, func(r row) bool {
		_, inFile := m.pricedOnLine[r.rowKey]
		return !inFile && !r.negotiated && m.pricedEverywhere[r.in(everywhere)]
	})
}

// inherit completes a row that is added for a new region or capacity type. The row takes
// the names and the size of the machine that it names, or else of the only one with its GPUs.
func (m *merge) inherit(added row) row {
	// The choice is the same in every region.
	key := added.in(everywhere).withLowerID()
	if _, chosen := m.templates[key]; !chosen {
		m.templates[key] = m.templateFor(key)
	}
	if m.templates[key] == nil {
		return added
	}

	template := *m.templates[key]
	if added.gpus != perGPU && template.capacityType != added.capacityType {
		// The price of another capacity type is no list price for this one.
		template.rate = 0
		template.listRate = 0
	}
	template.capacityType = added.capacityType
	template.region = added.region
	return added.onTopOf(template)
}

// templateFor returns the row to inherit from. It prefers one with no region and the
// same capacity type, and returns nil if the added row could mean several machines.
func (m *merge) templateFor(added rowKey) *row {
	wholeMachine := added.gpus != perGPU

	var template *row
	for _, i := range m.baseKinds[added.withoutMarket()] {
		old := &m.base.rows[i]
		if template != nil && wholeMachine && template.acceleratorID != old.acceleratorID {
			return nil
		}

		usable := old.region == "" || wholeMachine
		preferred := old.region == "" && old.capacityType == added.capacityType
		if preferred || (usable && template == nil) {
			template = old
		}
	}
	return template
}

// onTopOf gives an override the older row's key and names, and the limits that the override leaves blank.
func (r row) onTopOf(old row) row {
	r.rowKey = old.rowKey
	r.name = old.name
	r.aliases = slices.Concat(old.aliases, r.aliases)

	r.cpuMillis = cmp.Or(r.cpuMillis, old.cpuMillis)
	r.memoryBytes = cmp.Or(r.memoryBytes, old.memoryBytes)
	r.maxGPUs = cmp.Or(r.maxGPUs, old.maxGPUs)
	r.minimum = cmp.Or(r.minimum, old.minimum)

	if r.negotiated {
		r.listRate = cmp.Or(old.listRate, old.rate)
	}
	return r
}

// acceleratorTypes builds card.types. The first row that uses a name or an alias decides what it means.
func acceleratorTypes(rows []row) map[string]string {
	types := map[string]string{}
	for _, r := range rows {
		canonical := cmp.Or(types[r.accelerator], r.accelerator)
		for _, name := range append([]string{r.name}, r.aliases...) {
			key := typeKey(name)
			if key != "" && types[key] == "" {
				types[key] = canonical
			}
		}
	}
	return types
}
