package format

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/linkedin/goavro/v2"
	"github.com/shopspring/decimal"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tracefold/tracefold/internal/base/row"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// reader decodes both encodings with libraries that share no code with the package.
type reader[R any] struct {
	record record[R]
	codec  *goavro.Codec
}

var (
	spans    = reader[row.Event]{spanValue, must(goavro.NewCodec(spanValue.schema()))}
	scores   = reader[row.Score]{scoreValue, must(goavro.NewCodec(scoreValue.schema()))}
	spanKeys = reader[row.Event]{spanKey, must(goavro.NewCodec(spanKey.schema()))}
)

// json returns the fields of a row in JSON, with each number as it is spelled.
func (r reader[R]) json(t *testing.T, source *R, groups ...string) (fields map[string]any) {
	t.Helper()
	value := r.record.encode(&Encoder{groups: groups, syntax: jsonSyntax{}}, nil, source, 7)
	if !utf8.Valid(value) || !json.Valid(value) || len(value) > MaxValueBytes {
		t.Fatalf("a value of %d bytes is too long, or no JSON: %.200q", len(value), value)
	}
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

// avro returns the fields of a row in Avro, in the form that JSON gives them.
func (r reader[R]) avro(t *testing.T, source *R, groups ...string) map[string]any {
	t.Helper()
	value := r.record.encode(&Encoder{groups: groups, syntax: avroSyntax{}}, nil, source, 7)
	native, rest, err := r.codec.NativeFromBinary(value)
	if err != nil || len(rest) > 0 || len(value) > MaxValueBytes {
		t.Fatalf("a value of %d bytes leaves %d bytes and %v", len(value), len(rest), err)
	}
	fields := native.(map[string]any)
	for _, f := range r.record.fields {
		if _, isOptional := f.schema.(nullOr); isOptional && fields[f.name] != nil {
			fields[f.name] = slices.Collect(maps.Values(fields[f.name].(map[string]any)))[0]
		}
		if !groupSet(groups).has(f.group) && fields[f.name] == nil {
			delete(fields, f.name)
		}
	}
	return asJSON(fields).(map[string]any)
}

func asJSON(native any) any {
	switch v := native.(type) {
	case map[string]any:
		for key := range v {
			v[key] = asJSON(v[key])
		}
	case []any:
		return append([]any{}, v...)
	case int32, int64, float64:
		return json.Number(must(json.Marshal(v)))
	case time.Time:
		return v.UTC().Format("2006-01-02T15:04:05.000Z")
	case *big.Rat:
		return decimal.NewFromBigRat(v, row.MoneyScale).String()
	}
	return native
}

// both fails unless the two encodings say the same.
func (r reader[R]) both(t *testing.T, source *R, groups ...string) map[string]any {
	t.Helper()
	fields := r.json(t, source, groups...)
	if diff := cmp.Diff(fields, r.avro(t, source, groups...)); diff != "" {
		t.Fatalf("JSON and Avro differ:\n%s", diff)
	}
	return fields
}

func wantFields(t *testing.T, got, want map[string]any) {
	t.Helper()
	for name, value := range want {
		if diff := cmp.Diff(value, got[name]); diff != "" {
			t.Errorf("%s:\n%.500s", name, diff)
		}
	}
}

func randomText(random *rand.Rand) (s string) {
	pieces := []string{"a", "ff", `"`, `\`, "\x00", "\n", "é", "😀", "\xff", "\xf0\x9f", "\xed\xa0\x80", replacement}
	for range random.IntN(4) {
		s += pieces[random.IntN(len(pieces))]
	}
	return s
}

// fill gives every part of a value something random.
func fill(random *rand.Rand, v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(randomText(random))
	case reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case reflect.Float64:
		v.SetFloat([]float64{math.NaN(), math.Inf(-1), 0.1, -3, 1e300}[random.IntN(5)])
	case reflect.Int64:
		v.SetInt(random.Int64N(int64(row.MaxTime)))
		if v.Type() == reflect.TypeFor[row.Money]() {
			v.SetInt((random.Int64N(2*int64(row.MaxMoney)) - int64(row.MaxMoney)) >> random.IntN(60))
		}
	case reflect.Pointer:
		if random.IntN(2) == 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(random, v.Elem())
		}
	case reflect.Slice:
		for range random.IntN(4) {
			item := reflect.New(v.Type().Elem()).Elem()
			fill(random, item)
			v.Set(reflect.Append(v, item))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			fill(random, v.Field(i))
		}
	default:
		v.SetUint(random.Uint64() >> random.IntN(64))
	}
}

// checkRandomRows also shows that a record reads no column but those that it lists.
func checkRandomRows[R any](t *testing.T, r reader[R]) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		groups := slices.DeleteFunc(slices.Clone(Groups), func(string) bool { return random.IntN(2) == 0 })
		var source R
		value := reflect.ValueOf(&source).Elem()
		fill(random, value)
		whole := r.both(t, &source, groups...)
		columns := r.record.columns(groups)
		for _, f := range reflect.VisibleFields(value.Type()) {
			if !f.Anonymous && !slices.Contains(columns, f.Tag.Get("col")) {
				value.FieldByIndex(f.Index).SetZero()
			}
		}
		if diff := cmp.Diff(whole, r.json(t, &source, groups...)); diff != "" {
			t.Fatalf("the record needs more than its columns:\n%s", diff)
		}
	}
}

func TestBothEncodingsHoldTheSameRow(t *testing.T) {
	checkRandomRows(t, spans)
	checkRandomRows(t, scores)
}

func TestValuesAreExact(t *testing.T) {
	span := &row.Event{ProjectID: "p", TraceID: "t", SpanID: "s", Name: "caf\xe9", StartTime: 1_700_000_000_123_000}
	span.CostDetails = row.Map[row.Money]{{Key: "refund", Value: -1}, {Key: "total", Value: 999999_999998_999999}}
	span.UsageDetails = row.Map[uint64]{{Key: "input", Value: math.MaxUint64}, {Key: "input", Value: 2}}
	wantFields(t, spans.both(t, span), map[string]any{
		"project_id": "p", "trace_id": "t", "id": "s", "feed_version": json.Number("7"), "name": "caf\ufffd",
		"start_time": "2023-11-14T22:13:20.123Z", "end_time": nil, "total_cost": "999999.999998999999",
		"cost_details":  map[string]any{"refund": "-0.000000000001", "total": "999999.999998999999"},
		"usage_details": map[string]any{"input": json.Number("9223372036854775807")},
		"truncated":     []any{},
	})
}

func TestContentIsLeftOutUnlessAskedFor(t *testing.T) {
	const secret = "secret"
	list, entries := []string{secret}, row.Map[string]{{Key: "key", Value: secret}}
	spansOf := map[string][]row.Event{
		"io":       {{Input: secret}, {Output: secret}, {StatusMessage: secret}, {ModelParameters: secret}},
		"metadata": {{MetadataNames: []string{"key"}, MetadataValues: list}},
		"tools":    {{Tools: row.Tools{ToolCalls: list}}, {Tools: row.Tools{ToolDefinitions: entries}}},
		"experiment": {
			{Experiment: row.Experiment{ExperimentItemExpectedOutput: secret}},
			{Experiment: row.Experiment{ExperimentMetadataNames: []string{"key"}, ExperimentMetadataValues: list}},
		},
		"io,metadata": {
			{MetadataNames: []string{row.TraceInputName}, MetadataValues: list},
			{MetadataNames: []string{row.TraceOutputName}, MetadataValues: list},
		},
	}
	scoresOf := map[string][]row.Score{
		"io":       {{Comment: new(secret)}, {LongStringValue: secret}, {DataType: "TEXT", StringValue: new(secret)}},
		"metadata": {{Metadata: entries}},
	}
	check := func(needed string, encode func(groups ...string) map[string]any) {
		groups := strings.Split(needed, ",")
		if !strings.Contains(fmt.Sprint(encode(groups...)), secret) {
			t.Errorf("%s leaves out its content", needed)
		}
		for _, group := range groups {
			others := slices.DeleteFunc(slices.Clone(Groups), func(g string) bool { return g == group })
			if fields := encode(others...); strings.Contains(fmt.Sprint(fields), secret) {
				t.Errorf("without %s there is %v", group, fields)
			}
		}
	}
	for needed, rows := range spansOf {
		for _, span := range rows {
			check(needed, func(groups ...string) map[string]any { return spans.both(t, &span, groups...) })
		}
	}
	for needed, rows := range scoresOf {
		for _, score := range rows {
			check(needed, func(groups ...string) map[string]any { return scores.both(t, &score, groups...) })
		}
	}
	wantFields(t, scores.both(t, &row.Score{DataType: "CATEGORICAL", StringValue: new("good")}),
		map[string]any{"string_value": "good"})
}

func TestDifferentIDsHaveDifferentKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	owners := map[string][3]string{}
	for range 5000 {
		ids := [3]string{"p", randomText(random), randomText(random)}
		// A consumer may compare keys as it has decoded them, so they must differ in that form.
		key := fmt.Sprintf("%q", spanKeys.json(t, &row.Event{ProjectID: ids[0], TraceID: ids[1], SpanID: ids[2]}))
		if owner, isTaken := owners[key]; isTaken && owner != ids {
			t.Fatalf("%q and %q have the key %s", owner, ids, key)
		}
		owners[key] = ids
	}
	if distinct("\xff") == distinct(replacement+"ff") {
		t.Error("an invalid byte is spelled like a valid id")
	}
	encoder := must(must(New(Config{Encoding: " JSON", Groups: []string{"IO "}})).Encoder(t.Context()))
	got := string(encoder.SpanKey("p", "t", "é")) + string(encoder.ScoreKey("p", "", "s"))
	if want := `{"project_id":"p","trace_id":"t","id":"é"}{"project_id":"p","trace_id":"","id":"s"}`; got != want {
		t.Errorf("the keys are %s", got)
	}
}

func TestOnlyTheLargestFieldsOfAHugeRowAreCut(t *testing.T) {
	huge := strings.Repeat("😀\x01", 1<<20)
	span := &row.Event{SpanID: strings.Repeat("😀", 800), Input: huge, Output: strings.Repeat("o", 10_000)}
	span.MetadataNames, span.MetadataValues = []string{"page", huge, "customer"}, []string{huge, "", "acme"}
	span.CostDetails = row.Map[row.Money]{{Key: "total", Value: 1}}
	for _, read := range []func(*testing.T, *row.Event, ...string) map[string]any{spans.json, spans.avro} {
		fields := read(t, span, Groups...)
		wantFields(t, fields, map[string]any{
			"truncated": []any{"input", "metadata"}, "id": span.SpanID, "output": span.Output,
			"total_cost": "0.000000000001",
		})
		if input := fields["input"].(string); len(input) < 100_000 || !strings.HasPrefix(huge, input) {
			t.Errorf("%d bytes of the input are left, or they are not its start", len(input))
		}
		if customer := fields["metadata"].(map[string]any)["customer"]; customer != "acme" {
			t.Errorf("the small entry became %v", customer)
		}
	}
	fitting := &row.Event{Input: strings.Repeat("i", MaxValueBytes-2000)}
	wantFields(t, spans.both(t, fitting, "io"), map[string]any{"input": fitting.Input, "truncated": []any{}})
}

func TestARowThatIsHugeEverywhereFits(t *testing.T) {
	huge := strings.Repeat("\x01", 1<<20)
	var span row.Event
	value := reflect.ValueOf(&span).Elem()
	for _, f := range reflect.VisibleFields(value.Type()) {
		switch field := value.FieldByIndex(f.Index).Addr().Interface().(type) {
		case *string:
			*field = huge
		case *[]string:
			*field = slices.Repeat([]string{huge[:100]}, 50_000)
		}
	}
	span.CostDetails = row.Map[row.Money]{{Key: "total", Value: 5}}
	wantFields(t, spans.json(t, &span, Groups...), map[string]any{"total_cost": "0.000000000005"})
	wantFields(t, spans.avro(t, &span, Groups...), map[string]any{"total_cost": "0.000000000005"})
}

func avroConfig(url string, groups ...string) Config {
	return Config{Encoding: Avro, Groups: groups, RegistryURL: url, SpansTopic: "x.spans", ScoresTopic: "x.scores"}
}

func TestSchemasAreRegisteredOnceForAllGroups(t *testing.T) {
	registry := srfake.New(srfake.WithAuth("Basic " + base64.StdEncoding.EncodeToString([]byte("me:pass/word"))))
	defer registry.Close()
	url := strings.Replace(registry.URL(), "//", "//me:pass%2Fword@", 1) + "/"
	for _, groups := range [][]string{nil, Groups} {
		e := must(must(New(avroConfig(url, groups...))).Encoder(t.Context()))
		for subject, data := range map[string][]byte{
			"x.spans-key": e.SpanKey("p", "t", "s"), "x.spans-value": e.Span(&row.Event{ProjectID: "p"}, 1),
			"x.scores-key": e.ScoreKey("p", "t", "s"), "x.scores-value": e.Score(&row.Score{ProjectID: "p"}, 1),
		} {
			schema, _ := registry.GetSchema(subject, 1)
			if data[0] != 0 || int(binary.BigEndian.Uint32(data[1:])) != schema.ID {
				t.Fatalf("%s starts with %v, and its first schema has the id %d", subject, data[:5], schema.ID)
			}
			fields, rest, err := must(goavro.NewCodec(schema.Schema.Schema)).NativeFromBinary(data[5:])
			if err != nil || len(rest) > 0 || fields.(map[string]any)["project_id"] != "p" {
				t.Errorf("%s is read as %v, %v, %v", subject, fields, rest, err)
			}
		}
	}
}

func TestAFailedRegistrationIsTriedAgain(t *testing.T) {
	answers := []string{"", "{}"}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		answer := `{"id": 3}`
		if len(answers) > 0 {
			answer, answers = answers[0], answers[1:]
		}
		if answer == "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, answer)
	}))
	f := must(New(avroConfig(strings.Replace(server.URL, "//", "//me:hunter2@", 1))))
	for _, want := range []string{"x.spans-key at " + server.URL + ": status 401", "no schema id"} {
		if _, err := f.Encoder(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	first := must(f.Encoder(t.Context()))
	server.Close()
	if must(f.Encoder(t.Context())) != first {
		t.Error("the schemas were registered again")
	}
}

func TestAWrongConfigNamesItsCauseAndNoPassword(t *testing.T) {
	for want, configs := range map[string][]Config{
		"not json or avro":        {{Encoding: "protobuf"}},
		"not one of io, metadata": {{Encoding: JSON, Groups: []string{"input"}}},
		"uses no schema registry": {{Encoding: JSON, RegistryURL: "http://me:hunter2@host"}},
		"needs the URL":           {avroConfig("")},
		"is not http[s]://": {
			avroConfig("me:hunter2@host:8081"), avroConfig("http://me:hunter2%@host"),
			avroConfig("http://me:1/hunter2@host"), avroConfig("http://me:#hunter2@host"),
		},
	} {
		for _, config := range configs {
			_, err := New(config)
			if !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%+v gave %v, want %q", config, err, want)
			}
		}
	}
}

func BenchmarkSpan(b *testing.B) {
	var span row.Event
	fill(rand.New(rand.NewPCG(1, 2)), reflect.ValueOf(&span).Elem())
	for name, syntax := range map[string]syntax{JSON: jsonSyntax{}, Avro: avroSyntax{}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				(&Encoder{syntax: syntax}).Span(&span, 1)
			}
		})
	}
}
