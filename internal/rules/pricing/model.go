package pricing

import (
	"encoding/json"
	"time"

	"github.com/tracefold/tracefold/internal/rules/usage"
)

// Model says what the calls to some model names cost, and how their tokens are counted.
// Its JSON form is how the catalog stores it. A Model that a Book was given or returned must not be changed.
type Model struct {
	ID string `json:"id"`
	// ProjectID is empty for a model that every project has.
	ProjectID string `json:"projectId,omitempty"`
	// Name is only a label. Pattern is the regular expression that picks the model names.
	Name    string `json:"modelName"`
	Pattern string `json:"matchPattern"`
	// StartDate, if set, keeps the model from pricing calls that started earlier.
	StartDate *time.Time `json:"startDate,omitempty"`
	// Hours, if set, keep the model from pricing calls that started at other times of the day.
	Hours []Hours `json:"hours,omitempty"`
	// Unit is only a label.
	Unit            string          `json:"unit,omitempty"`
	Tokenizer       string          `json:"tokenizerId,omitempty"`
	TokenizerConfig json.RawMessage `json:"tokenizerConfig,omitempty"`
	CreatedAt       time.Time       `json:"createdAt,omitzero"`
	UpdatedAt       time.Time       `json:"updatedAt,omitzero"`
	Tiers           []Tier          `json:"pricingTiers"`
}

// Tier is a set of prices. The first tier by priority whose conditions all hold applies, or else the default one.
type Tier struct {
	ID         string      `json:"id"`
	Name       string      `json:"name"`
	IsDefault  bool        `json:"isDefault"`
	Priority   int         `json:"priority"`
	Conditions []Condition `json:"conditions,omitempty"`
	// Prices gives the US dollars for one unit of each usage key.
	Prices map[string]usage.Decimal `json:"prices"`
}

// Condition tests a call's usage or, if Source is set, one of its attributes.
type Condition struct {
	Operator string `json:"operator"`

	// The sum of the usage keys that UsagePattern matches is compared with Value.
	UsagePattern  string  `json:"usageDetailPattern,omitempty"`
	CaseSensitive bool    `json:"caseSensitive,omitempty"`
	Value         float64 `json:"value,omitempty"`

	// Key of Source must hold one of Values.
	Source string   `json:"source,omitempty"`
	Key    string   `json:"key,omitempty"`
	Values []string `json:"values,omitempty"`
}

const (
	sourceParameters = "model_parameters"
	sourceMetadata   = "metadata"
	operatorIn       = "in"

	inputKey  = usage.InputKey
	outputKey = usage.OutputKey
	totalKey  = usage.TotalKey

	defaultTierName = "Standard"
)

// API returns the model as /api/public/models gives it, for encoding/json.
func (m Model) API() any {
	type object = map[string]any
	reply := object{
		"id": m.ID, "modelName": m.Name, "matchPattern": m.Pattern, "startDate": nil, "unit": orNull(m.Unit),
		"tokenizerId": orNull(m.Tokenizer), "tokenizerConfig": m.TokenizerConfig, "createdAt": apiTime(m.CreatedAt),
		"isLangfuseManaged": m.ProjectID == "", "scope": "PROJECT",
		"inputPrice": nil, "outputPrice": nil, "totalPrice": nil,
	}
	if m.ProjectID == "" {
		reply["scope"] = "LANGFUSE"
	}
	if m.StartDate != nil {
		reply["startDate"] = apiTime(*m.StartDate)
	}
	prices := object{}
	tiers := []object{}
	for _, t := range byPriority(m.Tiers) {
		conditions := []object{}
		for _, c := range t.Conditions {
			conditions = append(conditions, c.api())
		}
		tiers = append(tiers, object{
			"id": t.ID, "name": t.Name, "isDefault": t.IsDefault, "priority": t.Priority,
			"conditions": conditions, "prices": t.Prices,
		})
		if !t.IsDefault {
			continue
		}
		for key, price := range t.Prices {
			prices[key] = object{"price": price}
			if key == inputKey || key == outputKey || key == totalKey {
				reply[key+"Price"] = price
			}
		}
	}
	reply["prices"] = prices
	reply["pricingTiers"] = tiers
	return reply
}

func (c *Condition) api() map[string]any {
	if c.Source != "" {
		return map[string]any{"source": c.Source, "key": c.Key, "operator": c.Operator, "values": c.Values}
	}
	return map[string]any{
		"usageDetailPattern": c.UsagePattern, "caseSensitive": c.CaseSensitive,
		"operator": c.Operator, "value": c.Value,
	}
}

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func apiTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
