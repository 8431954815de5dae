package entity

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// tokens is what one call really used. No token is in two of its fields.
type tokens struct{ text, audio, read, write, writeHour, answer, thought int }

func (k tokens) cache() int  { return k.read + k.write + k.writeHour }
func (k tokens) input() int  { return k.text + k.audio + k.cache() }
func (k tokens) output() int { return k.answer + k.thought }

// spell fills a template's words in capitals with the counts.
func (k tokens) spell(template string) string {
	var pairs []string
	for word, n := range map[string]int{
		"$TEXT": k.text, "$AUDIO": k.audio, "$READ": k.read, "$WRITES": k.write + k.writeHour, "$MINUTES": k.write,
		"$HOUR": k.writeHour, "$ANSWER": k.answer, "$THOUGHT": k.thought, "$INPUT": k.input(), "$OUTPUT": k.output(),
		"$TOTAL": k.input() + k.output(), "$UNCACHED": k.text + k.audio, "$SHORT": k.text + k.audio + k.output(),
	} {
		pairs = append(pairs, word, fmt.Sprint(n))
	}
	return strings.NewReplacer(pairs...).Replace(template)
}

// providers gives a model of each provider, the tokens that it can report, and its list prices for them in cents a
// million tokens.
var providers = map[string]struct {
	model  string
	prices tokens
}{
	"openai":    {"gpt-4.1", tokens{text: 200, read: 50, answer: 800, thought: 800}},
	"google":    {"gemini-2.5-flash", tokens{text: 30, audio: 100, read: 3, answer: 250, thought: 250}},
	"anthropic": {"claude-sonnet-4-6", tokens{text: 300, read: 30, write: 375, answer: 1500, thought: 1500}},
	"hour": {
		"claude-sonnet-4-6", tokens{text: 300, read: 30, write: 375, writeHour: 600, answer: 1500, thought: 1500},
	},
}

// usageObjects are what applications pass as usage details, through either protocol.
var usageObjects = []struct{ providers, object string }{
	{"openai google anthropic hour", `{"input":$TEXT,"input_audio_tokens":$AUDIO,"input_cached_tokens":$READ,
		"input_cache_creation_5m":$MINUTES,"input_cache_creation_1h":$HOUR,
		"output":$ANSWER,"output_reasoning":$THOUGHT}`},
	{"openai google anthropic", `{"input":$INPUT,"output":$OUTPUT,"total":$TOTAL,"input_audio":$AUDIO,
		"input_cache_read":$READ,"input_cache_creation":$WRITES,"output_reasoning_tokens":$THOUGHT}`},
	{"openai google anthropic", `{"prompt_tokens":$INPUT,"completion_tokens":$OUTPUT,"queue_time":0.2,
		"prompt_tokens_details":{"cached_tokens":$READ,"audio_tokens":$AUDIO,"cache_write_tokens":$WRITES},
		"completion_tokens_details":{"reasoning_tokens":$THOUGHT,"text_tokens":$ANSWER}}`},
	{"openai", `{"input_tokens":$INPUT,"output_tokens":$OUTPUT,"total_tokens":$TOTAL,
		"input_tokens_details":{"cached_tokens":$READ},"output_tokens_details":{"reasoning_tokens":$THOUGHT}}`},
	{"openai",
		`{"prompt_tokens":$INPUT,"completion_tokens":$ANSWER,"total_tokens":$TOTAL,"prompt_cache_hit_tokens":$READ,
		"prompt_cache_miss_tokens":$TEXT,"prompt_tokens_details":{"cached_tokens":$READ},
		"completion_tokens_details":{"reasoning_tokens":$THOUGHT}}`},
	{"anthropic hour", `{"input_tokens":$TEXT,"output_tokens":$OUTPUT,"cache_read_input_tokens":$READ,
		"cache_creation_input_tokens":$WRITES,"service_tier":"standard","server_tool_use":{"web_search_requests":0},
		"cache_creation":{"ephemeral_5m_input_tokens":$MINUTES,"ephemeral_1h_input_tokens":$HOUR}}`},
	{"anthropic", `{"input_tokens":$TEXT,"output_tokens":$OUTPUT,"total_tokens":$SHORT,"cache_read_input_tokens":$READ,
		"cache_creation_input_tokens":$WRITES}`},
	{"anthropic", `{"inputTokens":$TEXT,"outputTokens":$OUTPUT,"totalTokens":$TOTAL,"cacheReadInputTokens":$READ,
		"cacheWriteInputTokens":$WRITES}`},
	{"hour", `{"prompt_tokens":$INPUT,"completion_tokens":$OUTPUT,"total_tokens":$TOTAL,"cache_read_input_tokens":$READ,
		"cache_creation_input_tokens":$WRITES,
		"prompt_tokens_details":{"cached_tokens":$READ,"cache_creation_tokens":$WRITES,
		"cache_creation_token_details":{"ephemeral_5m_input_tokens":$MINUTES,"ephemeral_1h_input_tokens":$HOUR}}}`},
	{"google", `{"promptTokenCount":$INPUT,"candidatesTokenCount":$ANSWER,"thoughtsTokenCount":$THOUGHT,
		"cachedContentTokenCount":$READ,"promptTokensDetails":[{"modality":"AUDIO","tokenCount":$AUDIO},
		{"modality":"TEXT","tokenCount":$TEXT}]}`},
	{"openai", `{"prompt_token_count":$INPUT,"candidates_token_count":$ANSWER,"thoughts_token_count":$THOUGHT,
		"cached_content_token_count":$READ,"total_token_count":$TOTAL}`},
	{"google hour", `{"input_tokens":$INPUT,"output_tokens":$OUTPUT,"total_tokens":$TOTAL,"input_token_details":{
		"audio":$AUDIO,"cache_read":$READ,"cache_creation":$WRITES,"ephemeral_1h_input_tokens":$HOUR},
		"output_token_details":{"reasoning":$THOUGHT}}`},
	{"openai anthropic", `{"inputTokens":$INPUT,"outputTokens":$OUTPUT,"totalTokens":$TOTAL,"cachedInputTokens":$READ,
		"inputTokenDetails":{"noCacheTokens":$TEXT,"cacheReadTokens":$READ,"cacheWriteTokens":$WRITES},
		"reasoningTokens":$THOUGHT,"outputTokenDetails":{"textTokens":$ANSWER,"reasoningTokens":$THOUGHT}}`},
}

// usageAttributes are what instrumentations put on spans, as lines of key=value. G stands for gen_ai.usage.
var usageAttributes = []struct{ providers, scope, attributes string }{
	{"openai google anthropic hour", "otel", `G.input_tokens=$INPUT G.output_tokens=$OUTPUT G.audio.input_tokens=$AUDIO
		G.cache_read.input_tokens=$READ G.cache_creation.input_tokens=$WRITES G.reasoning.output_tokens=$THOUGHT
		G.cache_creation.ephemeral_1h_input_tokens=$HOUR`},
	{"openai google anthropic", "openinference", `llm.token_count.prompt=$INPUT llm.token_count.completion=$OUTPUT
		llm.token_count.total=$TOTAL llm.token_count.prompt_details.cache_read=$READ
		llm.token_count.prompt_details.audio=$AUDIO
		llm.token_count.prompt_details.cache_write=$WRITES llm.token_count.completion_details.reasoning=$THOUGHT`},
	{"openai anthropic", "traceloop", `G.prompt_tokens=$INPUT G.completion_tokens=$OUTPUT llm.usage.total_tokens=$TOTAL
		G.cache_read_input_tokens=$READ G.cache_creation_input_tokens=$WRITES llm.usage.reasoning_tokens=$THOUGHT`},
	{"google anthropic", "pydantic-ai", `G.details.input_tokens=$TEXT G.input_tokens=$INPUT G.output_tokens=$OUTPUT
		G.details.cache_read_tokens=$READ G.details.cache_read_input_tokens=$READ G.details.cache_write_tokens=$WRITES
		G.details.thoughts_tokens=$THOUGHT G.details.text_prompt_tokens=$TEXT G.details.audio_prompt_tokens=$AUDIO
		G.details.input_audio_tokens=$AUDIO G.details.accepted_prediction_tokens=0`},
	{"anthropic", "strands", `G.input_tokens=$TEXT G.prompt_tokens=$TEXT G.output_tokens=$OUTPUT G.total_tokens=$TOTAL
		G.cache_read_input_tokens=$READ G.cache_write_input_tokens=$WRITES`},
	{"anthropic", "org.springframework.boot", `gen_ai.system=anthropic G.input_tokens=$TEXT G.output_tokens=$OUTPUT
		G.total_tokens=$SHORT G.cache_read.input_tokens=$READ G.cache_creation.input_tokens=$WRITES`},
	{"anthropic", "com.anthropic.claude_code.tracing", `span.type=llm_request input_tokens=$TEXT output_tokens=$OUTPUT
		cache_read_tokens=$READ cache_creation_tokens=$WRITES`},
	{"google hour", "langsmith", `G.input_tokens=$INPUT G.output_tokens=$OUTPUT G.total_tokens=$TOTAL
	G.input_token_details={'audio':$AUDIO,'cache_read':$READ,'cache_creation':$WRITES,'ephemeral_1h_input_tokens':$HOUR}
		G.output_token_details={'reasoning':$THOUGHT,'audio':None}`},
	{"google", "traceloop", `G.input_tokens=$INPUT G.output_tokens=$ANSWER G.total_tokens=$TOTAL
		G.cache_read.input_tokens=$READ G.audio.input_tokens=$AUDIO`},
	{
		"google", "gcp.vertex.agent",
		`G.input_tokens=$INPUT G.output_tokens=$ANSWER gcp.vertex.agent.llm_response=` + adkResponse,
	},
	{
		"google", "gcp.vertex.agent",
		`G.input_tokens=$INPUT G.output_tokens=$OUTPUT gcp.vertex.agent.llm_response=` + adkResponse,
	},
	{"openai anthropic", "ai", `G.input_tokens=$INPUT G.output_tokens=$OUTPUT ai.usage.totalTokens=$TOTAL
		ai.usage.inputTokenDetails.cacheReadTokens=$READ ai.usage.inputTokenDetails.cacheWriteTokens=$WRITES
		ai.usage.outputTokenDetails.reasoningTokens=$THOUGHT`},
	{"hour", "ai", `G.input_tokens=$INPUT G.output_tokens=$OUTPUT ai.usage.cachedInputTokens=$READ ` +
		`ai.response.providerMetadata={"anthropic":{"usage":{"cache_creation_input_tokens":$WRITES,` +
		`"cache_creation":{"ephemeral_5m_input_tokens":$MINUTES,"ephemeral_1h_input_tokens":$HOUR}}}}`},
	{"openai", "genkit-tracer", `genkit:output={"usage":{"inputTokens":$INPUT,"outputTokens":$ANSWER,` +
		`"thoughtsTokens":$THOUGHT,"cachedContentTokens":$READ,"totalTokens":$TOTAL}}`},
}

const adkResponse = `{"usage_metadata":{"prompt_token_count":$INPUT,"candidates_token_count":$ANSWER,` +
	`"thoughts_token_count":$THOUGHT,"cached_content_token_count":$READ,"total_token_count":$TOTAL,` +
	`"prompt_tokens_details":[{"modality":"AUDIO","token_count":$AUDIO}]}}`

// randomCall returns tokens of the kinds that have prices, and their cost.
func randomCall(random *rand.Rand, prices tokens) (k tokens, cost row.Money) {
	const centsAMillion = 10_000 // in Money a token
	count := func(price int) int {
		if price == 0 || random.IntN(4) == 0 {
			return 0
		}
		n := 1 + random.IntN(pick(random, 50, 30_000))
		cost += row.Money(n * price * centsAMillion)
		return n
	}
	k = tokens{
		count(prices.text), count(prices.audio), count(prices.read), count(prices.write), count(prices.writeHour),
		count(prices.answer), count(prices.thought),
	}
	// A total cannot tell unlisted reasoning from cached tokens of just the same number.
	if k.thought > 0 && (k.thought == k.read || k.thought == k.audio || k.thought == k.read+k.audio) {
		return randomCall(random, prices)
	}
	// Nor can it tell as many short writes as long ones from long writes that were taken out of the input twice.
	if k.write > 0 && k.write == k.writeHour {
		return randomCall(random, prices)
	}
	return k, cost
}

func storedSpan(t *testing.T, scope string, attributes ...string) row.Usage {
	request := fmt.Sprintf(`{"resourceSpans":[{"scopeSpans":[{"scope":{"name":%q},"spans":[%s]}]}]}`,
		scope, spanJSON("s", "", 1, attributes...))
	export, err := otlp.SplitJSON([]byte(request), 1<<30)
	if err != nil {
		t.Fatal(err)
	}
	db := newDatabase(t, spansKey)
	db.takeOver(1).store(newDelivery(spansKey, 1, string(export.Traces[0].Payload)))
	first := db.live()[0].(*row.Event).Usage

	reprice := newDelivery(spansKey, 2, "")
	reprice.Object, reprice.Force, reprice.Reprice = "", true, []string{"s"}
	db.takeOver(2).store(reprice)
	if again := db.live()[0].(*row.Event).Usage; fmt.Sprint(again.CostDetails) != fmt.Sprint(first.CostDetails) {
		t.Errorf("%v: repricing changes %v to %v", attributes, first.CostDetails, again.CostDetails)
	}
	return first
}

func storedObservation(t *testing.T, model, object string) row.Usage {
	db := newDatabase(t, Key{"project", avro.KindObservation, "e"})
	db.takeOver(1).store(
		observation(t, 1, "generation-create", fmt.Sprintf(`"model":%q,"usageDetails":%s`, model, object)))
	return db.live()[0].(*row.Observation).Usage
}

func TestEverySpellingOfACallCostsTheSame(t *testing.T) {
	for seed := range seeds(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		for _, name := range slices.Sorted(maps.Keys(providers)) {
			provider := providers[name]
			k, cost := randomCall(random, provider.prices)
			check := func(spelling string, u row.Usage) {
				t.Helper()
				total, _ := u.UsageDetails.Get("total")
				charged, _ := u.CostDetails.Get("total")
				var sum uint64
				for _, e := range u.UsageDetails {
					if !strings.HasPrefix(e.Key, "total") {
						sum += e.Value
					}
				}
				if want := uint64(k.input() + k.output()); total != want || sum != want || charged != cost {
					t.Fatalf("seed %d, %s, %+v as %s:\n%v costs %s, want %s",
						seed, name, k, spelling, u.UsageDetails, charged.Dollars(), cost.Dollars())
				}
			}
			for _, spelling := range usageObjects {
				if !strings.Contains(spelling.providers, name) {
					continue
				}
				object := k.spell(spelling.object)
				check(object, storedObservation(t, provider.model, object))
				check(object, storedSpan(t, "langfuse-sdk",
					"langfuse.observation.model.name", provider.model, "langfuse.observation.usage_details", object))
			}
			for _, spelling := range usageAttributes {
				if !strings.Contains(spelling.providers, name) {
					continue
				}
				attributes := []string{"gen_ai.request.model", provider.model}
				for _, pair := range strings.Fields(k.spell(spelling.attributes)) {
					key, value, _ := strings.Cut(pair, "=")
					attributes = append(attributes, strings.Replace(key, "G.", "gen_ai.usage.", 1), value)
				}
				check(fmt.Sprint(attributes), storedSpan(t, spelling.scope, attributes...))
			}
		}
	}
}
