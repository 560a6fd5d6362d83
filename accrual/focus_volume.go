package accrual

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/nebula-gitops/nebula/catalog"
)

const gbMonths = "GB-Months"

// volumeCells returns, by column, the values in which a volume's row differs from a machine's.
func volumeCells(charge Charge) map[string]string {
	sku := charge.Provider + "/volume"
	service, subcategory := storageService(charge.Provider)
	hasUsage := charge.Volume.SizeGB > 0 && (!charge.Adjustment || charge.Rate.Priced())
	quantity := onlyIf(hasUsage, formatQuantity(charge.GBMonths()))

	return map[string]string{
		"ChargeDescription":   describeVolume(charge),
		"ListUnitPrice":       monthlyUnitPrice(charge.Run, cmp.Or(charge.ListRate, charge.Rate)),
		"ContractedUnitPrice": monthlyUnitPrice(charge.Run, charge.Rate),
		"PricingQuantity":     quantity,
		"PricingUnit":         onlyIf(hasUsage, gbMonths),
		"ConsumedQuantity":    quantity,
		"ConsumedUnit":        onlyIf(hasUsage, gbMonths),
		"ServiceCategory":     "Storage",
		"ServiceSubcategory":  subcategory,
		"ServiceName":         service,
		"ResourceName":        cmp.Or(charge.Volume.PVC, charge.Volume.PersistentVolume),
		"ResourceType":        "Volume",
		"SkuId":               sku,
		"SkuPriceId":          sku + "/" + cmp.Or(charge.Region, "any"),
		"SkuMeter":            "Storage Usage",
		"x_NodeClaimUid":      "",
	}
}

// ownVolumeCells are Nebula's own columns for volumes.
func ownVolumeCells(charge Charge) []cell {
	return []cell{
		{"x_VolumeCost", onlyIf(charge.Priced(), charge.Parts().Volume.String())},
		{"x_VolumeGb", onlyIf(charge.Volume.SizeGB > 0, strconv.Itoa(int(charge.Volume.SizeGB)))},
		{"x_PersistentVolume", charge.Volume.PersistentVolume},
	}
}

func describeVolume(charge Charge) string {
	description := "Estimated: volume"
	if charge.Volume.SizeGB > 0 {
		description += fmt.Sprintf(" of %d GB", charge.Volume.SizeGB)
	}
	if charge.Adjustment {
		description += ", adjusted"
	}
	return description
}

// monthlyUnitPrice turns the rate of a whole volume into the price of a GB-month. A priced volume has a size.
func monthlyUnitPrice(run Run, rate catalog.Rate) string {
	if !run.Priced() || run.Volume.SizeGB == 0 {
		return ""
	}
	return (rate / catalog.Rate(run.Volume.SizeGB)).PerMonth().String()
}

// storageService returns the name and the subcategory of a provider's volumes. In FOCUS a service has one
// category, so no name is that of the provider's machines.
func storageService(provider string) (string, string) {
	switch provider {
	case "aws":
		return "Amazon Elastic Block Store", "Block Storage"
	case "runpod":
		return "RunPod Network Volumes", "File Storage"
	case "modal":
		return "Modal Volumes", "File Storage"
	default:
		return provider + " volumes", "File Storage"
	}
}
