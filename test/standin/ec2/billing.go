package ec2

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/test/standin/host"
)

// These are AWS's prices in us-east-1.
const (
	gp3PricePerGBMonth = 0.08
	addressPerHour     = 0.005
	transferPerGB      = 0.09
)

const (
	minimumBilled = time.Minute
	// gbSent is what each instance is taken to send to the internet in each hour that it runs.
	gbSent = 0.002

	computeService = "Amazon Elastic Compute Cloud"
)

// focusColumns are some of those in the table FOCUS_1_0_AWS.
var focusColumns = []string{
	"BilledCost", "BillingCurrency", "BillingPeriodEnd", "BillingPeriodStart", "ChargeCategory", "ChargePeriodEnd", "ChargePeriodStart",
	"EffectiveCost", "PricingCategory", "PricingQuantity", "PricingUnit", "ResourceId", "ServiceCategory", "ServiceName", "Tags",
}

// usage is one row of the bill.
type usage struct {
	resource string
	service  string
	category string
	hour     time.Time
	quantity float64
	unit     string
	price    float64
	spot     bool
	tags     map[string]string
}

func monthOf(moment time.Time) time.Time {
	return time.Date(moment.Year(), moment.Month(), 1, 0, 0, 0, 0, time.UTC)
}

// gbMonths goes by the days that the month really has.
func gbMonths(sizeGB int, hour time.Time, used time.Duration) float64 {
	month := monthOf(hour)
	return float64(sizeGB) * used.Hours() / month.AddDate(0, 1, 0).Sub(month).Hours()
}

// bill returns all usage so far. Another tenant's instance is on it too.
func (s *Server) bill() []usage {
	lastHour := time.Now().UTC().Truncate(time.Hour)
	rows := []usage{{resource: "i-0ther7enant", service: computeService, category: "Compute", hour: lastHour, quantity: 1, unit: "Hours", price: 0.096}}
	for _, m := range s.machines {
		rows = append(rows, s.billMachine(m)...)
	}

	for _, record := range s.Engine.Storage.Volumes() {
		volume := s.volumes[slices.IndexFunc(s.volumes, func(v *Volume) bool { return v.ID == record.ID })]
		for hour, used := range host.Hours(record.CreatedAt, record.DeletedAt) {
			rows = append(rows, storageUsage(volume.ID, volume.SizeGiB, hour, used, volume.Tags))
		}
	}
	return rows
}

func storageUsage(id string, sizeGB int, hour time.Time, used time.Duration, tags map[string]string) usage {
	quantity := gbMonths(sizeGB, hour, used)
	return usage{resource: id, service: computeService, category: "Storage", hour: hour, quantity: quantity, unit: "GB-Months", price: gp3PricePerGBMonth, tags: tags}
}

// billMachine charges by the second, and for a minute at least. The root volume and the address have ids of their own.
func (s *Server) billMachine(m *Machine) []usage {
	if m.Started.IsZero() {
		return nil
	}
	from := m.Started.Truncate(time.Second)
	length := max(cmp.Or(m.Ended, time.Now()).Truncate(time.Second).Sub(from), minimumBilled)
	waived := m.IsSpot() && m.Reason == SpotInterruption && length < time.Hour
	suffix := strings.TrimPrefix(m.ID, "i-")
	// A size that is missing reads as 0, which costs nothing.
	rootGB, _ := strconv.Atoi(m.Request.Get("BlockDeviceMapping.1.Ebs.VolumeSize"))

	var rows []usage
	for hour, used := range host.Hours(from, from.Add(length)) {
		instance := usage{resource: m.ID, service: computeService, category: "Compute", hour: hour, tags: m.tagsOf("instance")}
		transfer := instance
		transfer.quantity = gbSent
		transfer.unit = "GB"
		transfer.price = transferPerGB
		rows = append(rows, transfer, storageUsage("vol-"+suffix, rootGB, hour, used, m.tagsOf("volume")))

		if !waived {
			instance.quantity = used.Hours()
			instance.unit = "Hours"
			instance.price = s.priceOf(m)
			instance.spot = m.IsSpot()
			rows = append(rows, instance)
		}
		if m.PublicIP != "" {
			rows = append(rows, usage{
				resource: "arn:aws:ec2:" + m.Region + ":123456789012:network-interface/eni-" + suffix,
				service:  "Amazon Virtual Private Cloud", category: "Networking",
				hour: hour, quantity: used.Hours(), unit: "Hours", price: addressPerHour, tags: m.tagsOf("network-interface"),
			})
		}
	}
	return rows
}

func (s *Server) priceOf(m *Machine) float64 {
	instanceType := m.Request.Get("InstanceType")
	text := s.settings.OnDemand[instanceType+" "+m.Region]
	if m.IsSpot() {
		text = s.settings.Spot[instanceType+" "+m.Zone]
	}
	price, err := strconv.ParseFloat(text, 64)
	if err != nil {
		s.t.Errorf("the settings have no price for %s in %s, with Spot %t", instanceType, m.Zone, m.IsSpot())
	}
	return price
}

// tagsOf returns those that the launch gave to one type of resource.
func (m *Machine) tagsOf(resourceType string) map[string]string {
	tags := map[string]string{}
	for i := 1; m.Request.Has(fmt.Sprintf("TagSpecification.%d.ResourceType", i)); i++ {
		specification := fmt.Sprintf("TagSpecification.%d.", i)
		if m.Request.Get(specification+"ResourceType") != resourceType {
			continue
		}
		for j := 1; m.Request.Has(fmt.Sprintf("%sTag.%d.Key", specification, j)); j++ {
			tag := fmt.Sprintf("%sTag.%d.", specification, j)
			tags[m.Request.Get(tag+"Key")] = m.Request.Get(tag + "Value")
		}
	}
	return tags
}

// cells shows only the tags that are activated for cost allocation.
func (u usage) cells(activeTags []string) []string {
	shown := map[string]string{}
	for key, value := range u.tags {
		if slices.Contains(activeTags, key) {
			shown["user:"+key] = value
		}
	}
	// A map of strings always encodes.
	tags, _ := json.Marshal(shown)

	const layout = "2006-01-02T15:04:05.000Z"
	month := monthOf(u.hour)
	cost := strconv.FormatFloat(u.quantity*u.price, 'E', 10, 64)
	pricing := "Standard"
	if u.spot {
		pricing = "Dynamic"
	}
	return []string{
		cost, "USD", month.AddDate(0, 1, 0).Format(layout), month.Format(layout), "Usage", u.hour.Add(time.Hour).Format(layout), u.hour.Format(layout),
		cost, pricing, strconv.FormatFloat(u.quantity, 'f', 10, 64), u.unit, u.resource, u.category, u.service, string(tags),
	}
}
