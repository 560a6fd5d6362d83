package accrual

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// CheckCostLabels refuses label keys that are invalid, or that a grouping or a metric could not tell apart.
func CheckCostLabels(keys []string) error {
	keysByMetricLabel := map[string]string{}
	for _, key := range keys {
		if faults := validation.IsQualifiedName(key); len(faults) > 0 {
			return fmt.Errorf("%q is not a label key: %s", key, strings.Join(faults, "; "))
		}
		if isBuiltInDimension(key) {
			return fmt.Errorf("every run already has a %s, which would hide the label: use a key with a prefix", key)
		}

		metricLabel := MetricLabel(key)
		if other, taken := keysByMetricLabel[metricLabel]; taken {
			return fmt.Errorf("%s and %s would share the metric label %s", other, key, metricLabel)
		}
		keysByMetricLabel[metricLabel] = key
	}
	return nil
}

// MetricLabel returns a cost label's name in a metric.
func MetricLabel(key string) string {
	return "label_" + strings.NewReplacer(".", "_", "/", "_", "-", "_").Replace(key)
}
