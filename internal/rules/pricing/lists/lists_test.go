package lists

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

const litellmList = `{
	"sample_spec": {"input_cost_per_token": 0, "litellm_provider": "one of many"},
	"gpt-90": {"litellm_provider": "openai", "mode": "chat",
		"input_cost_per_token": 2e-6, "output_cost_per_token": 8.000000000000001e-6,
		"output_cost_per_reasoning_token": 8e-6,
		"input_cost_per_audio_token": 3e-5, "cache_read_input_token_cost": 5e-7,
		"input_cost_per_token_flex": 1e-6, "output_cost_per_token_flex": 4e-6,
		"input_cost_per_token_above_100k_tokens": 4e-6, "input_cost_per_token_above_100k_tokens_flex": 3e-6},
	"gpt-ninety-latest": {"alias_of": "gpt-90"},
	"azure/gpt-90": {"litellm_provider": "azure", "input_cost_per_token": 2e-6, "output_cost_per_token": 8e-6},
	"azure/eu/gpt-90": {"litellm_provider": "azure", "input_cost_per_token": 3e-6, "output_cost_per_token": 9e-6},
	"ft:gpt-90": {"litellm_provider": "openai", "input_cost_per_token": 6e-6, "output_cost_per_token": 9e-6},
	"gpt-91": {"litellm_provider": "openai", "input_cost_per_token": 5e-6, "output_cost_per_token": 5e-6},
	"gpt-92": {"litellm_provider": "openai", "input_cost_per_token": 7e-6, "output_cost_per_token": 7e-6},
	"claude-90": {"litellm_provider": "anthropic", "input_cost_per_token": 4e-6, "output_cost_per_token": 2e-5,
		"cache_creation_input_token_cost": 5e-6, "cache_creation_input_token_cost_above_1hr": 8e-6,
		"input_cost_per_token_batches": 2e-6, "cache_creation_input_token_cost_batches": 2.5e-6,
		"provider_specific_entry": {"fast": 3},
		"scheduled_pricing": [{"effective_at": "2090-06-01T00:00:00Z", "input_cost_per_token": 6e-6}]},
	"deepseek/deepseek-90": {"litellm_provider": "deepseek", "input_cost_per_token": 2e-6,
	"output_cost_per_token": 2e-6,
		"cache_creation_input_token_cost": 0,
		"off_peak_pricing": {"input_cost_per_token": 1e-6, "windows": [{"hours_utc": "00:00-00:00", "weekdays": [7]}]}},
	"dashscope/qwen90-max": {"litellm_provider": "dashscope", "tiered_pricing": [
		{"range": [0, 32000], "input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6},
		{"range": [32000, 64000], "input_cost_per_token": 3e-6, "output_cost_per_token": 4e-6}]},
	"groq/llama-90b": {"litellm_provider": "groq", "input_cost_per_token": 1e-6, "output_cost_per_token": 1e-6},
	"voyage/voyage-90": {"litellm_provider": "voyage", "mode": "embedding", "input_cost_per_token": 1e-6,
	"output_cost_per_token": 0},
	"ollama/llama-90b": {"litellm_provider": "ollama", "input_cost_per_token": 0, "output_cost_per_token": 0},
	"painter-90": {"litellm_provider": "openai", "input_cost_per_token": 1e-6, "output_cost_per_image": 0.04},
	"broken-90": {"litellm_provider": "openai", "input_cost_per_token": "cheap", "output_cost_per_token": 1e-6}
}`

const genaiList = `[
	{"id": "openai", "models": [
		{"id": "gpt-90", "match": {"or": [{"equals": "gpt-90"}, {"regex": "^gpt-90-\\d{4}-\\d{2}-\\d{2}$"}]},
			"prices": [
				{"prices": {"input_mtok": 10, "output_mtok": 40}},
				{"constraint": {"start_date": "2089-01-01"}, "prices": {"input_audio_mtok": 30, "output_mtok": 8,
					"input_mtok": {"base": 2, "tiers": [{"start": 100000, "price": 4}]}}}],
			"price_variants": [
				{"when": {"processing": "batch"}, "constraint": {"start_date": "2090-06-01"},
				"prices": {"input_mtok": 0.5}},
				{"when": {"processing": "batch"}, "constraint": {"start_date": "2089-12-01"},
				"prices": {"input_mtok": 1}}]},
		{"id": "gpt-91", "match": {"starts_with": "gpt-91"}, "prices": {"input_mtok": 1, "output_mtok": 1}},
		{"id": "gpt-92", "match": {"equals": "gpt-92"}, "prices": [
			{"prices": {"input_mtok": 9, "output_mtok": 9}},
			{"constraint": {"start_date": "2089-07-01"}, "prices": {"input_mtok": 7, "output_mtok": 7}}]},
		{"id": "gpt-oss-90b", "match": {"equals": "gpt-oss-90b"}, "prices": {"input_mtok": 1, "output_mtok": 1}},
		{"id": "any", "match": {"starts_with": "gpt-93-"}, "prices": {"input_mtok": 1, "output_mtok": 1}}]},
	{"id": "deepseek", "models": [{"id": "deepseek-91", "match": {"equals": "deepseek-91"}, "prices": [
		{"prices": {"input_mtok": 1, "output_mtok": 1}},
		{"constraint": {"start_time": "11:00:00Z", "end_time": "13:00:00Z"}, "prices": {"input_mtok": 2,
		"output_mtok": 2}}]}]}
]`

// today is a Monday.
var today = time.Date(2090, 1, 2, 12, 0, 0, 0, time.UTC)

// call is a number of tokens of one key, and the dollars for a million that it must be charged. -1 stands for none.
type call struct {
	model, key string
	tokens     uint64
	parameters string
	days       int // after today
	want       float64
}

func checkCalls(t *testing.T, book *pricing.Book, calls []call) {
	t.Helper()
	for _, c := range calls {
		c.tokens = max(c.tokens, 1000)
		e := row.Event{ProvidedModelName: c.model, ModelParameters: c.parameters}
		e.StartTime = row.TimeOf(today.AddDate(0, 0, c.days))
		e.ProvidedUsageDetails = row.Map[uint64]{{Key: c.key, Value: c.tokens}}
		book.PriceEvent(&e, false)
		got := -1.0
		if cost, found := e.CostDetails.Get("total"); found {
			got = float64(cost) / 1e6 / float64(c.tokens)
		}
		if got != c.want {
			t.Errorf("%+v is charged %g", c, got)
		}
	}
}

func plan(t testing.TB, file string, imported []pricing.Model, now time.Time) (Import, []pricing.Model) {
	t.Helper()
	f, err := Read([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	result, err := f.Plan(imported, now)
	if err != nil {
		t.Fatal(err)
	}
	all := byID(imported)
	maps.Copy(all, result.Changed)
	return result, slices.Collect(maps.Values(all))
}

const flex, batch = `{"service_tier":"flex"}`, `{"service_tier":"batch"}`

func TestImportLiteLLM(t *testing.T) {
	result, imported := plan(t, litellmList, nil, today)
	checkCalls(t, pricing.NewBook(imported, nil), []call{
		{model: "gpt-90", key: "output", want: 8},
		{model: "gpt-90", key: "input_audio_tokens", want: 30},
		{model: "gpt-90", key: "output_reasoning_tokens", parameters: flex, want: 4},
		{model: "gpt-90", key: "input", tokens: 100_000, want: 2},
		{model: "gpt-90", key: "input", tokens: 200_000, want: 4},
		{model: "gpt-90", key: "input", tokens: 200_000, parameters: flex, want: 3},
		{model: "gpt-ninety-latest", key: "input_cached_tokens", want: 0.5},
		{model: "azure/gpt-90", key: "input", parameters: flex, want: 1},
		{model: "azure/eu/gpt-90", key: "input", want: 3},
		{model: "ft:gpt-90:acme::a1b2", key: "input", want: 6},
		{model: "claude-90", key: "input_cache_creation_5m", parameters: batch, want: 2.5},
		{model: "claude-90", key: "input_cache_creation_1h", parameters: batch, want: 4},
		{model: "claude-90", key: "output", parameters: `{"speed":"fast"}`, want: 60},
		{model: "claude-90", key: "input", days: 200, want: 6},
		{model: "deepseek-90", key: "input_cache_creation", want: 2},
		{model: "deepseek-90", key: "input", days: 6, want: 1},
		{model: "qwen90-max", key: "input", tokens: 40_000, want: 3},
		{model: "groq:llama-90b", key: "input", want: 1},
		{model: "voyage-90", key: "total", want: 1},
		{model: "llama-90b", key: "input", want: -1},
		{model: "ollama/llama-90b", key: "input", want: -1},
		{model: "painter-90", key: "input", want: -1},
	})
	for _, want := range []string{
		`1 free, or without a price, such as "ollama/llama-90b"`,
		`1 not priced by the token, such as "painter-90"`,
		`1 with a name, price or date that cannot be read, such as "broken-90"`,
	} {
		if !strings.Contains(result.Report, want) {
			t.Errorf("the report lacks %s:\n%s", want, result.Report)
		}
	}
}

func TestImportGenAI(t *testing.T) {
	for _, file := range []string{genaiList, `{"units":{},"providers":` + genaiList + `}`} {
		_, imported := plan(t, file, nil, today)
		checkCalls(t, pricing.NewBook(imported, nil), []call{
			{model: "gpt-90", key: "input", days: -400, want: 10},
			{model: "gpt-90-2089-01-01", key: "input", want: 2},
			{model: "gpt-90", key: "input", tokens: 200_000, want: 4},
			{model: "gpt-90", key: "input", parameters: batch, days: -300, want: 1},
			{model: "gpt-90", key: "input", parameters: batch, days: 200, want: 0.5},
			{model: "gpt-90", key: "output", parameters: batch, want: 8},
			{model: "deepseek-91", key: "input", want: 2},
			{model: "gpt-91@20890101", key: "input", want: 1},
			{model: "gpt-91-pro", key: "input", want: -1},
			{model: "gpt-93-pro", key: "input", want: -1},
			{model: "openai/gpt-oss-90b", key: "input", want: -1},
		})
	}
}

func TestImportingAgain(t *testing.T) {
	// The operator's own price must outlast the lists, and must not make them seem changed.
	_, imported := plan(t, "model mine\nmatch ^gpt-92$\ncreated 2089-01-01\nprice 3 input", nil, today)
	for i, file := range []string{genaiList, litellmList} {
		now := today.Add(time.Duration(i) * time.Minute)
		_, imported = plan(t, file, imported, now)
		if again, _ := plan(t, file, imported, now.Add(time.Second)); len(again.Changed) > 0 {
			t.Errorf("a second import changes %v", slices.Collect(maps.Keys(again.Changed)))
		}
	}
	checkCalls(t, pricing.NewBook(imported, nil), []call{
		{model: "gpt-91", key: "input", want: 5},
		{model: "gpt-92", key: "input", want: 3},
	})
}

func TestImportedListYieldsToALaterRelease(t *testing.T) {
	const file = `{"gpt-4o": {"input_cost_per_token": 9e-6, "output_cost_per_token": 9e-6},
		"house": {"input_cost_per_token": 9e-6, "output_cost_per_token": 9e-6}}`
	for when, want := range map[time.Time]float64{today: 9, today.AddDate(-70, 0, 0): 2.5} {
		_, imported := plan(t, file, nil, when)
		checkCalls(t, pricing.NewBook(imported, nil), []call{
			{model: "gpt-4o", key: "input", want: want},
			{model: "house", key: "input", want: 9},
		})
	}
}

func TestShip(t *testing.T) {
	const langfuse = `
model gpt-90
  match (?i)^gpt-90$
  price 2 input
  price 8 output
model gpt-92
  match (?i)^gpt-92$
  price 9 input output`
	models, notes, err := Ship(Sources{[]byte(langfuse), []byte(litellmList), []byte(genaiList), today})
	if err != nil {
		t.Fatal(err)
	}
	book := pricing.BookLikeShipped(models)
	checkCalls(t, book, []call{
		// Langfuse's price stands for the past, also for a snapshot.
		{model: "gpt-90", key: "input", days: -400, want: 2},
		// A key needs both lists, and a service tier only one.
		{model: "gpt-90", key: "input_audio_tokens", want: 30},
		{model: "gpt-90", key: "input_cached_tokens", want: 2},
		{model: "gpt-90", key: "input", tokens: 200_000, want: 4},
		{model: "gpt-90-2089-01-01", key: "input", parameters: flex, want: 1},
		{model: "gpt-92", key: "input", days: -300, want: 9},
		{model: "gpt-92", key: "input", want: 7},
		// LiteLLM wins over a price without a date.
		{model: "gpt-91", key: "input", want: 5},
		{model: "gpt-91", key: "input", days: -400, want: -1},
		{model: "azure/eu/gpt-90", key: "input", want: 3},
	})
	if m, _ := book.Match("", "azure/gpt-90", today); m.ID != "gpt-90" {
		t.Errorf("Langfuse's model lost a name to %q", m.ID)
	}
	if !slices.Contains(notes, "gpt-91: took LiteLLM's 5/5, not genai-prices' undated 1/1") {
		t.Errorf("the notes are %q", notes)
	}
}

func FuzzImport(f *testing.F) {
	f.Add(litellmList)
	f.Add(genaiList)
	f.Fuzz(func(t *testing.T, file string) {
		list, _ := readPublic([]byte(file))
		if list == nil {
			return
		}
		for _, l := range list.sorted(today) {
			models := priced(newModel(importedPrefix, []listing{l}, today), l.periods)
			if m, _ := pricing.BookOf(models).Match("", l.name, today); m.ID == "" {
				t.Errorf("no model matches %q", l.name)
			}
			if !l.isPricedBy(pricing.BookOf(models), today) {
				t.Errorf("the models lose a price of %+v", l)
			}
		}
	})
}

func BenchmarkImportThousands(b *testing.B) {
	var entries []string
	for i := range 5000 {
		entries = append(entries,
			fmt.Sprintf(`"host/m%d":{"input_cost_per_token":1e-6,"output_cost_per_token":2e-6}`, i))
	}
	file := "{" + strings.Join(entries, ",") + "}"
	for b.Loop() {
		plan(b, file, nil, today)
	}
}
