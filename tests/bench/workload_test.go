//go:build !quick

package main

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

var shared = sync.OnceValue(func() *workload { return newWorkload(1) })

func TestIDsAndTextAreFresh(t *testing.T) {
	ids := map[uint64]bool{}
	prompts := map[string]bool{}
	total := 0
	for n := range 100 {
		for _, s := range append(shared().wholeGroup(n), shared().lone(n)...) {
			ids[s.id] = true
			prompts[s.prompt] = true
			total++
		}
	}
	if len(ids) != total || len(prompts) != total {
		t.Errorf("%d spans have %d ids and %d prompts", total, len(ids), len(prompts))
	}
}

func TestSeedFixesTheWorkload(t *testing.T) {
	if now := time.Now(); newWorkload(1).span(7, 1, now) != shared().span(7, 1, now) {
		t.Error("one seed gave two different spans")
	}
}

func TestTextCompressesLikeProse(t *testing.T) {
	var text, packed bytes.Buffer
	for n := range 3 {
		for _, s := range shared().wholeGroup(n) {
			text.WriteString(s.prompt + s.reply)
		}
	}
	w, _ := flate.NewWriter(&packed, flate.DefaultCompression)
	if _, err := w.Write(text.Bytes()); err != nil || w.Close() != nil {
		t.Fatal("cannot compress")
	}
	if factor := float64(text.Len()) / float64(packed.Len()); factor < 2 || factor > 3.5 {
		t.Errorf("the text shrinks by %.2f", factor)
	}
}

func TestExport(t *testing.T) {
	for _, rootOnly := range []bool{false, true} {
		var b body
		spans := shared().wholeGroup(3)
		b.export(spans, rootOnly)
		if size := len(b.bytes) / len(spans); !rootOnly && (size < 1650 || size > 1950) {
			t.Errorf("a span has %d bytes", size)
		}
		var data tracepb.TracesData
		if err := proto.Unmarshal(b.bytes, &data); err != nil {
			t.Fatal(err)
		}
		decoded := data.ResourceSpans[0].ScopeSpans[0].Spans
		if len(decoded) != spansPerRequest {
			t.Fatalf("%d spans", len(decoded))
		}
		for i, got := range decoded {
			values := map[string]string{}
			for _, attribute := range got.Attributes {
				values[attribute.Key] = attribute.Value.GetStringValue()
			}
			root := decoded[i-i%spansPerTrace]
			if binary.BigEndian.Uint64(got.SpanId) != spans[i].id || !bytes.Equal(got.TraceId, root.TraceId) ||
				(got != root && !bytes.Equal(got.ParentSpanId, root.SpanId)) ||
				!json.Valid([]byte(values["langfuse.observation.input"])) ||
				(values["user.id"] != "") != (!rootOnly || got == root) {
				t.Fatalf("rootOnly %v, span %d: %v", rootOnly, i, got)
			}
		}
	}
}

func TestEvents(t *testing.T) {
	var types []string
	ids := map[string]bool{}
	for _, write := range []func(*body, *span){(*body).create, (*body).update} {
		var b body
		b.events(shared().wholeGroup(0)[:2], write)
		var request struct{ Batch []struct{ ID, Type string } }
		if err := json.Unmarshal(b.bytes, &request); err != nil {
			t.Fatal(err)
		}
		for _, event := range request.Batch {
			types = append(types, event.Type)
			ids[event.ID] = true
		}
	}
	want := []string{"trace-create", "span-create", "generation-create", "span-update", "generation-update"}
	if !slices.Equal(types, want) || len(ids) != len(want) {
		t.Errorf("events %v with ids %v", types, ids)
	}
}

func BenchmarkExport(b *testing.B) {
	var out body
	w := shared()
	n := 0
	for b.Loop() {
		out.bytes = out.bytes[:0]
		out.export(w.wholeGroup(n), false)
		n++
	}
	b.ReportMetric(microsEach(b.Elapsed(), n*spansPerRequest), "µs/span")
}
