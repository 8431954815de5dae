package avro

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"

	"github.com/tracefold/tracefold/internal/base/row"
)

// fill gives v a random value that fits every Avro type it may be bound to.
func fill(random *rand.Rand, v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(random.IntN(2) == 1)
	case reflect.Int, reflect.Int32, reflect.Int64:
		v.SetInt(int64(random.Uint64()) >> random.IntN(64))
	case reflect.Uint8, reflect.Uint16, reflect.Uint64:
		v.SetUint(random.Uint64() >> random.IntN(64))
	case reflect.Float64:
		v.SetFloat(random.NormFloat64())
	case reflect.String:
		v.SetString(strings.Repeat("é\x00x", random.IntN(30)))
	case reflect.Pointer:
		if random.IntN(2) == 1 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(random, v.Elem())
		}
	case reflect.Slice:
		for range random.IntN(4) {
			item := reflect.New(v.Type().Elem()).Elem()
			fill(random, item)
			v.Set(reflect.Append(v, item))
		}
	default:
		for i := range v.NumField() {
			fill(random, v.Field(i))
		}
	}
}

func agreesWithGoavro[T any](codec *Codec[T], schema string) func(*testing.T) {
	return func(t *testing.T) {
		reference, err := goavro.NewCodec(schema)
		if err != nil {
			t.Fatal(err)
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 200 {
			var want, got T
			fill(random, reflect.ValueOf(&want).Elem())
			ours := codec.Append(nil, &want)
			native, _, err := reference.NativeFromSingle(ours)
			if err != nil {
				t.Fatalf("goavro cannot read our bytes: %v", err)
			}
			theirs, err := reference.SingleFromNative(nil, native)
			if err != nil || !bytes.Equal(ours, theirs) {
				t.Fatalf("goavro writes other bytes (%v)", err)
			}
			if err := codec.Decode(theirs, &got); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v (%v), want %+v", got, err, want)
			}
		}
	}
}

func TestBytesEqualGoavros(t *testing.T) {
	t.Run("pointer", agreesWithGoavro(Pointers, pointerSchema))
	t.Run("change", agreesWithGoavro(Changes, changeSchema))
	t.Run("notice", agreesWithGoavro(Notices, noticeSchema))
	t.Run("feed notice", agreesWithGoavro(FeedNotices, feedNoticeSchema))
	t.Run("deletion", agreesWithGoavro(Deletions, deletionSchema))
	t.Run("dead letter", agreesWithGoavro(DeadLetters, deadLetterSchema))
	t.Run("catalog entry", agreesWithGoavro(CatalogEntries, catalogEntrySchema))
	t.Run("unpriced survey", agreesWithGoavro(UnpricedSurveys, unpricedSchema))
	t.Run("trace", agreesWithGoavro(Traces, traceSchema))
	t.Run("observation", agreesWithGoavro(Observations, observationSchema))
	t.Run("score", agreesWithGoavro(Scores, scoreSchema))
	t.Run("event", agreesWithGoavro(Events, eventSchema))
}

func TestOlderSchemasStayReadableAndNewerOnesWait(t *testing.T) {
	type before struct {
		Dropped []row.Entry[*string] `col:"dropped"`
		Kept    string               `col:"kept"`
	}
	type after struct {
		Kept  string `col:"kept"`
		Added int64  `col:"added"`
	}
	const older = `{"type":"record","name":"R","fields":[{"name":"dropped","type":{"type":"array","items":
		{"type":"record","name":"E","fields":[{"name":"key","type":"string"},{"name":"value","type":["null",
		"string"]}]}}},
		{"name":"kept","type":"string"}]}`
	const newer = `{"type":"record","name":"R","fields":[{"name":"kept","type":"string"},{"name":"added",` +
		`"type":"long"}]}`
	oldRelease, newRelease := MustCodec[before](older), MustCodec[after](newer, older)

	var got after
	written := oldRelease.Append(nil, &before{[]row.Entry[*string]{{Key: "a", Value: new("b")}, {Key: "c"}}, "kept"})
	if err := newRelease.Decode(written, &got); err != nil || got != (after{Kept: "kept"}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if err := oldRelease.Decode(newRelease.Append(nil, &got), new(before)); !errors.Is(err, ErrUnknownSchema) {
		t.Errorf("a newer record gave %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	var seed Change
	fill(rand.New(rand.NewPCG(3, 4)), reflect.ValueOf(&seed).Elem())
	encoded := Changes.Append(nil, &seed)
	f.Add(encoded)
	f.Add(encoded[:len(encoded)/2])
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Change
		if Changes.Decode(data, &first) != nil {
			return
		}
		if err := Changes.Decode(Changes.Append(nil, &first), &second); err != nil ||
			!reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v (%v)", first, second, err)
		}
	})
}

func TestReleasedPointersStayReadable(t *testing.T) {
	released, err := goavro.NewCodec(pointerSchemaV1)
	if err != nil {
		t.Fatal(err)
	}
	native, _, err := released.NativeFromTextual([]byte(`{"project_id": "p", "kind": "trace", "entity_id": "e",
		"object": "o", "offset": 1, "length": 2, "size": 3, "expanded": 0, "events": 1, "arrival": 5,
		"public_only": false,
		"staged": true, "sampled_out": false, "force": true, "reprice": ["s"], "ingestion_api_key": "k",
		"ingestion_sdk_name": "", "ingestion_sdk_version": ""}`))
	if err != nil {
		t.Fatal(err)
	}
	written, _ := released.SingleFromNative(nil, native)
	var got Pointer
	if err := Pointers.Decode(written, &got); err != nil || !got.Force || got.Rebuild || got.APIKey != "k" {
		t.Errorf("got %+v, %v", got, err)
	}
}
