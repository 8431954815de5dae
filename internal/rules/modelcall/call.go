package modelcall

import (
	"regexp"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// Evidence is how well a span can tell what its call used.
type Evidence uint8

// The kinds of evidence, from the weakest. They are stored.
const (
	// NoEvidence is that of a span with neither counts nor text, and of one that only wraps calls.
	NoEvidence Evidence = iota
	// Text can have its tokens counted.
	Text
	// Reported is counts or a cost that the span came with.
	Reported
	// Costed is counts together with their cost.
	Costed
)

// Call is what tells one model call from another. Texts are held as hashes, and 0 stands for none.
// It is stored in the span's summary, so the hashes must keep their definitions.
type Call struct {
	Parent   uint64 `col:"parent"`
	Scope    uint64 `col:"scope"`
	Response uint64 `col:"response"`
	// Issuer is the start of the response's id, such as "chatcmpl". A framework's own ids start differently.
	Issuer    uint64 `col:"issuer"`
	Requested uint64 `col:"requested"`
	Answered  uint64 `col:"answered"`
	// Input and Output are all the tokens of each side. The plain ones leave out cached tokens, reasoning and the like.
	Input       uint64 `col:"input"`
	Output      uint64 `col:"output"`
	PlainInput  uint64 `col:"plain_input"`
	PlainOutput uint64 `col:"plain_output"`

	Start        row.Time `col:"start"`
	End          row.Time `col:"end"`
	Evidence     Evidence `col:"evidence"`
	HasToolCalls bool     `col:"has_tool_calls"`
}

// Of returns the call that a span reports, or nil. A wrapper is a span that is known never to be charged.
func Of(e *row.Event, wrapper bool) *Call {
	if e.ProvidedModelName == "" && len(e.ProvidedUsageDetails) == 0 {
		return nil
	}
	c := Call{
		Parent:       hash(e.ParentSpanID),
		Scope:        hash(e.ScopeName),
		Answered:     modelHash(e.ProvidedModelName),
		Start:        e.StartTime,
		End:          e.StartTime,
		HasToolCalls: len(e.ToolCalls) > 0,
	}
	var ignored row.Adjustments
	details := usage.Settle(e.ProvidedUsageDetails, &ignored)
	total, _ := details.Get(usage.TotalKey)
	switch {
	case total == 0 && e.ProvidedModelName == "":
		return nil
	case wrapper:
	case total > 0 && len(e.ProvidedCostDetails) > 0:
		c.Evidence = Costed
	case total > 0 || len(e.ProvidedCostDetails) > 0:
		c.Evidence = Reported
	case Countable(&e.Usage, e.Level) && (e.Input != "" || e.Output != ""):
		c.Evidence = Text
	}
	c.Input, c.Output, c.PlainInput, c.PlainOutput = usage.Sides(details)
	if !c.hasCounts() {
		c.Input, c.PlainInput = total, total // An embedding may report only a total.
	}
	if e.EndTime != nil {
		c.End = max(c.Start, *e.EndTime)
	}
	facts := FactsOfEvent(e)
	id := facts.ResponseID()
	c.Response = hash(id)
	c.Requested = modelHash(facts.RequestedModel())
	c.Issuer = hash(id[:max(strings.IndexAny(id, "-_"), 0)])
	return &c
}

// Countable reports whether a call's tokens would be counted from its text: it succeeded, and came with neither usage
// nor cost.
func Countable(u *row.Usage, level string) bool {
	return len(u.ProvidedUsageDetails) == 0 && len(u.ProvidedCostDetails) == 0 && level != "ERROR"
}

func hash(text string) uint64 {
	if text == "" {
		return 0
	}
	return xxhash.Sum64String(text)
}

var dateSuffix = regexp.MustCompile(`[-@]20\d\d-?\d\d-?\d\d$`)

// modelHash is the same for a model's name with or without a host's prefix and a snapshot's date or version.
//
// It does not share the routing rules of package pricing. Those keep a prefix that changes the price, such as ollama/,
// and they change as hosts come and go, whereas this hash is stored.
func modelHash(name string) uint64 {
	name = name[strings.LastIndexByte(name, '/')+1:]
	// Bedrock spells a name as us.anthropic.NAME-v1:0.
	if _, rest, found := strings.Cut(name, "anthropic."); found {
		name, _, _ = strings.Cut(rest, "-v")
	}
	name = strings.TrimSuffix(name, "-latest")
	const longestDate = len("-2026-01-01")
	tail := max(len(name)-longestDate, 0)
	if strings.Contains(name[tail:], "20") {
		name = name[:len(name)-len(dateSuffix.FindString(name[tail:]))]
	}
	return hash(strings.ToLower(name))
}

func (c *Call) hasCounts() bool { return c.Input > 0 || c.Output > 0 }

// sameModel compares both names of each call, because one layer may know only what was asked for, and another only
// what answered. A call that names no model may be of any.
func (c *Call) sameModel(other *Call) bool {
	if c.Answered == 0 || other.Answered == 0 {
		return true
	}
	names := func(model uint64) bool { return model != 0 && (model == other.Requested || model == other.Answered) }
	return names(c.Requested) || names(c.Answered)
}

// sameCounts also holds if one of the two calls lacks a count that the other has on top of its plain input or output,
// such as cached tokens.
func (c *Call) sameCounts(other *Call) bool {
	sameInput := c.Input == other.Input || c.Input == other.PlainInput || c.PlainInput == other.Input
	sameOutput := c.Output == other.Output || c.Output == other.PlainOutput || c.PlainOutput == other.Output
	return sameInput && sameOutput
}

func (c *Call) sameResponse(other *Call) bool { return c.Response != 0 && c.Response == other.Response }

// sameAsRelative reports whether a parent and its child are one call.
func (c *Call) sameAsRelative(other *Call) bool {
	switch {
	case c.sameResponse(other):
		return true
	case c.hasCounts() && other.hasCounts():
		return c.sameModel(other) && c.sameCounts(other)
	default:
		// Without counts, nothing but the model and the response tells two calls apart.
		differ := c.Response != 0 && other.Response != 0
		return !differ && c.Answered != 0 && other.Answered != 0 && c.sameModel(other)
	}
}

// sameAsPeer reports whether c and inner are one call that two instrumentations have reported. The two spans may be
// anywhere in the trace: a callback handler's span is a sibling of the provider's, and a gateway's span lies below an
// HTTP span.
func (c *Call) sameAsPeer(inner *Call) bool {
	twoResponses := c.Issuer == inner.Issuer && c.Response != 0 && inner.Response != 0 && c.Response != inner.Response
	if c.Scope == inner.Scope || twoResponses {
		return false
	}
	// Some frameworks give every response one made-up id, so an id needs the times or the counts to agree.
	if c.sameResponse(inner) {
		overlap := c.Start <= inner.End && inner.Start <= c.End
		return overlap || (c.hasCounts() && c.sameCounts(inner))
	}
	// A callback may end its span a moment before the provider's SDK does.
	slack := (inner.End - inner.Start) / 20
	contains := c.Start <= inner.Start+slack && inner.End-slack <= c.End
	return contains && c.hasCounts() && c.sameModel(inner) && c.sameCounts(inner)
}

// knowsMoreThan reports whether a parent is charged in place of its child, which is the same call. That is so if it
// has better evidence, or has a part that the child has missed, such as cached tokens beside the input.
func (c *Call) knowsMoreThan(child *Call) bool {
	if c.Evidence != child.Evidence {
		return c.Evidence > child.Evidence
	}
	moreInput := c.Input > child.Input && c.PlainInput == child.Input && c.Output >= child.Output
	moreOutput := c.Output > child.Output && c.PlainOutput == child.Output && c.Input >= child.Input
	return moreInput || moreOutput
}
