// Package tokens counts the tokens of a model's input or output, for calls that reported no usage.
// The vocabularies are built in, and each is loaded when it is first needed.
package tokens

import (
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// The tokenizers that a model can name.
const (
	OpenAI = "openai"
	Claude = "claude"
)

// Counter counts as one model does. It is safe for concurrent use.
type Counter struct {
	encoding *encoding
	// chat tells whether a list of messages is counted by message, with these overheads.
	chat                bool
	perMessage, perName int64
}

// New returns the counter for a tokenizer, or nil if there is none. OpenAI's takes its encoding from the config's
// tokenizerModel, and the overheads of chat messages from tokensPerMessage and tokensPerName.
func New(tokenizer string, config jsonv.Value) *Counter {
	if tokenizer == Claude {
		return &Counter{encoding: claude}
	}
	model := config.Get("tokenizerModel").Str()
	c := &Counter{encoding: encodingOf(model), chat: isChat(model), perMessage: 3, perName: 1}
	if tokenizer != OpenAI || c.encoding == nil {
		return nil
	}
	if n, ok := config.Get("tokensPerMessage").Parsed().Int(); ok {
		c.perMessage = min(max(n, -maxOverhead), maxOverhead)
	}
	if n, ok := config.Get("tokensPerName").Parsed().Int(); ok {
		c.perName = min(max(n, -maxOverhead), maxOverhead)
	}
	return c
}

const (
	// maxOverhead keeps a count from overflowing.
	maxOverhead = 1 << 20
	// replyOverhead is the tokens that open the assistant's reply to a list of messages.
	replyOverhead = 3
)

// Count returns the number of tokens in a stored input or output. Its time is about linear in the text.
func (c *Counter) Count(text string) uint64 {
	if c.encoding == claude {
		return uint64(claude.count(norm.NFKC.String(text)))
	}
	v := jsonv.NewString(text).Parsed()
	if !c.chat || v.Kind() != jsonv.Array || v.AnyItem(notMessage) {
		return uint64(c.encoding.count(v.Text()))
	}
	total := int64(replyOverhead)
	for message := range v.EachItem {
		total += c.perMessage
		for m := range message.EachMember {
			if m.Value.Truthy() && slices.Contains(countedKeys, m.Key) {
				total += int64(c.encoding.count(m.Value.Text()))
			}
			if m.Key == "name" {
				total += c.perName
			}
		}
	}
	return uint64(max(total, 0))
}

var countedKeys = []string{"role", "content", "name", "tool_calls", "toolCalls", "function_call", "functionCall"}

func notMessage(v jsonv.Value) bool {
	name := v.Get("name")
	return v.Get("role").Kind() != jsonv.String || v.Get("content").Kind() != jsonv.String ||
		(name.Present() && name.Kind() != jsonv.String)
}

// UsesO200k reports whether an OpenAI model has the encoding that came with gpt-4o.
func UsesO200k(model string) bool { return encodingOf(model) == o200k }

// families gives the encoding of the models whose names start with one of the prefixes. The first match wins.
var families = []struct {
	encoding *encoding
	prefixes []string
}{
	{o200k, []string{"gpt-4o", "chatgpt-4o", "gpt-4.1", "gpt-4.5", "gpt-5", "gpt-oss", "o1", "o3", "o4"}},
	{cl100k, []string{"gpt-4", "gpt-3.5", "gpt-35", "text-embedding-", "davinci-002", "babbage-002"}},
	{p50kEdit, []string{"text-davinci-edit-", "code-davinci-edit-"}},
	{p50k, []string{
		"text-davinci-002", "text-davinci-003", "code-davinci-", "code-cushman-", "davinci-codex", "cushman-codex",
	}},
	{r50k, []string{
		"davinci", "curie", "babbage", "ada", "text-davinci-001", "text-curie-", "text-babbage-", "text-ada-",
		"text-similarity-", "text-search-", "code-search-", "gpt2", "gpt-2",
	}},
}

// baseName undoes the spellings that do not change a model's tokenizer, such as that of a fine-tuned model.
func baseName(model string) string {
	return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(model)), "ft:")
}

func encodingOf(model string) *encoding {
	model = baseName(model)
	for _, family := range families {
		if slices.ContainsFunc(family.prefixes, func(prefix string) bool { return strings.HasPrefix(model, prefix) }) {
			return family.encoding
		}
	}
	return nil
}

func isChat(model string) bool {
	model = baseName(model)
	return UsesO200k(model) ||
		(encodingOf(model) == cl100k && strings.HasPrefix(model, "gpt-") && !strings.Contains(model, "instruct"))
}
