package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tracefold/tracefold/internal/base/row"
)

// These come close to the limits on a request.
const (
	manyValues = 3_900_000
	manyKeys   = 700_000
	manyEvents = 250_000
	largeBytes = 63 << 20

	scoresPath = "/api/public/scores"
	asJSONType = "application/json"
)

// costlyInput is a kind of request that takes much memory for its size.
type costlyInput struct {
	about             string
	path, contentType string
	publicKey         bool
	// alsoTried are its settings beside the plain one.
	alsoTried []string
	// body returns the nth request, which has ids of its own, and which adds so many rows to the table.
	body  func(n int) string
	table string
	rows  int
}

var (
	ofEvents = []string{masked, waiting}
	ofSpans  = []string{masked, dual, waiting}
)

var costlyInputs = []costlyInput{
	oneEvent("numbers in an input", func() string { return `"input":` + zeros(manyValues) }),
	oneEvent("objects in an output", func() string { return `"output":[` + repeat(`{"name":0}`, manyValues/2) + "]" }),
	oneEvent("keys in an input", func() string { return `"input":` + keys(manyValues) }),
	oneEvent("numbers in metadata", func() string { return `"metadata":{"list":` + zeros(manyValues) + "}" }),
	oneEvent("keys in metadata", func() string { return `"metadata":` + keys(manyKeys) }),
	oneEvent("a large event", largeFields),
	{
		about: "tiny events", path: ingestionPath, contentType: asJSONType, alsoTried: ofEvents,
		table: row.Observations, rows: manyEvents,
		body: func(n int) string {
			return batchOf(manyEvents, func(i int) string {
				return fmt.Sprintf(`"id":"%d-%d","traceId":"%d"`, n, i, i/8)
			})
		},
	},
	{
		about: "tiny events of one observation", path: ingestionPath, contentType: asJSONType,
		table: row.Observations + " FINAL WHERE name = 'last'", rows: 1,
		body: func(n int) string {
			return batchOf(manyEvents, func(i int) string {
				if i == manyEvents-1 {
					return fmt.Sprintf(`"id":"%d","traceId":"t","name":"last"`, n)
				}
				return fmt.Sprintf(`"id":"%d","traceId":"t"`, n)
			})
		},
	},
	{
		about: "scores with a public key", path: scoresPath, contentType: asJSONType, publicKey: true,
		table: row.Scores, rows: 25_000,
		body: func(int) string { return "[" + repeat(`{"traceId":"t","name":"n","value":1}`, 25_000) + "]" },
	},
	{
		about: "keys with a public key", path: scoresPath, contentType: asJSONType, publicKey: true,
		alsoTried: []string{waiting}, table: row.Scores, rows: 1,
		body: func(int) string { return `{"traceId":"t","name":"n","value":1,"metadata":` + keys(90_000) + "}" },
	},
	oneSpan("JSON in attributes", func() []byte {
		list := textValue(`{"tools":` + zeros(manyValues) + "}")
		return bytes.Join([][]byte{
			attributeOf("langfuse.observation.input", list), attributeOf("langfuse.observation.output", list),
			attributeOf("langfuse.observation.metadata", list),
		}, nil)
	}),
	oneSpan("keys in an attribute", func() []byte {
		return attributeOf("langfuse.observation.metadata", textValue(keys(manyKeys/2)))
	}),
	oneSpan("a protobuf array", func() []byte {
		return attributeOf("list", field(5, bytes.Repeat(field(1, []byte{3 << 3, 0}), manyValues)))
	}),
	oneSpan("a large span", func() []byte {
		return attributeOf("langfuse.observation.input", textValue(noise(largeBytes)))
	}),
	{
		about: "an OTLP/JSON array", path: tracesPath, contentType: asJSONType, alsoTried: ofSpans,
		table: row.EventsFull + " WHERE " + sentSpan, rows: 1,
		body: func(n int) string {
			return fmt.Sprintf(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"%032x","spanId":"%016[1]x",`+
				`"attributes":[{"key":"list","value":{"arrayValue":{"values":[%s]}}}]}]}]}]}`,
				n+1, repeat(`{"intValue":0}`, manyValues/2))
		},
	},
	spansOf("tiny spans of one trace", manyEvents, manyEvents, 0, ofSpans),
	spansOf("tiny traces", manyEvents, 1, 0, []string{masked, waiting}),
	spansOf("a large body of spans", 6000, 10, largeBytes/6100, ofSpans),
}

func (c costlyInput) gzipped(n int) []byte {
	var compressed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.BestSpeed) // The level is valid, and a buffer never fails.
	_, _ = writer.Write([]byte(c.body(n)))
	_ = writer.Close()
	return compressed.Bytes()
}

func (c costlyInput) post(ctx context.Context, t *tenant, gzipped []byte) error {
	request, err := t.newRequest(ctx, http.MethodPost, c.path, c.contentType, gzipped)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Encoding", "gzip")
	if c.publicKey {
		request.Header.Set("Authorization", "Bearer "+t.PublicKey)
	}
	switch {
	case c.path == ingestionPath:
		return allAccepted(exchange(request, http.StatusMultiStatus))
	case c.path == scoresPath && c.rows > 1:
		_, err = exchange(request, http.StatusAccepted)
	default:
		_, err = exchange(request, http.StatusOK)
	}
	return err
}

func repeat(element string, count int) string { return strings.Repeat(element+",", count-1) + element }

func zeros(count int) string { return "[" + repeat("0", count) + "]" }

func keys(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, `,"k%x":0`, i)
	}
	return "{" + text.String()[1:] + "}"
}

// noise is text that compresses badly.
func noise(size int) string {
	text := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text) // This never fails.
	for i, b := range text {
		text[i] = 'a' + b%26
	}
	return string(text)
}

// largeFields are as large as they can be without moving to the media store.
func largeFields() string {
	text := noise(largeBytes / 2)
	return `"input":"` + text + `","output":"` + text + `"`
}

func batchOf(count int, fields func(i int) string) string {
	var text strings.Builder
	now := time.Now().UTC().Format(time.RFC3339)
	for i := range count {
		fmt.Fprintf(&text, `,{"id":"e","type":"span-create","timestamp":"%s","body":{%s}}`, now, fields(i))
	}
	return `{"batch":[` + text.String()[1:] + "]}"
}

func oneEvent(about string, fields func() string) costlyInput {
	return costlyInput{
		about: about, path: ingestionPath, contentType: asJSONType, alsoTried: ofEvents,
		table: row.Observations, rows: 1,
		body: func(n int) string {
			return batchOf(1, func(int) string { return fmt.Sprintf(`"id":"%d","traceId":"t",%s`, n, fields()) })
		},
	}
}

func field(number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
}

func textValue(text string) []byte { return field(1, []byte(text)) }

func attributeOf(key string, value []byte) []byte {
	return field(9, append(field(1, []byte(key)), field(2, value)...))
}

// exportOf returns an export of so many spans, each with the same attributes.
func exportOf(n, spans, spansPerTrace int, attributes []byte) string {
	var list []byte
	id := func(i int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n+1)<<32|uint64(i)) }
	for i := range spans {
		traceID := append(id(0), id(i/spansPerTrace)...)
		list = append(list, field(2, bytes.Join([][]byte{field(1, traceID), field(2, id(i)), attributes}, nil))...)
	}
	return string(field(1, field(2, list)))
}

func oneSpan(about string, attributes func() []byte) costlyInput {
	input := spansOf(about, 1, 1, 0, ofSpans)
	input.body = func(n int) string { return exportOf(n, 1, 1, attributes()) }
	return input
}

func spansOf(about string, spans, spansPerTrace, inputBytes int, alsoTried []string) costlyInput {
	return costlyInput{
		about: about, path: tracesPath, contentType: protobuf, alsoTried: alsoTried,
		table: row.EventsFull + " WHERE " + sentSpan, rows: spans,
		body: func(n int) string {
			return exportOf(n, spans, spansPerTrace, attributeOf("input.value", textValue(noise(inputBytes))))
		},
	}
}
