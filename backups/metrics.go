package backups

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics are those of the backups. They have no series while none is set up.
type Metrics struct {
	Up         *prometheus.GaugeVec
	LastBackup *prometheus.GaugeVec
}

// NewMetrics registers them.
func NewMetrics(registry prometheus.Registerer) Metrics {
	factory := promauto.With(registry)
	return Metrics{
		Up: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nebula_backup_up",
			Help: "1 if the last attempt to back the ledger up succeeded, and else 0.",
		}, nil),
		LastBackup: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nebula_last_backup_timestamp_seconds",
			Help: "When the ledger's newest copy in the bucket was taken.",
		}, nil),
	}
}
