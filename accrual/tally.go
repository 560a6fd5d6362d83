package accrual

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// Account is the spend of the runs and volumes that a selector picks, within a span. It has no name, so no renaming resets it.
type Account struct {
	Selector v1alpha1.BudgetSelector
	Span     Span
}

// Key is the same for equal accounts, and for no others.
func (a Account) Key() string {
	return fmt.Sprintf("%q %d %d", a.Selector, a.Span.From.UnixMilli(), a.Span.To.UnixMilli())
}

// Tally adds up many accounts at once. It reads an account's span only the first time, and after that only the runs
// that are new or can still change. So its cost does not grow with the ledger's history. Its zero value is ready for use.
type Tally struct {
	edition   string
	lastRunID int64
	// changing has the ids of the runs that were not final at the last update.
	changing []int64
	// settled has the cost of each account's final runs, by its key.
	settled map[string]catalog.Money
}

// Reading is what a Tally has found in the ledger at one moment.
type Reading struct {
	// Spent has the sum of each account, by its key.
	Spent map[string]catalog.Money
	// Booked has what those sums count for a claim's own run. It has each run that is new or can still change, and each that was asked for.
	Booked map[types.UID]Billing
	// Volumes are those that have not ended.
	Volumes []OpenVolume
}

// OpenVolume is a volume that goes on costing money.
type OpenVolume struct {
	Owner Owner
	Billing
}

// Spent returns the sum of each account, by its key.
func (v View) Spent(accounts []Account) (map[string]catalog.Money, error) {
	reading, err := new(Tally).Update(v, accounts, nil)
	return reading.Spent, err
}

// Update returns the sums of these accounts, and forgets all others. After an error, the tally is as it was.
func (t *Tally) Update(v View, accounts []Account, claims []types.UID) (Reading, error) {
	edition, err := v.edition()
	if err != nil {
		return Reading{}, err
	}
	lastRunID, err := v.lastRunID()
	if err != nil {
		return Reading{}, err
	}
	last := *t
	if edition != last.edition || lastRunID < last.lastRunID {
		last = Tally{lastRunID: lastRunID}
	}

	pass := newTallyPass(accounts, last)
	if err := pass.readNewAccounts(v); err != nil {
		return Reading{}, err
	}
	if err := pass.readChanges(v, last); err != nil {
		return Reading{}, err
	}
	if err := pass.readClaims(v, claims); err != nil {
		return Reading{}, err
	}

	*t = Tally{edition: edition, lastRunID: lastRunID, changing: pass.changing, settled: map[string]catalog.Money{}}
	pass.reading.Spent = map[string]catalog.Money{}
	for key, sum := range pass.sums {
		t.settled[key] = sum.settled
		pass.reading.Spent[key] = sum.settled + sum.changing
	}
	return pass.reading, nil
}

// tallyPass is one update of a Tally.
type tallyPass struct {
	// sums goes by the accounts' keys, and owners by the text of ownerColumn.
	sums     map[string]*accountSum
	owners   map[string]tallyOwner
	changing []int64
	reading  Reading
}

// accountSum is an account's cost, in its final runs and in the others.
type accountSum struct {
	Account
	// isNew means that the last update did not have the account.
	isNew    bool
	settled  catalog.Money
	changing catalog.Money
}

// tallyOwner is an owner, with the accounts that it spends from.
type tallyOwner struct {
	Owner
	sums []*accountSum
}

func newTallyPass(accounts []Account, last Tally) *tallyPass {
	pass := &tallyPass{
		sums:    map[string]*accountSum{},
		owners:  map[string]tallyOwner{},
		reading: Reading{Booked: map[types.UID]Billing{}},
	}
	for _, account := range accounts {
		key := account.Key()
		settled, known := last.settled[key]
		pass.sums[key] = &accountSum{Account: account, isNew: !known, settled: settled}
	}
	return pass
}

// A tally reads few columns, as a quarter can have a million runs.
const (
	ownerColumn    = "json_array(pool, namespace, labels, namespace_labels)"
	billingColumns = "rate, started_at, through, minimum, prepaid"
	isFinal        = "outcome NOT IN ('', 'Vanished')"
)

// fields returns a pointer for each of billingColumns.
func (b *Billing) fields() []any {
	return []any{(*int64)(&b.Rate), (*unixMillis)(&b.Start), (*unixMillis)(&b.Through), (*durationMillis)(&b.Minimum), (*durationMillis)(&b.Prepaid)}
}

// readNewAccounts adds up the final runs of all new accounts, in one read of the time that they cover.
func (p *tallyPass) readNewAccounts(v View) error {
	covered := Span{From: AllTime().To, To: AllTime().From}
	for _, sum := range p.sums {
		if sum.isNew {
			covered = Span{From: earlier(covered.From, sum.Span.From), To: later(covered.To, sum.Span.To)}
		}
	}
	if covered.Length() <= 0 {
		return nil
	}

	var ownerText string
	var billing Billing
	fields := append(billing.fields(), &ownerText)
	scan := func(rows *sql.Rows) error {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		owner, err := p.ownerOf(ownerText)
		for _, sum := range owner.sums {
			if sum.isNew {
				sum.settled += billing.CostIn(sum.Span)
			}
		}
		return err
	}
	const query = "SELECT " + billingColumns + ", " + ownerColumn + " FROM runs WHERE " + runInSpan + " AND " + isFinal
	return v.eachRow(scan, query, spanArguments(covered)...)
}

// changedRun is a run that is new, can still change, or could at the last update.
type changedRun struct {
	Billing
	id int64
	// claim is empty for an orphan and for a volume.
	claim        types.UID
	final        bool
	isOpenVolume bool
}

func (p *tallyPass) readChanges(v View, last Tally) error {
	const query = "SELECT " + billingColumns + ", " + ownerColumn + `,
			id, IIF(kind = 'machine' AND orphan = '', claim_uid, ''), ` + isFinal + `, kind = 'volume' AND outcome = ''
		FROM runs WHERE id IN (
			SELECT id FROM runs WHERE id > ?
			UNION SELECT id FROM runs WHERE outcome = ''
			UNION SELECT id FROM runs WHERE outcome = 'Vanished'
			UNION SELECT value FROM json_each(?))`

	var ownerText string
	var run changedRun
	fields := append(run.fields(), &ownerText, &run.id, &run.claim, &run.final, &run.isOpenVolume)
	scan := func(rows *sql.Rows) error {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		owner, err := p.ownerOf(ownerText)
		p.addChanged(run, owner)
		return err
	}
	return v.eachRow(scan, query, last.lastRunID, jsonList(last.changing))
}

func (p *tallyPass) addChanged(run changedRun, owner tallyOwner) {
	if run.claim != "" {
		p.reading.Booked[run.claim] = run.Billing
	}
	if run.isOpenVolume {
		p.reading.Volumes = append(p.reading.Volumes, OpenVolume{Owner: owner.Owner, Billing: run.Billing})
	}
	if !run.final {
		p.changing = append(p.changing, run.id)
	}

	for _, sum := range owner.sums {
		switch {
		case !run.final:
			sum.changing += run.CostIn(sum.Span)
		case !sum.isNew:
			// A new account has had every final run already.
			sum.settled += run.CostIn(sum.Span)
		}
	}
}

// readClaims looks up the claims whose runs have been final for longer.
func (p *tallyPass) readClaims(v View, claims []types.UID) error {
	var missing []types.UID
	for _, claim := range claims {
		if _, found := p.reading.Booked[claim]; !found {
			missing = append(missing, claim)
		}
	}

	scan := func(rows *sql.Rows) error {
		var claim types.UID
		var billing Billing
		err := rows.Scan(append(billing.fields(), &claim)...)
		p.reading.Booked[claim] = billing
		return err
	}
	const query = "SELECT " + billingColumns + ", claim_uid FROM runs WHERE claim_uid IN (SELECT value FROM json_each(?)) AND orphan = ''"
	return v.eachRow(scan, query, jsonList(missing))
}

// ownerOf reads the text of ownerColumn. Many runs have one owner, so each is held against the selectors only once.
func (p *tallyPass) ownerOf(text string) (tallyOwner, error) {
	if owner, known := p.owners[text]; known {
		return owner, nil
	}
	var run Run
	var labels, namespaceLabels string
	err := json.Unmarshal([]byte(text), &[]any{&run.Pool, &run.Pod.Namespace, &labels, &namespaceLabels})
	err = errors.Join(err, (*jsonLabels)(&run.Labels).Scan(labels), (*jsonLabels)(&run.NamespaceLabels).Scan(namespaceLabels))

	owner := tallyOwner{Owner: run.Owner()}
	for _, sum := range p.sums {
		if owner.Matches(sum.Selector) {
			owner.sums = append(owner.sums, sum)
		}
	}
	p.owners[text] = owner
	return owner, err
}

// jsonList makes ids an argument for json_each.
func jsonList[ID ~int64 | ~string](ids []ID) string {
	// Numbers and strings can always be encoded.
	text, _ := json.Marshal(ids)
	return string(text)
}
