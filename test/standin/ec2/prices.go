package ec2

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const spotPriceFormat = "<item><instanceType>%s</instanceType><availabilityZone>%s</availabilityZone><spotPrice>%s</spotPrice></item>"

// productFormat takes an instance type, a region and a price. It has a reserved price too, which a reader must ignore.
const productFormat = `{"product":{"attributes":{"instanceType":%q,"regionCode":%q}},
	"terms":{"OnDemand":{"A.B":{"priceDimensions":{"A.B.C":{"unit":"Hrs","pricePerUnit":{"USD":%q}}}}},
	"Reserved":{"A.D":{"priceDimensions":{"A.D.E":{"unit":"Quantity","pricePerUnit":{"USD":"900"}}}}}}}`

// spotPrices returns the prices, in the call's region, of the instance types that the call names.
func (s *Server) spotPrices(c call) reply {
	form := string(c.body) + "&"
	var items strings.Builder
	for market, price := range s.settings.Spot {
		instanceType, zone, _ := strings.Cut(market, " ")
		if strings.HasPrefix(zone, c.region) && strings.Contains(form, "="+instanceType+"&") {
			fmt.Fprintf(&items, spotPriceFormat, instanceType, zone, price)
		}
	}
	return success("<R><spotPriceHistorySet>" + items.String() + "</spotPriceHistorySet></R>")
}

// products returns the on-demand prices of the instance types that the call names, one on each page.
// A page's token is the key of its price.
func (s *Server) products(c call) reply {
	var request struct{ NextToken string }
	_ = json.Unmarshal(c.body, &request)

	var page struct {
		NextToken string   `json:",omitempty"`
		PriceList []string `json:",omitempty"`
	}
	for _, key := range slices.Sorted(maps.Keys(s.settings.OnDemand)) {
		instanceType, region, _ := strings.Cut(key, " ")
		if key > request.NextToken && bytes.Contains(c.body, []byte(`"`+instanceType+`"`)) {
			page.NextToken = key
			page.PriceList = []string{fmt.Sprintf(productFormat, instanceType, region, s.settings.OnDemand[key])}
			break
		}
	}
	text, _ := json.Marshal(page)
	return success(string(text))
}
