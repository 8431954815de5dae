// Package modelcall reads what a row says of its model call beyond the usage columns, and finds the spans of a trace
// that report the same call.
//
// All of it is read from the row, so a stored row is priced again exactly as a new one is priced.
package modelcall

import (
	"cmp"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// The span attributes that hold each fact, the preferred one first.
var (
	requestedModelKeys = []string{"gen_ai.request.model", "ai.model.id", "llm.request.model"}
	responseIDKeys     = []string{"gen_ai.response.id", "ai.response.id", "llm.response.id"}
	frameworkCostKeys  = []string{
		"gen_ai.cost.total_cost", "gen_ai.usage.total_cost", "operation.cost", "litellm.cost.total", "cost_usd",
	}
	servedKeys = map[string][]string{
		usage.ServiceTier: {
			"openai.response.service_tier", "gen_ai.openai.response.service_tier", "gen_ai.response.service_tier",
			"anthropic.response.service_tier", "gen_ai.usage.service_tier", "llm.response.service_tier",
		},
		usage.Speed: {"gen_ai.usage.speed", "speed"},
	}
	requestedKeys = map[string][]string{
		usage.ServiceTier: {"openai.request.service_tier", "gen_ai.openai.request.service_tier"},
	}
)

// Facts is a view of a span's or an observation's row. It parses a column only when a fact needs it.
type Facts struct {
	output, parameters string
	parsedParameters   jsonv.Value

	// A span has flattened metadata in two lists. An observation has a map, whose attributes are one JSON object.
	names, values []string
	metadata      row.Map[string]
	attributes    jsonv.Value
}

// FactsOfEvent returns the view of a span.
func FactsOfEvent(e *row.Event) Facts {
	return Facts{output: e.Output, parameters: e.ModelParameters, names: e.MetadataNames, values: e.MetadataValues}
}

// FactsOfObservation returns the view of an observation.
func FactsOfObservation(o *row.Observation) Facts {
	return Facts{output: row.Text(o.Output), parameters: row.Text(o.ModelParameters), metadata: o.Metadata}
}

// Metadata returns the value of a metadata name as it is stored, or "".
func (f *Facts) Metadata(name string) string {
	for i := range f.names {
		if f.names[i] == name {
			return f.values[i]
		}
	}
	value, _ := f.metadata.Get(name)
	return value
}

// attribute returns the first of some span attributes that the row has, or "".
func (f *Facts) attribute(keys []string) string {
	const prefix = "attributes."
	if !f.attributes.Present() && len(f.metadata) > 0 {
		f.attributes = jsonv.NewString(f.Metadata("attributes")).Parsed()
	}
	for _, key := range keys {
		for i, name := range f.names {
			if len(name) == len(prefix)+len(key) && name[len(prefix):] == key && name[:len(prefix)] == prefix {
				return f.values[i]
			}
		}
		if v := f.attributes.Get(key); v.IsSet() {
			return v.Text()
		}
	}
	return ""
}

// parameter returns a top-level model parameter that is a string, a number or a boolean, or "".
func (f *Facts) parameter(key string) string {
	if !f.parsedParameters.Present() {
		quoted := jsonv.AppendQuoted(make([]byte, 0, 64), key)
		if !strings.Contains(f.parameters, string(quoted)) {
			return ""
		}
		f.parsedParameters = jsonv.NewString(f.parameters).Parsed()
	}
	if v := f.parsedParameters.Get(key); v.IsSet() && v.Kind() < jsonv.Array {
		return v.Text()
	}
	return ""
}

// RequestedModel returns the model that the application asked for, or "". The row's own model is the one that answered.
func (f *Facts) RequestedModel() string {
	if model := f.attribute(requestedModelKeys); model != "" {
		return model
	}
	if model := f.parameter("model"); model != "" {
		return model
	}
	return f.Metadata("ls_model_name") // LangChain's name for it
}

// Parameter returns the value of a model parameter. The service tier and the speed are those that served the call,
// because a provider may serve another than was asked for.
func (f *Facts) Parameter(key string, details row.Map[uint64]) string {
	if attributes, choosesPrice := servedKeys[key]; choosesPrice {
		served := cmp.Or(f.attribute(attributes), usage.Served(details, key), f.inResponse(key))
		if served != "" {
			return strings.ToLower(served)
		}
	}
	return cmp.Or(f.parameter(key), f.attribute(requestedKeys[key]))
}

// FrameworkCost returns the total cost that the framework worked out. Frameworks report 0 for a model that they have
// no price for, so only an amount above 0 counts.
func (f *Facts) FrameworkCost(adjusted *row.Adjustments) (row.Money, bool) {
	amount, ok := usage.ParseDecimal(f.attribute(frameworkCostKeys))
	if !ok {
		return 0, false
	}
	cost := amount.Times(1, adjusted)
	return cost, cost > 0
}

// ResponseID returns the provider's id of the response, or "".
func (f *Facts) ResponseID() string {
	if id := f.attribute(responseIDKeys); id != "" {
		return id
	}
	return f.idOfOutput()
}

// idOfOutput returns the id of an output that is a whole response of OpenAI or Anthropic. Such an output starts
// with its id, so there is no need to parse it.
func (f *Facts) idOfOutput() string {
	rest, found := strings.CutPrefix(f.output, `{"id":`)
	if !found {
		return ""
	}
	id := leadingString(rest)
	for _, prefix := range [...]string{"chatcmpl-", "resp_", "msg_"} {
		if strings.HasPrefix(id, prefix) {
			return id
		}
	}
	return ""
}

// inResponse returns a field of an output that is a whole response. The model's own text is escaped in it, and so
// cannot pass for a field.
func (f *Facts) inResponse(key string) string {
	if f.idOfOutput() == "" {
		return ""
	}
	field := `"` + key + `":`
	at := strings.LastIndex(f.output, field)
	if at < 0 {
		return ""
	}
	return leadingString(f.output[at+len(field):])
}

// leadingString returns the content of the JSON string that text starts with, or "".
func leadingString(text string) string {
	rest, found := strings.CutPrefix(strings.TrimLeft(text, " "), `"`)
	if !found {
		return ""
	}
	content, _, _ := strings.Cut(rest, `"`)
	return content
}
