package usage

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// The model parameters that choose a price, and that a provider reports in its usage as they were served.
const (
	ServiceTier = "service_tier"
	Speed       = "speed"
)

// servedValues are the values of those parameters that change a price.
var servedValues = []string{"flex", "priority", "batch", "scale", "fast"}

// settingKey reports whether a member of a usage object says how the call was served, as Anthropic's service_tier
// does. Usage holds only counts, so a value that changes the price is kept as a key, such as service_tier_batch.
func settingKey(m jsonv.Member) (key string, isSetting bool) {
	parameter := ServiceTier
	switch m.Key {
	case ServiceTier, "serviceTier", "traffic_type", "trafficType":
	case Speed:
		parameter = Speed
	default:
		return "", m.Key == "inference_geo"
	}
	if m.Value.Kind() != jsonv.String {
		return "", false
	}
	value := strings.ToLower(m.Value.Str())
	value = value[strings.LastIndexByte(value, '_')+1:] // Vertex AI says ON_DEMAND_FLEX.
	if !slices.Contains(servedValues, value) {
		return "", true
	}
	return parameter + "_" + value, true
}

// AddServed notes how a usage object says that its call was served.
func (r *Report) AddServed(object jsonv.Value) {
	for _, m := range object.Members() {
		if key, _ := settingKey(m); key != "" {
			r.Add(key, Custom, 0, Beside)
		}
	}
}

// TierKey returns the usage key for a breakdown of a side that LangChain names after the service tier, as in
// input_token_details.flex. For any other name it returns "".
func TierKey(q Quantity, name string) string {
	value := name[strings.LastIndexAny(name, "._")+1:]
	if !slices.Contains(servedValues, value) {
		return ""
	}
	return q.Side().Key() + "_" + value
}

// Served returns the value of ServiceTier or Speed that usage keys name, or "".
// LangChain names the tier in the keys of its counts, as in input_flex and output_priority_reasoning.
func Served(details row.Map[uint64], parameter string) string {
	prefixes := []string{parameter + "_"}
	if parameter == ServiceTier {
		prefixes = []string{"service_tier_", "input_", "output_"}
	}
	for _, e := range details {
		for _, prefix := range prefixes {
			rest, found := strings.CutPrefix(e.Key, prefix)
			value, _, _ := strings.Cut(rest, "_")
			if found && slices.Contains(servedValues, value) {
				return value
			}
		}
	}
	return ""
}
