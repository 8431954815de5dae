package mask

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

const roomy = 1 << 26

// rounds shrinks a property test in a short run.
func rounds(full int) int {
	if testing.Short() {
		return full / 5
	}
	return full
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var usualRules = must(ParseRules(`
pattern \b[\w.+-]+@[\w-]+\.[a-z]{2,}
pattern \b\d{4}([ -]?\d{4}){3}\b
pattern \bsk-[A-Za-z0-9]{8,}
name password
name api_key
name user.email
`))

func redact(s string) string { return (&redactor{Rules: usualRules}).text(nil, s) }

func TestRulesFileAsPeopleSaveIt(t *testing.T) {
	rules := must(ParseRules("\uFEFF# ours\r\n\r\n  Pattern\tsk-\\d+  \r\nNAME  API-Key\rname Contraseña"))
	got := (&redactor{Rules: rules}).text(nil, `{"apiKey":1,"CONTRASEÑA":2,"x":"sk-12."}`)
	if want := `{"apiKey":"[REDACTED]","CONTRASEÑA":"[REDACTED]","x":"[REDACTED]."}`; got != want {
		t.Errorf("got %s", got)
	}
	for file, want := range map[string]string{
		"name a\r\n\r\npattern hunter2(": "line 3: the pattern is not in RE2",
		"pattern (?<=hunter2)x":          "look-around",
		"hunter2\nname a\nname":          "line 3: a rule is",
		"pattern (hunter2)*":             "line 1: the pattern matches empty",
		"name hunter2 # why":             "a comment needs a line",
		`pattern "hunter2"`:              "without quotes",
		"pattern /hunter2/":              "without quotes",
		"name hunter2.*":                 "no *",
		"name hunter2, token":            "one name",
		"\xff\xfen\x00":                  "UTF-8",
		"pattern /hunter2/gi":            "(?i)",
		"pattern r'hunter2',":            "without quotes",
		"pattern “hunter2”":              "without quotes",
		"pattern re.compile(hunter2)":    "without the code",
		"pattern hunter2 // why":         "a comment needs a line",
		"pattern = hunter2":              "without = or :",
		"pattern hunter2\u200b":          "invisible",
		`pattern hunter2\\d+`:            "one backslash",
		`pattern \\b[a-z]+hunter2`:       "one backslash",
		"pattern (?i)^hunter2$":          "inside a longer text",
		"pattern hunter2-*":              "whatever follows",
		`pattern hunter2\d{4, 6}`:        "without spaces",
		`pattern hunter2[0-9]\{4\}`:      "without backslashes",
		"pattern hunter2 [:digit:]+":     "two pairs",
		"pattern (?i) hunter2":           "space after the flags",
		"name hunter2 token":             "its own line",
		"name hunter2|token":             "not an expression",
		"name $.user.hunter2":            "not an expression",
		"name hunter2:":                  "not an expression",
		`pattern \bhunter2é\b`:           "only ASCII",
		`pattern \b(Пётр|hunter2)`:       "only ASCII",
		`pattern hunter2|(\b[à-ü]+x)`:    "only ASCII",
		`pattern hunter2@corp\\.com`:     "one backslash",
		`pattern ^hunter2\w+`:            "inside a longer text",
		`pattern (?i)hunter2\d{6}$`:      "inside a longer text",
		`pattern (hunter2|x)$`:           "inside a longer text",
		"pattern hunter2, swordfish":     "its own line",
		`pattern hunter2\S+,`:            "its own line",
		"pattern hunter2 | swordfish":    "spaces around",
		"pattern hunter2_*_prod":         "whatever follows",
		`pattern hunter2@*\.com`:         "whatever follows",
		"pattern hunter2-####-####":      "for each digit",
		"pattern XXX-XX-XXXX":            "for each digit",
		"pattern %hunter2%":              "no wildcard",
		`pattern \<hunter2\>`:            "start or end of a word",
		`pattern hunter2—\d+`:            "long dash",
		"name hunter2#why":               "a comment needs a line",
		"# nothing\n":                    "no rule",
	} {
		_, err := ParseRules(file)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestRulesThatOnlyLookLikeMistakes(t *testing.T) {
	for _, rule := range []string{
		`pattern /home/\w+`, `pattern /api/v1`, `pattern C:\\Users\\bob`, `pattern \Asecret\z`, `pattern \ABearer \S+`,
		`pattern key=\w*x`, `pattern https?://\S+`, `pattern [[:digit:]]{4,6}`, `pattern [^[:space:]@]+@x`,
		`pattern \{\{ \w+ \}\}`,
		`pattern token \d+\$`, "name genkit:input", "name $ref", "name @id", "name content/type",
		`pattern (?m)^key: \S+`, `pattern (?m)\d+$`, `pattern (^|\s)key(\s|$)`, `pattern (?i)\b[a-z]+-key\b`,
		`pattern \b\S+@x`,
		`pattern \bMüller\b`, `pattern \d{3}( |-)\d{4}`, `pattern \d+(-| )\d+`, `pattern \d+[-–]\d+`,
		`pattern [a-z_*-]+x`,
		`pattern \<key\>.*\</key\>`, `pattern %[0-9A-F]{2}`, `pattern [\\/]home`, "name #text",
	} {
		if _, err := ParseRules(rule); err != nil {
			t.Errorf("%s: %v", rule, err)
		}
	}
}

func TestTheSampleRulesMaskAddressesInAnyScript(t *testing.T) {
	_, sample, _ := strings.Cut(string(must(os.ReadFile("../../docs/operate/masking.md"))), "# Addresses")
	sample, _, _ = strings.Cut(sample, "```")
	r := &redactor{Rules: must(ParseRules("#" + sample))}
	for _, address := range []string{
		"ann.lee+shop@mail.example", "jürgen@büro.example", "иван@почта.рф", "用户@例子.中国", "अजय@डाटा.भारत",
		"zoe\u0308@x.xn--p1ai",
	} {
		if got := r.text(nil, "to "+address+", or"); got != "to "+marker+", or" {
			t.Errorf("%s became %q", address, got)
		}
	}
}

func TestText(t *testing.T) {
	for _, c := range [][2]string{
		{`write to ann@shop.example, or call`, `write to X, or call`},
		{`card 4111 1111 1111 1111.`, `card X.`},
		{`4111111111111111`, `X`},
		{`{ "to": "ann\u0040shop.example",  "n": 1.50, "s": "\u00e9" }`, `{ "to": "X",  "n": 1.50, "s": "\u00e9" }`},
		{`["key:\nsk-12345678\n"]`, `["key:\nX\n"]`},
		{`"{\"a\":\"\\tann\\u0040shop.example\"}"`, `"{\"a\":\"\\tX\"}"`},
		{`{"ann@shop.example":1,"bo@shop.example":2}`, `{"X":1,"X#2":2}`},
		{`{"a":"ann@shop.example","a":0}`, `{"a":"X","a":0}`},
		{`[4111111111111111,4.111111111111111e15,0.1234567890123456]`, `["X","X",0.1234567890123456]`},
		{`0.1234567890123456`, `0.1234567890123456`},
		{
			`{"db":{"Pass\u0077ord" : {"a":["}\\"]},"API-Key":null,"passwords":1}}`,
			`{"db":{"Pass\u0077ord" : "X","API-Key":"X","passwords":1}}`,
		},
		{`{"http.header.apiKey.0":true}`, `{"http.header.apiKey.0":"X"}`},
		{`Result: {"to":"x\nann\u0040shop.example"} and`, `Result: {"to":"x\nX"} and`},
		{`cut {\"to\":\"\\ud83d\\ude00\\nsk-12345678`, `cut {\"to\":\"\\ud83d\\ude00\\nX`},
		{`{"password": "a\"b", "api_key": "cut of`, `{"password": X, "api_key": X`},
		{`{'password': b'it', 'api_key': ['a]', 2], 'n': 1}`, `{'password': X, 'api_key': X, 'n': 1}`},
		{`said {\"password\":\"a\\\"b\\\\\",\"n\":1}`, `said {\"password\":X,\"n\":1}`},
		{`sk-12345678@shop.example`, `X`},
		{`C:\new\password: task-12345678`, `C:\new\password: task-12345678`},
	} {
		if got := strings.ReplaceAll(redact(c[0]), marker, "X"); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestANameMatchesAPathOfKeys(t *testing.T) {
	r := &redactor{Rules: must(ParseRules("name order.card.number\nname headers/cookie\nname pin–code"))}
	for _, c := range [][2]string{
		{
			`{"order":{"card":{"number":1,"kind":2},"number":3}}`,
			`{"order":{"card":{"number":"X","kind":2},"number":3}}`,
		},
		{`{"my.order":{"id":{},"Card.Number":1}}`, `{"my.order":{"id":{},"Card.Number":"X"}}`},
		{`{"order.card":[{"a":{}},{"number":1}],"number":2}`, `{"order.card":[{"a":{}},{"number":"X"}],"number":2}`},
		{`{"order":"{\"card\":{\"number\":1}}"}`, `{"order":"{\"card\":{\"number\":\"X\"}}"}`},
		{`{"order":{"old":{"card":{"number":1}}}}`, `{"order":{"old":{"card":{"number":1}}}}`},
		{`{'order': {'card': {'number': 1}, 'number': 2}}`, `{'order': {'card': {'number': X}, 'number': 2}}`},
		{`{'headers': {'via': {'cookie': 1}}, 'cookie': 2}`, `{'headers': {'via': {'cookie': 1}}, 'cookie': 2}`},
		{`cut {"headers": {"a": "}", "cookie": "ab`, `cut {"headers": {"a": "}", "cookie": X`},
		{`"order": "cut, "pinCode": 1`, `"order": "cut, "pinCode": X`},
		{`{"headers/cookie":1,"pinCode":2}`, `{"headers/cookie":"X","pinCode":"X"}`},
	} {
		if got := strings.ReplaceAll(r.text(nil, c[0]), marker, "X"); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestAPathGoesOnFromAttributesIntoTheirValues(t *testing.T) {
	const email = `{"key":"email","value":{"stringValue":"a"}}`
	e := must(otlp.SplitJSON([]byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"aa","spanId":"01",
		"attributes":[{"key":"metadata.user","value":{"stringValue":"{\"email\":\"a\"}"}},`+email+`,
		{"key":"user","value":{"arrayValue":{"values":[{"kvlistValue":{"values":[`+email+`]}}]}}}]}]}]}]}`), roomy))
	must(0, e.Redact(&redactor{Rules: usualRules}, roomy))
	got := strings.ReplaceAll(must(otlp.Decode(e.Traces[0].Payload))[0].Attributes.JSON(), marker, "X")
	if want := `{"metadata.user":"{\"email\":\"X\"}","email":"a","user":[{"email":"X"}]}`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestASecretIsFoundUnderAnyWrapping(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	quote := func(s string) string {
		out := `"`
		for _, c := range s {
			if quoted := jsonv.NewString(string(c)).JSON(); r.IntN(12) > 0 {
				out += quoted[1 : len(quoted)-1]
			} else {
				out += fmt.Sprintf(`\u%04x`, c)
			}
		}
		return out + `"`
	}
	var content func(v jsonv.Value) string
	content = func(v jsonv.Value) string {
		if inner := v.Parsed(); inner.Kind() != v.Kind() || inner.Str() != v.Str() {
			return content(inner)
		}
		all := v.Str()
		for _, item := range v.Items() {
			all += content(item)
		}
		for _, m := range v.Members() {
			all += content(jsonv.NewString(m.Key)) + content(m.Value)
		}
		return all
	}
	for range rounds(500) {
		text := "é\nann@shop.example\tkept"
		for range 1 + r.IntN(5) {
			text = fmt.Sprintf([]string{`%s`, `[1, %s]`, `{"k":[%s]}`, `{%s:null}`}[r.IntN(4)], quote(text))
		}
		got := redact(text)
		if !json.Valid([]byte(got)) || !strings.Contains(content(jsonv.NewString(got)), "é\n"+marker+"\tkept") {
			t.Fatalf("%s became %s", text, got)
		}
	}
	deep := "ann@shop.example"
	for range maxLayers + 1 {
		deep = `"` + strings.NewReplacer(`\`, `\u005c`, `"`, `\u0022`).Replace(deep) + `"`
	}
	if got := redact(deep); strings.Contains(got, "ann") {
		t.Errorf("got %s", got)
	}
}

func TestPatternFindsWhatItsExpressionFinds(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 5))
	atoms := []string{
		"a", "ab", "é", "(?i:k)", `\d`, `\w`, ".", "[^a]", `\b`, `\B`, "^", "$", "(?m:^)", "(?m:$)", "(a|1b)", " ",
		`\x{FFFD}`,
	}
	repeats := []string{"", "", "", "+", "*", "?", "{2}", "{0,2}"}
	letters := []string{"a", "b", "1", " ", "\n", "é", "K", "\u212a", "-", "\xff"}
	for range rounds(3000) {
		source := ""
		for range 1 + r.IntN(4) {
			source += "(?:" + atoms[r.IntN(len(atoms))] + ")" + repeats[r.IntN(len(repeats))]
		}
		p, err := compile(source)
		for i := 0; err == nil && i < 20; i++ {
			text := ""
			for range r.IntN(14) {
				text += letters[r.IntN(len(letters))]
			}
			var want []byteRange
			for _, match := range p.expression.FindAllStringIndex(text, -1) {
				want = append(want, byteRange{match[0], match[1]})
			}
			if got := p.find(nil, text); !slices.Equal(got, want) {
				t.Fatalf("%s in %q: got %v, want %v", source, text, got, want)
			}
		}
	}
}

func FuzzText(f *testing.F) {
	f.Add(`{"password":[1,"]"],"a":"\"ann\\u0040shop.example\"","n":4111111111111111}`)
	f.Add(`{"user":[{"a":"{'user': {'email': 1"},{"email":2}]}`)
	f.Add(`x {\"api_key\": \"a\\\" \ud83d\ude00 'password': `)
	f.Fuzz(func(t *testing.T, s string) {
		got := redact(s)
		if got != marker && json.Valid([]byte(s)) && !json.Valid([]byte(got)) {
			t.Errorf("%q became %q", s, got)
		}
	})
}

func TestRulesReachEveryPartOfASpan(t *testing.T) {
	const attributes = `"attributes":[{"key":"s","value":{"stringValue":"@@"}},{"key":"@@","value":{"boolValue":true}},
		{"key":"b","value":{"bytesValue":"/2FubkBzaG9wLmV4YW1wbGU="}},{"key":"i",
		"value":{"intValue":"4111111111111111"}},
		{"key":"d","value":{"doubleValue":4111111111111111}},{"key":"User.Email",
		"value":{"arrayValue":{"values":[{"stringValue":"hunter2"}]}}},
		{"key":"l","value":{"arrayValue":{"values":[{"kvlistValue":{"values":[{"key":"password",
		"value":{"stringValue":"hunter2"}}]}}]}}}]`
	e := must(otlp.SplitJSON([]byte(strings.ReplaceAll(`{"resourceSpans":[{"schemaUrl":"@@","resource":{`+attributes+
		`},"scopeSpans":[{"schemaUrl":"@@",
		"scope":{"name":"@@","version":"@@",`+attributes+
		`},"spans":[{"traceId":"aa","spanId":"5555555555555555","name":"@@","traceState":"@@",
		"startTimeUnixNano":"@@","status":{"code":2,"message":"@@"},"events":[{"name":"@@","timeUnixNano":"@@",
		`+attributes+`}],
		"links":[{"traceState":"@@",`+attributes+`}],`+attributes+`}]}]}]}`, "@@", "ann@shop.example")), roomy))
	r := &redactor{Rules: usualRules}
	if err := e.Redact(r, roomy); err != nil {
		t.Fatal(err)
	}
	payload := string(e.Traces[0].Payload)
	if strings.Contains(payload, "ann@") || strings.Contains(payload, "hunter2") || r.redactions != 5*7+11 {
		t.Errorf("%d redactions left %q", r.redactions, payload)
	}
	span := must(otlp.Decode(e.Traces[0].Payload))[0]
	got := strings.ReplaceAll(span.SpanID+span.Attributes.JSON(), marker, "X")
	want := `5555555555555555{"s":"X","X":true,"b":"/1tSRURBQ1RFRF0=","i":"X","d":"X","User.Email":"X",` +
		`"l":[{"password":"X"}]}`
	if got != want || !span.Failed {
		t.Errorf("got %s", got)
	}
}

func spansWith(count int, attributes map[string]string) *trace.TracesData {
	scope := &trace.ScopeSpans{}
	for i := range count {
		span := &trace.Span{TraceId: []byte{byte(i / 10)}, SpanId: []byte{byte(i)}, Name: "chat"}
		for key, value := range attributes {
			span.Attributes = append(span.Attributes, &common.KeyValue{
				Key: key, Value: &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: value}},
			})
		}
		scope.Spans = append(scope.Spans, span)
	}
	return &trace.TracesData{ResourceSpans: []*trace.ResourceSpans{{ScopeSpans: []*trace.ScopeSpans{scope}}}}
}

func TestUnknownProtobufFieldsAreNotStored(t *testing.T) {
	data := spansWith(1, nil)
	data.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()[0].ProtoReflect().SetUnknown(
		protowire.AppendString(protowire.AppendTag(nil, 77, protowire.BytesType), "hunter2"))
	for name, m := range map[string]*Masker{
		"rules": newMasker(nil, usualRules).Masker, "callback": calling(t, echo).Masker,
	} {
		e := must(m.Spans(t.Context(), newRequest(), must(otlp.SplitProto(must(proto.Marshal(data)), roomy))))
		if strings.Contains(string(e.Traces[0].Payload), "hunter2") {
			t.Errorf("%s: %q", name, e.Traces[0].Payload)
		}
	}
}

// BenchmarkSpan measures what masking adds to a span of 1.8 KB with one address in it.
func BenchmarkSpan(b *testing.B) {
	const count = 100
	prose := strings.Repeat(`The order of 12 May was sent on, and should arrive within 3 days.\n`, 7)
	body := must(proto.Marshal(spansWith(count, map[string]string{
		"langfuse.observation.input": `[{"role":"system","content":"` + prose +
			`"},{"role":"user","content":"I am ann@shop.example. ` + prose + `"}]`,
		"langfuse.observation.output":           `{"role":"assistant","content":"` + prose + `"}`,
		"langfuse.observation.usage_details":    `{"input":412,"output":120}`,
		"langfuse.observation.model.name":       "gpt-4o-mini",
		"langfuse.observation.type":             "generation",
		"langfuse.observation.model.parameters": `{"temperature":0.2}`,
		"user.id":                               "user-1234",
	})))
	for name, work := range map[string]func(*otlp.Export) error{
		"off":   func(*otlp.Export) error { return nil },
		"rules": func(e *otlp.Export) error { return e.Redact(&redactor{Rules: usualRules}, roomy) },
		"callback": func(e *otlp.Export) error {
			_, err := e.Revise(must(e.JSON(roomy)), roomy)
			return err
		},
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				if err := work(must(otlp.SplitProto(body, roomy))); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/span")
		})
	}
}
