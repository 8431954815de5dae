package raw

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

func newStore(t *testing.T) Store {
	t.Helper()
	dir, err := objstore.OpenDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return Store{Objects: dir}
}

func samplePointer(random *rand.Rand) *avro.Pointer {
	return &avro.Pointer{
		ProjectID: "k3v5q7w2m4x6z8b1n9c0d2f4gh", Kind: avro.KindSpans, Events: 1,
		Arrival:  row.Time(1_800_000_000_000_000),
		EntityID: fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64()),
		Attribution: row.Attribution{
			APIKey: "pk-lf-0b0e7a52-9c1d-4a77-8f0e-3f6a2d5c9b11", SDKName: "python", SDKVersion: "3.9.0",
		},
	}
}

func TestTheIndexGivesBackEveryPointer(t *testing.T) {
	store, random := newStore(t), rand.New(rand.NewPCG(1, 2))
	for round := range 20 {
		at := time.UnixMilli(1_800_000_000_000 + random.Int64N(1e9))
		object := store.NewObject(Events, "p", at)
		var pointers []*avro.Pointer
		var whole []byte
		for i := range 1 + random.IntN(40) {
			p := samplePointer(random)
			p.SampledOut = i > 0 && random.IntN(4) == 0
			if !p.SampledOut {
				payload := fmt.Appendf(nil, "events %d of round %d", i, round)
				object.Add(p, payload)
				// The first range is blanked below.
				if i > 0 {
					whole = append(whole, payload...)
				}
			}
			pointers = append(pointers, p)
		}
		if err := store.Put(t.Context(), object, pointers); err != nil {
			t.Fatal(err)
		}
		key := pointers[0].Object
		if err := store.Blank(t.Context(), pointers[:1]); err != nil {
			t.Fatal(err)
		}
		if got, err := store.Index(t.Context(), key); err != nil || !reflect.DeepEqual(got, pointers) {
			t.Fatalf("the index of %s differs from its pointers: %v", key, err)
		}
		if got, known := KeyTime(key); !known || !got.Equal(at) {
			t.Errorf("%s is of %v, not %v", key, got, at)
		}
		data, _ := store.Objects.Get(t.Context(), key, 0, -1)
		if got, err := decoder.DecodeAll(data, nil); err != nil || !bytes.Equal(got, whole) {
			t.Errorf("the whole object decompresses to %q: %v", got, err)
		}
	}
}

func TestObjectsWithoutAnIndexSayWhy(t *testing.T) {
	store := newStore(t)
	folder := store.Folder(Events) + "2027-01-01T00/p/"
	if err := store.Objects.Put(t.Context(), folder+"damaged.2", []byte("these bytes are no index")); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{
		"0b0e7a52-9c1d-4a77-8f0e-3f6a2d5c9b11": ErrNoIndex, "missing.10": ErrGone, "damaged.2": ErrGone,
	} {
		if _, err := store.Index(t.Context(), folder+name); !errors.Is(err, want) {
			t.Errorf("%s: %v, want %v", name, err, want)
		}
	}
}

func TestMarkersOfManyRequestsShareAnObject(t *testing.T) {
	store, random := newStore(t), rand.New(rand.NewPCG(1, 2))
	writer := MarkerWriter{Store: store, Log: slog.Default()}
	for range 50 {
		writer.Add([]*avro.Pointer{samplePointer(random)})
	}
	writer.Flush()
	var counts []int
	for key := range store.Objects.List(t.Context(), store.Folder(Events)) {
		pointers, err := store.Index(t.Context(), key)
		if err != nil || pointers[0].Object != "" {
			t.Fatalf("%s: %v, %v", key, pointers, err)
		}
		counts = append(counts, len(pointers))
	}
	if len(counts) != 1 || counts[0] != 50 {
		t.Errorf("the objects hold %v markers", counts)
	}
}

func FuzzDecodeIndex(f *testing.F) {
	f.Add(avro.Pointers.Append([]byte{40}, &avro.Pointer{}))
	f.Fuzz(func(t *testing.T, entries []byte) {
		frame := encoder.EncodeAll(entries, []byte(indexMagic+"\x00\x00\x00\x00"))
		if pointers, _ := decodeIndex(frame); len(pointers) > len(entries) {
			t.Errorf("%d bytes gave %d pointers", len(entries), len(pointers))
		}
	})
}

// BenchmarkIndex measures what the index adds to requests of one-span traces.
func BenchmarkIndex(b *testing.B) {
	for _, traces := range []int{1, 512} {
		b.Run(fmt.Sprint(traces, " traces"), func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 2))
			var object Object
			var pointers []*avro.Pointer
			for range traces {
				p := samplePointer(random)
				object.Add(p, []byte(strings.Repeat("a span ", 50+random.IntN(200))))
				pointers = append(pointers, p)
			}
			var data []byte
			for b.Loop() {
				_, data = seal("key", data[:0], pointers)
			}
			b.ReportMetric(float64(len(data))/float64(traces), "bytes/trace")
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*traces), "ns/trace")
		})
	}
}
