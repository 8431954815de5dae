package usage

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

func parse(t testing.TB, text string) jsonv.Value {
	t.Helper()
	v, err := jsonv.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestDetails(t *testing.T) {
	const most = "18446744073709551615"
	for _, c := range []struct {
		name, in, want string
		adj            row.Adjustments
	}{
		{"free form", `{"input":3,"images":0,"none":null}`, `[{input 3} {images 0}]`, 0},
		{"no object", `[1,2]`, `[]`, 0},
		{"junk", `{"a":-4,"b":true,"c":{"d":1},"e":"many","f":"-2","g":""}`, `[]`, row.UsageDropped},
		{"fractions", `{"a":2.5,"b":"2.5","c":2.0}`, `[{b 2} {c 2}]`, row.UsageFractionDropped},
		{"spellings", `{"a":" +8 ","b":"1e3","c":"12,345","d":"1 000 000 tokens","e":4e2,"f":"9 each"}`,
			`[{a 8} {b 1000} {c 12345} {d 1000000} {e 400} {f 9}]`, 0},
		{"ambiguous spellings", `{"a":"1,5","b":"0x1f","c":"1.234.567","d":"1,2345"}`, `[]`, row.UsageDropped},
		{"largest", `{"a":` + most + `}`, `[{a ` + most + `}]`, 0},
		{"too large", `{"a":18446744073709551616,"b":1e30,"c":1e999999999}`,
			`[{a ` + most + `} {b ` + most + `} {c ` + most + `}]`, row.UsageClamped},
		{"chat", `{"prompt_tokens":90,"completion_tokens":9,"total_tokens":99,
			"prompt_tokens_details":{"cached_tokens":30,"x":null},
			"completion_tokens_details":{"reasoning_tokens":12}}`,
			`[{input 60} {output 9} {total 111} {input_cached_tokens 30} {output_reasoning_tokens 12}]`, 0},
		{"chat without a total", `{"prompt_tokens":"7","completion_tokens":2,` +
			`"prompt_tokens_details":{"cached_tokens":4}}`,
			`[{input 3} {output 2} {total 9} {input_cached_tokens 4}]`, 0},
		{"chat with a null side", `{"prompt_tokens":7,"completion_tokens":null}`, `[{input 7} {total 7}]`, 0},
		{"chat with other keys", `{"prompt_tokens":7,"completion_tokens":2,"cost":0.4,"searchTokens":5,
			"input_cached_tokens":6,
			"prompt_tokens_details":{"cached_tokens":1}}`,
			`[{input 6} {output 2} {total 9} {input_cached_tokens 1} {searchTokens 5}]`, 0},
		{"sum saturates", `{"prompt_tokens":` + most + `,"completion_tokens":1}`,
			`[{input ` + most + `} {output 1} {total ` + most + `}]`, row.UsageClamped},
		{"responses", `{"input_tokens":8,"output_tokens":5,"total_tokens":13,` +
			`"output_tokens_details":{"reasoning_tokens":2}}`,
			`[{input 8} {output 3} {total 13} {output_reasoning_tokens 2}]`, 0},
		{"Anthropic's is free form", `{"input_tokens":8,"output_tokens":5}`, `[{input_tokens 8} {output_tokens 5}]`, 0},
	} {
		var adj row.Adjustments
		if got := fmt.Sprint(Details(parse(t, c.in), &adj)); got != c.want || adj != c.adj {
			t.Errorf("%s: got %s with %b, want %s with %b", c.name, got, adj, c.want, c.adj)
		}
	}
}

func TestCost(t *testing.T) {
	for _, c := range []struct {
		in   string
		want row.Money
		ok   bool
		adj  row.Adjustments
	}{
		{`0.07`, 70_000_000_000, true, 0},
		{`0.7999999999999999`, 800_000_000_000, true, 0},
		{`" +.5 "`, 500_000_000_000, true, 0},
		{`"2.5E-6"`, 2_500_000, true, 0},
		{`"123456.123456789012"`, 123456_123456789012, true, 0},
		{`-2`, -2_000_000_000_000, true, 0},
		{`4e-13`, 0, true, 0},
		{`5e-13`, 1, true, 0},
		{`"1e-99999999999999"`, 0, true, 0},
		{`"0e999999999"`, 0, true, 0},
		{`999999.999999`, row.MaxMoney, true, 0},
		{`1000000`, row.MaxMoney, true, row.CostClamped},
		{`-1e999999999`, -row.MaxMoney, true, row.CostClamped},
		{`null`, 0, false, 0},
		{`"0,5"`, 0, false, row.CostDropped},
		{`"NaN"`, 0, false, row.CostDropped},
		{`"1e"`, 0, false, row.CostDropped},
		{`""`, 0, false, row.CostDropped},
		{`true`, 0, false, row.CostDropped},
	} {
		var adj row.Adjustments
		if got, ok := Cost(parse(t, c.in), &adj); got != c.want || ok != c.ok || adj != c.adj {
			t.Errorf("%s: got %d, %t with %b", c.in, got, ok, adj)
		}
	}
}

func TestCostsLeaveOutNegatives(t *testing.T) {
	var adj row.Adjustments
	got := fmt.Sprint(Costs(parse(t, `{"a":-1e-20,"b":"3e-12","c":null,"d":0,"e":[1]}`), &adj))
	if got != `[{b 3} {d 0}]` || adj != row.CostDropped {
		t.Errorf("got %s with %b", got, adj)
	}
}

func TestTimesAgreesWithBigNumbers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		text := fmt.Sprintf("%de%d", random.Uint64N(1e19)>>random.IntN(64), random.IntN(60)-52)
		count := random.Uint64() >> random.IntN(65)

		exact, _ := new(big.Rat).SetString(text)
		exact.Mul(exact, new(big.Rat).SetUint64(count)).Mul(exact, big.NewRat(1e12, 1)).Add(exact, big.NewRat(1, 2))
		want := row.MaxMoney
		if rounded := new(big.Int).Quo(exact.Num(), exact.Denom()); rounded.IsInt64() {
			want = min(want, row.Money(rounded.Int64()))
		}
		d, _ := ParseDecimal(text)
		if got := d.Times(count, new(row.Adjustments)); got != want {
			t.Fatalf("%s × %d = %d, want %d", text, count, got, want)
		}
	}
}

func FuzzDecimal(f *testing.F) {
	for _, seed := range []string{"0", "-.5", "1e999999999999", "12,345.6e2", "0." + strings.Repeat("0", 30) + "7"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var adj row.Adjustments
		if _, ok := Count(jsonv.NewString(text), &adj); !ok && adj == 0 {
			t.Errorf("the count %q was dropped unnoticed", text)
		}
		d, ok := ParseDecimal(text)
		if !ok {
			return
		}
		if again, _ := ParseDecimal(d.String()); !again.Equal(d) {
			t.Errorf("%q prints as %s, which reads as %s", text, d, again)
		}
		if amount := d.Times(math.MaxUint64, &adj); amount > row.MaxMoney || amount < -row.MaxMoney {
			t.Errorf("%q gives %d", text, amount)
		}
	})
}

func BenchmarkDetails(b *testing.B) {
	v := parse(b, `{"input":1200,"output":340,"input_cached_tokens":800}`)
	var adj row.Adjustments
	for b.Loop() {
		Details(v, &adj)
	}
}

func BenchmarkDecimal(b *testing.B) {
	price, _ := ParseDecimal("1.5e-7")
	var adjusted row.Adjustments
	b.Run("parse", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			ParseDecimal("0.000159")
		}
	})
	b.Run("times", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			price.Times(380, &adjusted)
		}
	})
}
