package unpriced

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type counts = row.Map[uint64]

var bothSides = counts{{Key: "input", Value: 7}, {Key: "output", Value: 3}, {Key: "total", Value: 10}}

// today is after every date in the shipped prices.
var today = time.Date(2090, 5, 1, 0, 0, 0, 0, time.UTC)

// shelf holds models as the catalog does, by id.
type shelf map[string]pricing.Model

func shelfOf(t *testing.T, priceFile string) shelf {
	t.Helper()
	models, err := pricing.ParseList([]byte(priceFile))
	noError(t, err)
	s := shelf{}
	for _, model := range models {
		s[model.ID] = model
	}
	return s
}

func (s shelf) lists() (imported, own []pricing.Model) {
	for _, model := range s {
		if model.ProjectID == "" {
			imported = append(imported, model)
		} else {
			own = append(own, model)
		}
	}
	return imported, own
}

func (s shelf) book() *pricing.Book { return pricing.NewBook(s.lists()) }

// set applies a change whose prices are written as keys and dollars in turn.
func (s shelf) set(t *testing.T, change PriceChange, prices ...string) {
	t.Helper()
	change.Prices = map[string]usage.Decimal{}
	for pair := range slices.Chunk(prices, 2) {
		change.Prices[pair[0]], _ = usage.ParseDecimal(pair[1])
	}
	imported, own := s.lists()
	models, err := change.Models(imported, own, today)
	noError(t, err)
	for _, model := range models {
		s[model.ID] = model
	}
}

// wantCost prices a call of the project p. It wants whole dollars, or -1 for no cost.
func (s shelf) wantCost(t *testing.T, name string, start time.Time, used counts, want int64) {
	t.Helper()
	e := row.Event{ProjectID: "p", ProvidedModelName: name, StartTime: row.TimeOf(start)}
	e.ProvidedUsageDetails = used
	s.book().PriceEvent(&e, false)
	got := int64(-1)
	total, priced := e.CostDetails.Get(totalKey)
	if priced {
		got = int64(total) / 1e12
	}
	if got != want {
		t.Errorf("%q with %v costs %d, want %d", name, used, got, want)
	}
}

const tiered = `model big
	match ^big$
	created 2020-01-01
	price 1000000 input output
	tier 1 Long
	when usage gt 100 .
	price 2000000 input output`

func TestAPriceForTotalsLeavesOtherCallsAlone(t *testing.T) {
	s := shelfOf(t, tiered)
	s.set(t, PriceChange{ProjectID: "p", Name: "big"}, "total", "5")
	s.set(t, PriceChange{ProjectID: "p", Name: "BIG"}, "images", "9")
	if len(s) != 2 {
		t.Errorf("there are %d models", len(s))
	}
	s.wantCost(t, "big", today, counts{{Key: "total", Value: 1000}}, 5000)
	s.wantCost(t, "big", today, bothSides, 10)
	s.wantCost(t, "big", today, counts{{Key: "input", Value: 200}, {Key: "images", Value: 1}}, 409)
}

func TestBothSidesReplaceAnotherModelsTiers(t *testing.T) {
	s := shelfOf(t, tiered)
	s.set(t, PriceChange{Name: "big"}, "input", "0", "output", "0")
	s.wantCost(t, "big", today, counts{{Key: "input", Value: 200}}, 0)
}

func TestAPriceHoldsBeforeAndAfterAnotherModelsStartDate(t *testing.T) {
	s := shelfOf(t, "model dated\nmatch ^dated$\ncreated 2020-01-01\nstart 2026-01-01\nprice 1000000 input")
	for _, price := range []int64{3, 4} {
		s.set(t, PriceChange{Name: "dated"}, "input", strconv.FormatInt(price, 10))
		s.wantCost(t, "dated", today, counts{{Key: "input", Value: 1}}, price)
		s.wantCost(t, "dated", today.AddDate(-70, 0, 0), counts{{Key: "input", Value: 1}}, price)
	}
}

func TestPricesByTheHourSurviveAChange(t *testing.T) {
	s := shelfOf(t, "model day\nmatch ^timed$\nprice 2000000 input\n"+
		"model night\nmatch ^timed$\nprice 1000000 input")
	night := s["night"]
	night.Hours = []pricing.Hours{{From: 0, Until: 6 * 60}}
	s["night"] = night
	for _, price := range []int64{5, 6} {
		s.set(t, PriceChange{ProjectID: "p", Name: "timed"}, "total", strconv.FormatInt(price, 10))
		for sinceMidnight, want := range map[time.Duration]int64{time.Hour: 1, 12 * time.Hour: 2} {
			s.wantCost(t, "timed", today.Add(sinceMidnight), counts{{Key: "input", Value: 1}}, want)
			s.wantCost(t, "timed", today.Add(sinceMidnight), counts{{Key: "total", Value: 1}}, price)
		}
	}
}

func TestAShippedModelTakesANewPrice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	shipped := pricing.Default().Models("")
	rounds := 30
	if testing.Short() {
		rounds = 2
	}
	for range rounds {
		name := shipped[random.IntN(len(shipped))].Name
		s := shelf{}
		s.set(t, PriceChange{Name: name}, "input", "3", "output", "4")
		s.wantCost(t, name, today, bothSides, 33)
	}
}

func TestAChangeWithoutEffectIsRefused(t *testing.T) {
	imported, _ := shelfOf(t, "model newest\nmatch ^newest$\nprice 1 input").lists()
	price := map[string]usage.Decimal{"input": {}}
	for phrase, change := range map[string]PriceChange{
		"outrank":      {Name: "newest", Prices: price},
		"give a price": {Name: "house"},
		"no price yet": {Name: "house", Tokenizer: "claude"},
		"1 to 256":     {Prices: price},
	} {
		_, err := change.Models(imported, nil, today)
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%+v gives %v, want %q", change, err, phrase)
		}
	}
}

func TestRemedyAsksOnlyForWhatIsMissing(t *testing.T) {
	prices := shelfOf(t, tiered+"\nmodel free\nmatch ^free$\nprice 0 input").book()
	const sides = "--input DOLLARS --output DOLLARS"
	for _, c := range []struct {
		model, keys string
		uncounted   bool
		flags       string
	}{
		{"house", "input input_cached_tokens output", false, sides},
		{"house", "input output", true, sides + " --tokenizer openai"},
		{"house", "characters it's", false, `--price characters=DOLLARS --price 'it'\''s'=DOLLARS`},
		{"big", "total", false, "--total DOLLARS"},
		{"big", "input output", true, "--tokenizer openai"},
		{"big", "input output", false, ""},
		{"free", "total", true, ""},
	} {
		group := avro.UnpricedGroup{
			ProjectID: "p", Model: c.model, Cause: NoPrice, UsageKeys: strings.Fields(c.keys), Uncounted: c.uncounted,
		}
		reprice := "tracefold reprice --project p --model " + c.model + " --unpriced"
		want := []string{reprice}
		if c.flags != "" {
			want = []string{"tracefold prices set " + c.model + " --project p " + c.flags, reprice}
		}
		diff := cmp.Diff(want, adviser{prices: prices}.remedy(group).Commands)
		if diff != "" {
			t.Errorf("%+v (-want +got):\n%s", c, diff)
		}
		beside := adviser{prices: prices, besideLangfuse: true}.remedy(group)
		namesLangfuse := strings.Contains(beside.Advice, "Langfuse")
		if !slices.Equal(beside.Commands, []string{reprice}) || namesLangfuse != (c.flags != "") {
			t.Errorf("%+v beside Langfuse gives %+v", c, beside)
		}
	}
}

func FuzzEscape(f *testing.F) {
	for _, seed := range []string{"gpt-4o", `"quoted"`, "'a'", "-x", " a", "\x1b[0m\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		shown := Escape(text)
		if Unescape(shown) != text || strings.ContainsFunc(shown, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Errorf("%q is shown as %q", text, shown)
		}
	})
}
