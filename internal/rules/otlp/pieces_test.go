package otlp

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestPiecesHoldEverySpanWithItsOriginInOrder(t *testing.T) {
	var resources []string
	for r := range 3 {
		var scopes []string
		for s := range 2 {
			var spans []string
			for i := range 4 {
				spans = append(spans,
					fmt.Sprintf(`{"traceId":"t","spanId":"s%d%d%d","name":%q}`, r, s, i, strings.Repeat("n", 40*i)))
			}
			scopes = append(scopes,
				fmt.Sprintf(`{"scope":{"name":"scope%d"},"spans":[%s]}`, s, strings.Join(spans, ",")))
		}
		resources = append(resources,
			fmt.Sprintf(`{"resource":{"attributes":[{"key":"r","value":{"intValue":%d}}]},"scopeSpans":[%s]}`, r,
				strings.Join(scopes, ",")))
	}
	export, err := SplitJSON([]byte(`{"resourceSpans":[`+strings.Join(resources, ",")+`]}`), 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	digests := func(size int) (all []uint64, pieces int) {
		for piece := range export.Traces[0].Pieces(size) {
			spans, err := Decode(piece.Payload)
			if err != nil || len(spans) != piece.Spans {
				t.Fatalf("size %d: %d spans of %d, %v", size, len(spans), piece.Spans, err)
			}
			for _, span := range spans {
				all = append(all, span.Digest)
			}
			pieces++
		}
		return all, pieces
	}
	want, _ := digests(1 << 20)
	for size, least := range map[int]int{1: 24, 2000: 6, 9000: 2} {
		if got, pieces := digests(size); !slices.Equal(got, want) || pieces < least {
			t.Errorf("size %d: %d pieces with %v, want %v", size, pieces, got, want)
		}
	}
}

func TestNestsCountsTheListsOfAnAttribute(t *testing.T) {
	value := strings.Repeat(`{"arrayValue":{"values":[`, 3) + strings.Repeat(`]}}`, 3)
	export, err := SplitJSON([]byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"t","spanId":"s",`+
		`"attributes":[{"key":"k","value":`+value+`}]}]}]}]}`), 1<<20)
	if err != nil || export.Traces[0].Nests(3) || !export.Traces[0].Nests(2) {
		t.Errorf("three levels are not taken for three (%v)", err)
	}
}
