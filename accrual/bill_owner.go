package accrual

import (
	"database/sql"
	"fmt"
	"strings"
	"unique"

	"github.com/nebula-gitops/nebula/bills"
)

// billOwner tells which lines of one provider's bill are ours.
type billOwner struct {
	provider string
	install  string
	// recorded has the provider of each machine and volume, by its id.
	recorded map[string]string

	// hasRecorded means that a line had an id of this provider's, and misfiled names one with another provider's.
	hasRecorded bool
	misfiled    error
}

func (o *billOwner) read(v View) error {
	if err := v.queryRow("SELECT cluster FROM ledger").Scan(&o.install); err != nil {
		return err
	}
	scan := func(rows *sql.Rows) error {
		var id, provider string
		err := rows.Scan(&id, &provider)
		if o.recorded[id] != o.provider {
			o.recorded[id] = unique.Make(provider).Value()
		}
		return err
	}
	return v.eachRow(scan, "SELECT instance_id, provider FROM runs WHERE instance_id != ''")
}

// identify reports whether a line is ours, and whether that is by its id. It gives the line the id as the ledger has it.
func (o *billOwner) identify(line *bills.Line) (ours, recorded bool) {
	// A bill may give an id as the end of an ARN.
	if id := line.Resource[strings.LastIndexByte(line.Resource, '/')+1:]; o.recorded[id] != "" {
		line.Resource = id
	}
	switch provider := o.recorded[line.Resource]; provider {
	case o.provider:
		o.hasRecorded = true
		return true, true
	case "":
		return line.Install != "" && line.Install == o.install, false
	default:
		if o.misfiled == nil {
			o.misfiled = fmt.Errorf("this looks like the bill of %s, which has %s, and not that of %s", provider, line.Resource, o.provider)
		}
		return false, false
	}
}

// checkProvider refuses a bill whose known ids were all another provider's.
func (o *billOwner) checkProvider() error {
	if o.hasRecorded {
		return nil
	}
	return o.misfiled
}
