package frameworks

import (
	"slices"

	"github.com/tracefold/tracefold/tests/frameworks/mock"
)

// Detail is something about a scenario that a framework may leave out of its export.
type Detail string

// The details. Those that can change a cost are also the keys of Call.CostWithout, and record/costs.py names them too.
const (
	Tier          Detail = "tier"
	Audio         Detail = "audio"
	CacheRead     Detail = "cache read"
	CacheWrite    Detail = "cache write"
	CacheLifetime Detail = "cache lifetime"
	Reasoning     Detail = "reasoning"
	EmbeddingType Detail = "type of an embedding"
	Input         Detail = "input"
	Output        Detail = "output"
	ToolCall      Detail = "tool call"
	ToolResult    Detail = "tool result"
	Documents     Detail = "documents"
	FirstToken    Detail = "first token"
	User          Detail = "user"
	Session       Detail = "session"
)

// everywhere stands for all the scenarios of a recording.
var everywhere = []string{}

// unsent names the scenarios in which a recording lacks a detail. Tests expect each of these details to be missing from
// the rows, and every other to be there. docs/use/frameworks.md tells users the same.
var unsent = map[string]map[Detail][]string{
	// ADK names the user only on its log events, which give a span nothing but content.
	"adk":           {ToolResult: everywhere, FirstToken: everywhere, User: everywhere},
	"adk-legacy":    {FirstToken: everywhere, User: everywhere},
	"anthropic-sdk": {User: everywhere},

	"langfuse-langchain":  {Reasoning: {"claude-alone"}},
	"langsmith-langchain": {FirstToken: everywhere},

	"litellm-langfuse": {EmbeddingType: everywhere, Output: {"chat-audio"}, Session: {"embedding"}},
	"litellm-otel":     {FirstToken: everywhere, Output: {"chat-audio"}, Session: everywhere},
	"litellm-otel-v2": {
		Audio: everywhere, CacheLifetime: everywhere, Reasoning: everywhere, Tier: everywhere,
		User: everywhere, Session: {"embedding"},
	},

	"openinference-adk":       {FirstToken: everywhere},
	"openinference-agents":    {FirstToken: everywhere},
	"openinference-langchain": {FirstToken: everywhere},
	"openinference-sdks":      {FirstToken: {"gemini-stream"}},

	"openllmetry-agents": {CacheWrite: everywhere, FirstToken: everywhere},
	"openllmetry-langchain": {
		CacheWrite: {"responses-stream", "claude-alone"},
		Reasoning:  {"agent", "retrieval", "chat-flex", "claude-alone"},
		Tier:       everywhere,
		FirstToken: everywhere,
	},
	"openllmetry-sdks": {
		Audio:         everywhere,
		CacheLifetime: {"claude-alone"},
		CacheWrite:    {"responses-tool", "responses-stream"},
		Reasoning:     {"chat-stream", "claude-alone"},
		FirstToken:    {"responses-stream", "gemini-stream"},
		Output:        {"chat-audio", "gemini-stream"},
	},

	"otel-agents": {User: everywhere},
	"otel-events": {
		CacheLifetime: {"claude-alone"},
		Input:         {"embedding"},
		Output:        {"chat-audio"},
		User:          everywhere,
		Session:       everywhere,
	},
	"otel-langchain": {
		CacheLifetime: {"claude-alone"},
		Reasoning:     {"chat-flex"},
		Tier:          everywhere,
		Documents:     everywhere,
		User:          everywhere,
		Session:       {"retrieval", "responses-stream", "chat-flex", "claude-hour-cache", "claude-alone"},
	},
	"otel-openai-v2": {
		CacheRead: everywhere, Reasoning: everywhere, FirstToken: everywhere, User: everywhere, Session: everywhere,
	},
	"otel-spans": {
		CacheLifetime: {"claude-alone"},
		Input:         {"embedding"},
		Output:        {"chat-audio"},
		User:          everywhere,
		Session:       everywhere,
	},

	"pydantic-agents": {Tier: everywhere, FirstToken: {"claude-alone"}, User: everywhere, Session: {"embedding"}},

	"stack-adk-openinference":       {FirstToken: everywhere, User: everywhere},
	"stack-agents-openinference":    {User: everywhere, Session: everywhere},
	"stack-langchain-openinference": {User: everywhere, Session: {"chat-flex"}},
	"stack-pydantic-openinference":  {User: everywhere, Session: {"embedding"}},

	"vercel": {
		CacheLifetime: everywhere, Reasoning: everywhere, Tier: everywhere,
		Input: {"embedding"}, User: everywhere, Session: everywhere,
	},
	"vercel-detailed": {Input: {"embedding"}},
	// The embedded text is sent, and stays in the metadata as it does in Langfuse.
	"vercel-legacy": {Input: {"embedding"}},
}

// Lacks reports whether the framework left a detail of a scenario out of its export.
func (r Recording) Lacks(scenario Scenario, detail Detail) bool {
	scenarios, listed := unsent[r.Name][detail]
	return listed && (len(scenarios) == 0 || slices.Contains(scenarios, scenario.Name))
}

// Charge returns the tokens and the cost of a call, as far as the framework has sent what is needed to tell them.
func (r Recording) Charge(scenario Scenario, call Call) (mock.Tokens, float64) {
	tokens := call.Tokens
	countAs := func(detail Detail, kind, widerKind *int) {
		if r.Lacks(scenario, detail) {
			*widerKind += *kind
			*kind = 0
		}
	}
	countAs(CacheLifetime, &tokens.CacheWriteHour, &tokens.CacheWrite)
	countAs(CacheWrite, &tokens.CacheWrite, &tokens.Input)
	countAs(CacheWrite, &tokens.CacheWriteHour, &tokens.Input)
	countAs(CacheRead, &tokens.CacheRead, &tokens.Input)
	countAs(Audio, &tokens.InputAudio, &tokens.Input)
	countAs(Audio, &tokens.OutputAudio, &tokens.Output)
	countAs(Reasoning, &tokens.Reasoning, &tokens.Output)

	for detail, cost := range call.CostWithout {
		if r.Lacks(scenario, detail) {
			return tokens, cost
		}
	}
	return tokens, call.Cost
}
