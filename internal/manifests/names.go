package manifests

import (
	"fmt"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/sources"
)

// doubtNames warns of each provider, region and GPU that is not known to exist. These
// are no faults, as a cloud may have something newer than this release of Nebula.
func doubtNames(snapshot sources.Snapshot) sources.Faults {
	var warnings sources.Faults
	for _, file := range snapshot.Catalog {
		for _, doubt := range file.Doubts() {
			warnings = append(warnings, sources.Fault{File: file.Source, Line: doubt.Line, Message: doubt.Message})
		}
	}

	prices := catalog.New(snapshot.Catalog...)
	for _, object := range snapshot.Objects {
		var pool v1alpha1.NodePool
		if object.GetKind() == "NodePool" && !warnings.Full() && object.Decode(&pool) == nil {
			warnings = append(warnings, doubtPool(object, &pool, prices)...)
		}
	}
	return append(warnings, doubtBudgets(snapshot)...)
}

// doubtBudgets warns of each pool that a Budget selects, and that the revision lacks. Another source may have it.
func doubtBudgets(snapshot sources.Snapshot) sources.Faults {
	pools := snapshot.Pools()
	var warnings sources.Faults
	for _, object := range snapshot.Objects {
		var budget v1alpha1.Budget
		if object.GetKind() != "Budget" || warnings.Full() || object.Decode(&budget) != nil {
			continue
		}
		for i, pool := range budget.Spec.Selector.Pools {
			if pools[pool] == nil {
				warnings = append(warnings, object.Fault(fmt.Sprintf("spec.selector.pools[%d]", i), fmt.Sprintf("this folder has no NodePool %q", pool)))
			}
		}
	}
	return warnings
}

func doubtPool(object sources.Object, pool *v1alpha1.NodePool, prices *catalog.Catalog) sources.Faults {
	var warnings sources.Faults
	for i, provider := range pool.Spec.Providers {
		if err := catalog.CheckProvider(provider.Name); err != nil {
			warnings = append(warnings, object.Fault(fmt.Sprintf("spec.providers[%d].name", i), err.Error()))
		}
		for j, region := range provider.Regions {
			if err := prices.CheckRegion(provider.Name, region); err != nil {
				warnings = append(warnings, object.Fault(fmt.Sprintf("spec.providers[%d].regions[%d]", i, j), err.Error()))
			}
		}
	}
	return warnings
}
