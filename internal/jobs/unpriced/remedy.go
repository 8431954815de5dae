package unpriced

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/pricing/tokens"
)

// Placeholder stands in a command for the price of a million units, which only the operator knows.
const Placeholder = "DOLLARS"

// Remedy says why calls have no cost, and what gives them one.
type Remedy struct {
	Advice string `json:"advice"`
	// Commands are lines for a POSIX shell, to be run in order. It is never nil.
	Commands []string `json:"commands"`
}

type adviser struct {
	prices *pricing.Book
	// besideLangfuse says that Langfuse keeps the prices, so that no command can set one.
	besideLangfuse bool
	dataDir        string
}

// gap is what today's prices lack to give a group's calls a cost.
type gap struct {
	keys      []string
	tokenizer bool
}

func (a adviser) remedy(group avro.UnpricedGroup) Remedy {
	switch group.Cause {
	case NoModel:
		return Remedy{"The calls have tokens but no model name. Have the application send one.", a.showCall(group)}
	case NameTooLong:
		advice := fmt.Sprintf("The name has more than %d bytes. Have the application send the model's own, "+
			"or add a model whose pattern matches it and reprice.", maxNameBytes)
		return Remedy{advice, a.showCall(group)}
	}

	reprice := a.command("reprice", group, "--model", shellWord(Escape(group.Model)), "--unpriced")
	missing := a.gapOf(group)
	if len(missing.keys) == 0 && !missing.tokenizer {
		return Remedy{"The model has a price now. The stored calls wait to be repriced.", []string{reprice}}
	}
	advice := explain(group, missing)
	if a.besideLangfuse {
		advice += " Define the model in Langfuse's project settings, with the pattern " + exactPattern(group.Model) +
			" and " + missing.inWords() + ". Then reprice."
		return Remedy{advice, []string{reprice}}
	}
	setPrice := a.command("prices set "+shellWord(Escape(group.Model)), group, missing.flags()...)
	return Remedy{advice, []string{setPrice, reprice}}
}

func explain(group avro.UnpricedGroup, missing gap) string {
	const uncounted = "Have the application send usage, or let a tokenizer estimate it."
	switch {
	case group.Cause == NoUsage:
		return "The calls came without usage, and the model has no tokenizer. " + uncounted
	case group.Cause == UsageNotPriced && slices.Equal(missing.keys, []string{totalKey}):
		return "The calls give only a total, which the model does not price. " +
			"Have the application send input and output, or price such totals."
	case group.Cause == UsageNotPriced:
		return "The model prices none of the usage that the calls give."
	case missing.tokenizer:
		return "No price matches this name, and calls came without usage. " + uncounted
	default:
		return "No price matches this name."
	}
}

// gapOf prices a sample call for each of the group's usage keys, so that it asks for no price that is there already.
func (a adviser) gapOf(group avro.UnpricedGroup) gap {
	model, matched := a.prices.Match(group.ProjectID, group.Model, group.FirstStart.Std())
	if matched && isFree(model) {
		return gap{}
	}
	missing := gap{tokenizer: group.Uncounted && model.Tokenizer == ""}
	for _, key := range group.UsageKeys {
		// The keys are sorted, so a side comes before its parts, which its price will cover.
		side, _, _ := strings.Cut(key, "_")
		if (side == inputKey || side == outputKey) && slices.Contains(missing.keys, side) {
			continue
		}
		call := row.Event{ProjectID: group.ProjectID, ProvidedModelName: group.Model, StartTime: group.FirstStart}
		call.ProvidedUsageDetails = row.Map[uint64]{{Key: key, Value: 1}}
		a.prices.PriceEvent(&call, false)
		if len(call.CostDetails) == 0 {
			missing.keys = append(missing.keys, key)
		}
	}
	return missing
}

func (g gap) flags() []string {
	var flags []string
	for _, key := range g.keys {
		if key == inputKey || key == outputKey || key == totalKey {
			flags = append(flags, "--"+key, Placeholder)
		} else {
			flags = append(flags, "--price", shellWord(Escape(key))+"="+Placeholder)
		}
	}
	if g.tokenizer {
		flags = append(flags, "--tokenizer", tokens.OpenAI)
	}
	return flags
}

func (g gap) inWords() string {
	var words []string
	for _, key := range g.keys {
		words = append(words, "a price for "+Escape(key))
	}
	if g.tokenizer {
		words = append(words, "a tokenizer")
	}
	return strings.Join(words, ", ")
}

// showCall returns the command that prints one of the calls as it was sent, if its ids can be written in one.
func (a adviser) showCall(group avro.UnpricedGroup) []string {
	if group.SpanID == "" || Escape(group.SpanID) != group.SpanID || Escape(group.TraceID) != group.TraceID {
		return []string{}
	}
	return []string{a.command("raw "+shellWord(group.SpanID), group, "--trace-id", shellWord(group.TraceID))}
}

// command returns a line that acts on the group's project. Its arguments are quoted already.
func (a adviser) command(start string, group avro.UnpricedGroup, flags ...string) string {
	words := append([]string{"tracefold", start, "--project", shellWord(group.ProjectID)}, flags...)
	if a.dataDir != "" {
		words = append(words, "--data-dir", shellWord(a.dataDir))
	}
	return strings.Join(words, " ")
}
