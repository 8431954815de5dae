package avro

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	library "github.com/twmb/avro"

	"github.com/tracefold/tracefold/internal/base/row"
)

// BenchmarkAgainstLibrary compares this package's codec with twmb/avro, which also binds structs and can also share
// the memory of its input. The codec stays only while it saves more than 3% of the pipeline's CPU.
//
// A trace of eight spans has its pointer encoded and decoded twice, each event once, its change once, and the change's
// header decoded twice. Through the batch API each observation has pointers and changes of its own.
func BenchmarkAgainstLibrary(b *testing.B) {
	const now = row.Time(1798761600_000000)
	traceID := strings.Repeat("4b", 16)
	spanID := strings.Repeat("a3", 8)
	input := strings.Repeat("word ", 300)
	output := strings.Repeat("word ", 140)
	sender := row.Attribution{APIKey: "pk-lf-" + traceID, SDKName: "python", SDKVersion: "4.0.0"}
	stamps := row.Stamps{CreatedAt: now, UpdatedAt: now, EventTS: now}
	tokens := row.Map[uint64]{{Key: "input", Value: 380}, {Key: "output", Value: 170}, {Key: "total", Value: 550}}
	costs := row.Map[row.Money]{{Key: "input", Value: 57e6}, {Key: "output", Value: 1e8}, {Key: "total", Value: 157e6}}
	usage := row.Usage{
		ProvidedUsageDetails: tokens[:2], UsageDetails: tokens, CostDetails: costs,
		PricingTierID: new("tier_default"), PricingTierName: new("Standard"),
	}
	pointer := Pointer{
		ProjectID: "project", Kind: KindSpans, EntityID: traceID, Object: "events/2027/01/01/00/" + traceID,
		Offset: 70_000, Length: 6000, Size: 14_000, Expanded: 18_000, Events: 8, Arrival: now, Attribution: sender,
	}
	event := row.Event{
		ProjectID: "project", TraceID: traceID, SpanID: spanID, ParentSpanID: spanID, StartTime: now, EndTime: new(now),
		Name: "chat", Type: "GENERATION", Environment: "default", Level: "DEFAULT", Source: "otel",
		ProvidedModelName: "gpt-4o-mini", Input: input, Output: output,
		MetadataNames:  []string{"region", "request", "resourceAttributes.service.name", "scope.name"},
		MetadataValues: []string{"eu-west-1", spanID, "support", "langfuse-sdk"},
		TraceFields:    row.TraceFields{TraceName: "support-chat", UserID: "user-1", SessionID: spanID},
		Usage:          usage, Attribution: sender, Stamps: stamps,
	}
	observation := row.Observation{
		ProjectID: "project", ID: spanID, TraceID: traceID, ParentObservationID: &spanID, StartTime: now,
		EndTime: new(now), Name: "chat", Type: "GENERATION", Environment: "default", Level: "DEFAULT",
		ProvidedModelName: new("gpt-4o-mini"), Input: &input, Output: &output,
		Metadata: row.Map[string]{{Key: "region", Value: "eu-west-1"}, {Key: "request", Value: spanID}},
		Usage:    usage, Stamps: stamps,
	}
	summary := row.Summary{
		Key: 1 << 62, ProjectID: "project", Kind: KindSpans, ID: traceID, SubKey: spanID, Sequence: 1, Time: now,
		Data: make([]byte, 150),
	}
	write := Write{Row: Events.Append(nil, &event), Summaries: []row.Summary{summary}}
	change := Change{Owner: 1 << 62, Origins: []Pointer{pointer}, Writes: slices.Repeat([]Write{write}, 8)}

	b.Run("pointer", compareWithLibrary(Pointers, pointerSchema, &pointer))
	b.Run("event", compareWithLibrary(Events, eventSchema, &event))
	b.Run("observation", compareWithLibrary(Observations, observationSchema, &observation))
	b.Run("change", compareWithLibrary(Changes, changeSchema, &change))
	b.Run("change header", func(b *testing.B) {
		compareDecoding(b, ChangeHeaders, changeSchema, Changes.Append(nil, &change))
	})
}

func compareWithLibrary[T any](codec *Codec[T], schema string, value *T) func(*testing.B) {
	return func(b *testing.B) {
		theirs := library.MustParse(withGoNames(schema, reflect.TypeFor[T]()))
		encoded := codec.Append(nil, value)
		buffer, err := theirs.AppendEncode(nil, value)
		if err != nil || !bytes.Equal(buffer, encoded[headerSize:]) {
			b.Fatalf("the library writes other bytes (%v)", err)
		}
		b.Run("encode/ours", measure(func() error {
			buffer = codec.Append(buffer[:0], value)
			return nil
		}))
		b.Run("encode/library", measure(func() error {
			buffer, err = theirs.AppendEncode(buffer[:0], value)
			return err
		}))
		compareDecoding(b, codec.Reader, schema, encoded)
	}
}

func compareDecoding[T any](b *testing.B, ours Reader[T], schema string, encoded []byte) {
	theirs := library.MustParse(withGoNames(schema, reflect.TypeFor[T]()))
	options := []library.Opt{library.AliasInput(), library.SkipUnknown()}
	var value, zero T
	b.Run("decode/ours", measure(func() error {
		value = zero
		return ours.Decode(encoded, &value)
	}))
	b.Run("decode/library", measure(func() error {
		value = zero
		_, err := theirs.Decode(encoded[headerSize:], &value, options...)
		return err
	}))
}

// withGoNames gives the fields of a schema the names that they have in Go, because the library reads no `col` tags.
func withGoNames(schema string, goType reflect.Type) string {
	switch goType.Kind() {
	case reflect.Pointer, reflect.Slice:
		return withGoNames(schema, goType.Elem())
	case reflect.Struct:
		for field := range goType.Fields() {
			schema = strings.ReplaceAll(schema, `{"name": "`+field.Tag.Get("col")+`"`, `{"name": "`+field.Name+`"`)
			schema = withGoNames(schema, field.Type)
		}
	}
	return schema
}

// measure reports the CPU time of the whole process, which includes the garbage collector and excludes waiting.
func measure(operation func() error) func(*testing.B) {
	return func(b *testing.B) {
		b.ReportAllocs()
		before := processCPU(b)
		for b.Loop() {
			if err := operation(); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(processCPU(b)-before)/float64(b.N), "cpu-ns/op")
	}
}

func processCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
