package tokens

import (
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

func openAI(model string, more ...jsonv.Member) *Counter {
	return New(OpenAI,
		jsonv.NewObject(append(more, jsonv.Member{Key: "tokenizerModel", Value: jsonv.NewString(model)})...))
}

// The wanted counts are those of OpenAI's tiktoken library, with the same vocabularies.
func TestCountsEqualTiktoken(t *testing.T) {
	counters := []*Counter{
		openAI("gpt-4o"), openAI("gpt-4"), openAI("text-davinci-003"), openAI("text-davinci-edit-001"), openAI("ada"),
		New(Claude, jsonv.Value{}),
	}
	const (
		code    = "Tracefold folds 1234567 spans; they're ALL priced.\n\n  func main() {\r\n\treturn x/y\n}"
		scripts = "Größe: 42 m² — 価格は高いです。 नमस्ते दुनिया 🙂🙂 ﬁn"
		special = "getHTTPResponseCode DON'T   stop<|endoftext|><|fim_prefix|><EOT>  "
	)
	for text, want := range map[string][]uint64{
		code:                      {23, 24, 29, 29, 29, 26},
		scripts:                   {23, 36, 52, 52, 52, 40},
		special:                   {18, 14, 25, 19, 27, 24},
		strings.Repeat("ab", 500): {250, 500, 500, 500, 500, 500},
	} {
		var got []uint64
		for _, c := range counters {
			got = append(got, c.Count(text))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%.30q: got %d, want %d", text, got, want)
		}
	}
}

func TestEncodingOf(t *testing.T) {
	for model, want := range map[string]*encoding{
		"gpt-5.2": o200k, "GPT-4.1-mini": o200k, "o3": o200k, "ft:gpt-4o-mini:acme": o200k, "gpt-4-32k": cl100k,
		"davinci-002": cl100k, "text-embedding-3-large": cl100k, "davinci-codex": p50k, "davinci": r50k, "gpt2": r50k,
		"code-davinci-edit-001": p50kEdit, "code-search-ada-code-001": r50k, "llama": nil, "": nil,
	} {
		if encodingOf(model) != want {
			t.Errorf("%q has the wrong encoding", model)
		}
	}
	if openAI("llama") != nil || New("other", jsonv.Value{}) != nil {
		t.Error("an unknown tokenizer counts")
	}
}

func TestJSON(t *testing.T) {
	plain := func(text string) uint64 { return uint64(cl100k.count(text)) }
	const messages, calls = `[{"role":"user","content":"hello","name":"bob","id":"unseen"}]`,
		`[{"function":{"name":"look_up"}}]`
	overheads := []jsonv.Member{
		{Key: "tokensPerMessage", Value: jsonv.NewInt(4)}, {Key: "tokensPerName", Value: jsonv.NewInt(-1)},
	}
	for _, c := range []struct {
		counter *Counter
		text    string
		want    uint64
	}{
		{openAI("gpt-4"), messages, 3 + 3 + 3 + 1},
		{openAI("gpt-4", overheads...), messages, 3 + 4 + 3 - 1},
		{openAI("gpt-4"), `[]`, 3},
		{openAI("gpt-4"), `[{"role":"assistant","content":"","tool_calls":` + calls + `}]`, 3 + 3 + 1 + plain(calls)},
		{openAI("gpt-4"), `[ {"role": "user", "content": null} ]`, plain(`[{"role":"user","content":null}]`)},
		{openAI("gpt-4"), `"a\nb"`, plain("a\nb")},
		{openAI("gpt-3.5-turbo-instruct"), messages, plain(messages)},
		{New(Claude, jsonv.Value{}), `[ "a" ]`, uint64(claude.count(`[ "a" ]`))},
	} {
		if got := c.counter.Count(c.text); got != c.want {
			t.Errorf("%s: got %d, want %d", c.text, got, c.want)
		}
	}
}

func TestLongRun(t *testing.T) {
	length := uint64(10 << 20)
	if testing.Short() {
		length = 256 << 10
	}
	// Eight a's are one token.
	if got := openAI("gpt-4").Count(strings.Repeat("a", int(length))); got != length/8 {
		t.Errorf("got %d", got)
	}
}

// mergeByDefinition rescans all neighbours for each merge.
func mergeByDefinition(v *vocabulary, piece string) int {
	var parts []string
	for i := range len(piece) {
		parts = append(parts, piece[i:i+1])
	}
	for {
		best, bestRank := 0, uint32(noRank)
		for i := 1; i < len(parts); i++ {
			if rank := v.rank(parts[i-1] + parts[i]); rank < bestRank {
				best, bestRank = i, rank
			}
		}
		if best == 0 {
			return len(parts)
		}
		parts = slices.Replace(parts, best-1, best+1, parts[best-1]+parts[best])
	}
}

func TestMergeFollowsTheDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	m := merger{vocabulary: cl100k.vocabulary()}
	for range 1000 {
		const alphabet = "eeetans \xc3\xa4"
		piece := make([]byte, 1+random.IntN(70))
		for i := range piece {
			piece[i] = alphabet[random.IntN(len(alphabet))]
		}
		if got, want := m.merge(string(piece)), mergeByDefinition(m.vocabulary, string(piece)); got != want {
			t.Fatalf("%q: got %d, want %d", piece, got, want)
		}
	}
}

func FuzzSplit(f *testing.F) {
	f.Add("It'S 12345 \u0301Aǅb 東A/\r\n \u00a0x\xff  ")
	f.Fuzz(func(t *testing.T, text string) {
		for i, split := range []func(string) int{splitGPT2, splitCl100k, splitO200k} {
			for rest := text; rest != ""; {
				n := split(rest)
				if n <= 0 || n > len(rest) {
					t.Fatalf("split %d cuts %q at %d", i, rest, n)
				}
				rest = rest[n:]
			}
		}
	})
}

func BenchmarkCount(b *testing.B) {
	const size = 1 << 20
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	letters := make([]byte, size)
	for i := range letters {
		letters[i] = 'a' + noise[i]%26
	}
	for _, text := range []struct{ name, text string }{
		{
			"prose",
			strings.Repeat("The processor folds each span's events, and prices 1,"+
				"250 of them in a millisecond or thereabouts.\n", size/100),
		},
		{"base64", base64.StdEncoding.EncodeToString(noise)},
		{"one letter", strings.Repeat("a", size)},
		{"one word", string(letters)},
	} {
		for name, counter := range map[string]*Counter{
			"o200k": openAI("gpt-4o"), "claude": New(Claude, jsonv.Value{}),
		} {
			b.Run(text.name+"/"+name, func(b *testing.B) {
				counter.Count("load")
				for b.Loop() {
					counter.Count(text.text)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N)/float64(len(text.text)>>10), "µs/KB")
			})
		}
	}
}
