package entity

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

func callJSON(id, parent, inputTokens string) string {
	return spanJSON(id, parent, 1, "gen_ai.request.model", "gpt-4o", "gen_ai.usage.input_tokens", inputTokens,
		"gen_ai.usage.output_tokens", "10", "output",
		`{"tool_calls":[{"id":"c","function":{"name":"f","arguments":"{}"}}]}`)
}

// charges lists each span's total cost and its number of tool calls.
func charges(db *database) (got []string) {
	for _, r := range db.live() {
		e := r.(*row.Event)
		total, _ := e.CostDetails.Get("total")
		got = append(got, fmt.Sprint(e.SpanID, " $", total.Dollars(), " ", len(e.ToolCalls)))
	}
	return got
}

func TestOnlyTheInnermostSpanOfACallIsCharged(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		db := newDatabase(t, spansKey)
		o := db.takeOver(1)
		for arrival, step := range []struct {
			span string
			want []string
		}{
			{callJSON("a", "", "360"), []string{"a $0.001 1"}},
			{callJSON("c", "b", "360"), []string{"a $0.001 1", "c $0.001 1"}},
			{callJSON("b", "a", "360"), []string{"a $0 0", "b $0 0", "c $0.001 1"}},
			{callJSON("c", "b", "760"), []string{"a $0 0", "b $0.001 1", "c $0.002 1"}},
		} {
			if restarts {
				o = db.takeOver(uint64(2 + arrival))
			}
			o.store(spanDelivery(t, spansKey, arrival, step.span))
			if got := charges(db); !slices.Equal(got, step.want) {
				t.Fatalf("restarts %t, step %d: got %v, want %v", restarts, arrival, got, step.want)
			}
		}
	}
}

// summaryV1 is a span's summary in format version 1.
type summaryV1 struct {
	Arrival   row.Time        `col:"arrival"`
	Position  int             `col:"position"`
	Digest    uint64          `col:"digest"`
	Depth     uint8           `col:"depth"`
	StartTime row.Time        `col:"start_time"`
	Own       row.TraceFields `col:"own"`
	Left      []row.Time      `col:"left"`
	Size      int             `col:"size"`
	Unpriced  bool            `col:"unpriced"`
	Written   uint64          `col:"written"`
	Version   row.Time        `col:"version"`
}

func TestRepricingMendsRowsOfFormatVersion1(t *testing.T) {
	db, v1 := newDatabase(t, spansKey), avro.MustCodec[summaryV1](spanSummarySchemaV1)
	for _, ids := range [][2]string{{"a", ""}, {"b", "a"}} {
		// That version took an unknown name for a count beside the output, and charged both spans.
		e := row.Event{
			ProjectID: "project", TraceID: "e", SpanID: ids[0], ParentSpanID: ids[1], ProvidedModelName: "gpt-5",
			MetadataNames: []string{
				"attributes.gen_ai.usage.input_tokens", "attributes.gen_ai.usage.output_tokens",
				"attributes.gen_ai.usage.reasoning_tokens",
			},
			MetadataValues: []string{"800", "100", "60"},
		}
		e.ProvidedUsageDetails = row.Map[uint64]{
			{Key: "reasoning_tokens", Value: 60}, {Key: "input", Value: 800}, {Key: "output", Value: 100},
		}
		e.CostDetails.Set("total", 2_600_000_000)
		e.EventTS = row.Millisecond
		data := v1.Append(nil, &summaryV1{Arrival: 1, Written: fieldsHash(row.TraceFields{}), Version: e.EventTS})
		summaries := []row.Summary{spansKey.summary(e.SpanID, 1, 0, data)}
		db.write(avro.Change{Writes: []avro.Write{{Row: avro.Events.Append(nil, &e), Summaries: summaries}}})
	}
	reprice := newDelivery(spansKey, 2, "")
	reprice.Object, reprice.Force, reprice.Reprice = "", true, []string{"a", "b"}
	db.takeOver(1).store(reprice)
	if got, want := charges(db), []string{"a $0 0", "b $0.002 0"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestASessionOutranksAConversationAnywhereInTheTrace(t *testing.T) {
	db := newDatabase(t, spansKey)
	for arrival, step := range []struct {
		span string
		want []string
	}{
		{spanJSON("a", "", 1, "gen_ai.conversation.id", "one"), []string{"one"}},
		{spanJSON("b", "a", 2), []string{"one", "one"}},
		{spanJSON("c", "a", 3, "gen_ai.conversation.id", "two"), []string{"one", "one", "two"}},
		{spanJSON("d", "c", 4, "session.id", "mine"), []string{"mine", "mine", "mine", "mine"}},
	} {
		db.takeOver(uint64(1 + arrival)).store(spanDelivery(t, spansKey, arrival, step.span))
		var got []string
		for _, r := range db.live() {
			got = append(got, r.(*row.Event).SessionID)
		}
		if !slices.Equal(got, step.want) {
			t.Fatalf("step %d: got %v, want %v", arrival, got, step.want)
		}
	}
}
