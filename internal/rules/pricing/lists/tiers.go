package lists

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// service is a way to run a call that has prices of its own, and the model parameter that shows it.
type service struct {
	title     string
	parameter string
	values    []string
}

var services = map[string]service{
	"batch":     {"Batch", "service_tier", []string{"batch"}},
	"flex":      {"Flex", "service_tier", []string{"flex"}},
	"priority":  {"Priority", "service_tier", []string{"fast", "priority"}},
	"ultrafast": {"Ultrafast", "service_tier", []string{"ultrafast"}},
	"speed":     {"Fast mode", "speed", []string{"fast"}},
}

// serviceOf returns the service that a parameter's value stands for, or "".
func serviceOf(parameter, value string) string {
	for name, s := range services {
		if s.parameter == parameter && slices.Contains(s.values, value) {
			return name
		}
	}
	return ""
}

// inputKeys matches the usage keys that count towards the length of the input.
const inputKeys = "input|prompt|cache"

// tiers returns the tiers of a model with these prices.
func (s sheet) tiers(modelID string) []pricing.Tier {
	var tiers []pricing.Tier
	for _, l := range s.levels() {
		tiers = append(tiers, s.tier(modelID, l))
	}
	return numbered(tiers)
}

// numbered sets the priorities of tiers that are in the order in which they must be tried.
func numbered(tiers []pricing.Tier) []pricing.Tier {
	for i := range tiers {
		if !tiers[i].IsDefault {
			tiers[i].Priority = i + 1
		}
	}
	return tiers
}

func (s sheet) tier(modelID string, l level) pricing.Tier {
	tier := pricing.Tier{ID: modelID + "_tier", Prices: s.tierPrices(l)}
	var titles []string
	if l.service != "" {
		service := services[l.service]
		titles = append(titles, service.title)
		tier.ID += "_" + l.service
		tier.Conditions = append(tier.Conditions, pricing.Condition{
			Source: "model_parameters", Key: service.parameter, Operator: "in", Values: service.values,
		})
	}
	if l.above > 0 {
		titles = append(titles, fmt.Sprintf("Large context (>%gK)", float64(l.above)/1000))
		tier.ID += fmt.Sprint("_", l.above)
		tier.Conditions = append(tier.Conditions, pricing.Condition{
			UsagePattern: inputKeys, Operator: "gt", Value: float64(l.above),
		})
	}
	tier.Name = strings.Join(titles, " · ")
	if titles == nil {
		tier.ID, tier.Name, tier.IsDefault = modelID+"_tier_default", "Standard", true
	}
	return tier
}

func (s sheet) tierPrices(l level) map[string]usage.Decimal {
	prices := map[string]usage.Decimal{}
	for _, key := range s.keys() {
		prices[key] = perToken(s.price(slot{l, key}))
	}
	return prices
}

// sheetOf returns a model's prices, each under the usual name of its key.
func sheetOf(m pricing.Model) sheet {
	s := sheet{}
	for _, tier := range m.Tiers {
		l, known := levelOf(tier)
		if !known {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(tier.Prices)) {
			at := slot{l, usualKey(key)}
			if at.key == key || (at.key != "" && !s.has(at)) {
				s[at] = perMillion(tier.Prices[key])
			}
		}
	}
	s.dropRedundant()
	return s
}

// usualKey returns the name under which a sheet holds a key's price, or "" for a breakdown that needs none.
func usualKey(key string) string {
	switch quantity := usage.QuantityOf(key); quantity {
	case usage.Total, usage.InputText:
		return input
	case usage.OutputText:
		return output
	case usage.Custom, usage.NotTokens:
		return key
	default:
		return quantity.Key()
	}
}

// levelOf returns the level that a tier stands for, if its conditions are those of one.
func levelOf(tier pricing.Tier) (level, bool) {
	var l level
	for _, c := range tier.Conditions {
		switch {
		case c.Source == "" && c.Operator == "gt":
			l.above = int(c.Value)
		case len(c.Values) > 0 && serviceOf(c.Key, c.Values[0]) != "":
			l.service = serviceOf(c.Key, c.Values[0])
		default:
			return level{}, false
		}
	}
	return l, true
}
