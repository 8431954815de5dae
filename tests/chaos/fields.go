package main

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// fields is a row by column, each value as the checker's queries print it. A null or empty value is absent or "".
type fields = map[string]string

func stamp(t time.Time) string { return strconv.FormatInt(t.UnixMicro(), 10) }

func flagText(value bool) string {
	if value {
		return "true"
	}
	return ""
}

// storedText returns what a row holds of a text: the text, or the token of the medium to which it has overflowed.
func storedText(text string) string {
	if len(text) <= fieldLimit {
		return text
	}
	hash := sha256.Sum256([]byte(text))
	id := base64.URLEncoding.EncodeToString(hash[:])[:22]
	return "@@@langfuseMedia:type=text/plain|id=" + id + "|source=field_size_limit@@@"
}

func list(items []string) string { return strings.Join(items, " ") }

// pairs prints a map in the order of its keys.
func pairs(m fields) string {
	var items []string
	for key, value := range m {
		items = append(items, key+"="+value)
	}
	slices.Sort(items)
	return list(items)
}

func jsonText(value any) string {
	text, _ := json.Marshal(value) // Only maps and structs of strings and numbers come here.
	return string(text)
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// model is the name under which each tenant has its prices.
const model = "chaos-model"

type usage struct {
	Input  int `json:"input"`
	Output int `json:"output"`
}

func (s *story) newUsage() *usage { return &usage{1 + s.random.IntN(5000), 1 + s.random.IntN(500)} }

// price fills in the model, usage and cost of a row. Without reported usage, each word counts as a token.
func (t *tenant) price(row fields, reported *usage) {
	used := usage{len(strings.Fields(row["input"])), len(strings.Fields(row["output"]))}
	if reported != nil {
		used = *reported
		provided := fields{"input": strconv.Itoa(used.Input), "output": strconv.Itoa(used.Output)}
		row["provided_usage_details"] = pairs(provided)
	}
	input := used.Input * t.inputPrice
	output := used.Output * t.outputPrice
	counts := fields{"input": strconv.Itoa(used.Input), "total": strconv.Itoa(used.Input + used.Output)}
	costs := fields{"input": dollars(input), "total": dollars(input + output)}
	if used.Output > 0 {
		counts["output"] = strconv.Itoa(used.Output)
		costs["output"] = dollars(output)
		row["calculated_output_cost"] = costs["output"]
	}
	maps.Copy(row, fields{
		"provided_model_name":     model,
		"model_id":                t.modelID,
		"usage_pricing_tier_id":   t.tierID,
		"usage_pricing_tier_name": t.tierName,
		"usage_details":           pairs(counts),
		"cost_details":            pairs(costs),
		"total_cost":              costs["total"],
		"calculated_input_cost":   costs["input"],
		"calculated_total_cost":   costs["total"],
	})
}

func dollars(millionths int) string {
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%06d", millionths/1e6, millionths%1e6), "0"), ".")
}
