package accrual

import (
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// SpotHistory counts a provider's Spot runs, and those of them that the cloud took back.
type SpotHistory struct {
	Runs      int
	Preempted int
	Hours     float64
}

// SpotHistory counts the runs that lasted beyond a time.
func (v View) SpotHistory(provider string, since time.Time) (SpotHistory, error) {
	const query = `
		SELECT COUNT(*), COUNT(*) FILTER (WHERE outcome = ?), TOTAL(through - started_at) / 3600000 FROM runs
		WHERE through >= ? AND provider = ? AND capacity_type = ? AND started AND orphan = ''`

	var history SpotHistory
	row := v.queryRow(query, v1alpha1.ReasonPreempted, unixMillis(since), provider, v1alpha1.Spot)
	err := row.Scan(&history.Runs, &history.Preempted, &history.Hours)
	return history, err
}
