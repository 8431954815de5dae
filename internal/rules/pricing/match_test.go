package pricing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var someDay = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

func namedModel(id, name string) Model {
	return Model{ID: id, Name: name, Pattern: "(?i)^(" + strings.ReplaceAll(name, ".", `\.`) + ")$"}
}

func TestRoutingPrefixes(t *testing.T) {
	var models []Model
	for _, name := range []string{
		"gpt-9", "azure/eu/gpt-9", "acme.big-v1:0", "eu.acme.big-v1:0", "deepseek-v9", "deepseek.v9",
		"together_ai/org/deepseek-v9",
	} {
		models = append(models, namedModel(name, name))
	}
	book := BookLikeShipped(models)
	for want, names := range map[string][]string{
		"gpt-9": {
			"models/gpt-9", "gpt-9[1m]", "Azure/GPT-9", "openai:gpt-9", "openrouter/openai/gpt-9",
			"openrouter:openai/gpt-9",
			"gateway/openai:gpt-9", "@team-key/gpt-9", "projects/p/locations/us-east5/publishers/acme/models/gpt-9",
			"projects/p/locations/eu/publishers/acme/models/gpt-9",
		},
		"azure/eu/gpt-9": {"litellm_proxy/azure/eu/gpt-9", "azure_openai:eu/gpt-9"},
		"acme.big-v1:0": {
			"bedrock/converse/acme.big-v1:0", "us.acme.big-v1:0", "bedrock:global.acme.big-v1:0",
			"arn:aws:bedrock:us-east-1::foundation-model/acme.big-v1:0",
		},
		"eu.acme.big-v1:0": {"arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.acme.big-v1:0"},
		"deepseek-v9": {
			"deepseek/deepseek-v9", "deepseek:deepseek-v9", "litellm_proxy/deepseek/deepseek-v9",
		},
		"deepseek.v9":                 {"bedrock/us.deepseek.v9"},
		"together_ai/org/deepseek-v9": {"together:org/DeepSeek-V9", "litellm_proxy/together_ai/org/deepseek-v9"},
		"": {
			"ft:gpt-9", "openai/ft:gpt-9:org::id", "tunedModels/gpt-9", "ollama/gpt-9", "ollama:gpt-9",
			"ollama:x/gpt-9",
			"litellm_proxy/hosted_vllm/gpt-9", "openrouter/openai/gpt-9:free", "github_copilot/gpt-9",
			"azure/us-gov/gpt-9",
			"azure/us/gpt-9",
			"us-gov.acme.big-v1:0",
			"arn:aws:bedrock:us-east-1:123456789012:custom-model/acme.big-v1:0",
			"groq/deepseek-v9", "groq:deepseek-v9", "deepseek-ai/DeepSeek-V9", "openrouter/deepseek/deepseek-v9",
			"tag:gpt-9", "gpt-9/", "/", strings.Repeat("a/", 50) + "gpt-9",
		},
	} {
		for _, name := range names {
			if got, _ := book.Match("", name, someDay); got.ID != want {
				t.Errorf("%s matches %q, want %q", name, got.ID, want)
			}
		}
	}
}

func TestUsersModelsMatchBehindAnyHost(t *testing.T) {
	own := namedModel("own", "deepseek-house")
	own.ProjectID = "p"
	book := NewBook([]Model{namedModel("imported", "kimi-house")}, []Model{own})
	for name, want := range map[string]string{"groq/deepseek-house": "own", "groq/kimi-house": "imported"} {
		if got, _ := book.Match("p", name, someDay); got.ID != want {
			t.Errorf("%s matches %q, want %q", name, got.ID, want)
		}
	}
}

func TestHours(t *testing.T) {
	night := namedModel("night", "m")
	night.Hours = []Hours{{From: 22 * 60, Until: 90}}
	book := BookOf([]Model{namedModel("day", "m"), night})
	for after, want := range map[int]string{599: "day", 600: "night", 809: "night", 810: "day"} {
		if got, _ := book.Match("", "m", someDay.Add(time.Duration(after)*time.Minute)); got.ID != want {
			t.Errorf("%d minutes after noon: got %q, want %q", after, got.ID, want)
		}
	}
}

// checkIndex compares the index with running the pattern.
func checkIndex(t *testing.T, pattern, name string) {
	t.Helper()
	compiled, err := compilePattern(pattern, true)
	want := err == nil && compiled.MatchString(name)
	x := newIndex([]*entry{newEntry(Model{Pattern: pattern}, fromUser)})
	if got := len(x.matching(name)) > 0; got != want {
		t.Errorf("%q on %q: the index gives %t", pattern, name, got)
	}
}

func TestIndexFindsWhatThePatternMatches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	join := func(parts ...string) string {
		var text strings.Builder
		for range 1 + random.IntN(4) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		return text.String()
	}
	rounds := 5000
	if testing.Short() {
		rounds = 200
	}
	for range rounds {
		pattern := join("a", "K", "s", `\.`, ".", "|", "?", "+", "*", "(a|Ks)", `\|`, "[sK]", "{0,2}")
		switch random.IntN(3) {
		case 0:
			pattern = "(?i)^(" + pattern + ")$"
		case 1:
			pattern = "(?i)^(" + pattern + "|(" + join("a", "s", "-v1", "-latest", "|") + ")" + SnapshotSuffix + ")$"
		}
		checkIndex(t, pattern, join("a", "k", "K", "\u212a", "s", "ſ", ".", "|", "-v1", "-LATEST", "@20260101"))
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(`(?i)^(a\.b|c)$`, "A.b")
	f.Add(`^(x/)?ab+(c|de)`, "x/abbde")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		checkIndex(t, pattern, name)
		if forms := nameForms(name); !slices.Contains(forms, nameForm{name: name}) {
			t.Errorf("%q is not tried as sent", name)
		}
	})
}

func BenchmarkMatchNewName(b *testing.B) {
	book := NewBook(nil, nil)
	for i := 0; b.Loop(); i++ {
		book.Match("", fmt.Sprint("openrouter/openai/gpt-4o-", i), someDay)
	}
}

func BenchmarkFirstMatch(b *testing.B) {
	for b.Loop() {
		models, _ := parseFile(shippedFile, unchecked)
		BookLikeShipped(models).Match("", "gpt-4o", someDay)
	}
}
