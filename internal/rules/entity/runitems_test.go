package entity

import (
	"slices"
	"testing"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// tablesAndLinks folds a batch, and returns the table of each draft, with "+link" if it has a link notice.
func tablesAndLinks(t *testing.T, state State, d delivery) (described []string, summaries []row.Summary) {
	input, err := Read(&d.Pointer, []byte(d.payload), func(row.Adjustments) {})
	if err != nil {
		t.Fatal(err)
	}
	state.Apply(Batch{Inputs: []Input{input}})
	drafts, _ := state.Fold(new(Stored))
	for _, draft := range drafts {
		write := draft.Encode()
		summaries = append(summaries, write.Summaries...)
		if slices.Contains(write.Notices, LinkNotice(spansKey)) {
			draft.Table += "+link"
		}
		described = append(described, draft.Table)
	}
	return described, summaries
}

func TestEveryWriteOfATraceWithARunItemIsFollowedByALinkNotice(t *testing.T) {
	payload, err := RunItemPayload(&row.RunItem{ID: "item", RunID: "run", CreatedAt: 1})
	if err != nil {
		t.Fatal(err)
	}
	item := newDelivery(LinksOf(spansKey), 2, string(payload))
	if got := StateKey(&item.Pointer); got != spansKey {
		t.Fatalf("the item goes to the state of %v", got)
	}
	want := func(state State, d delivery, drafts ...string) []row.Summary {
		t.Helper()
		got, summaries := tablesAndLinks(t, state, d)
		if !slices.Equal(got, drafts) {
			t.Errorf("the drafts are %v, want %v", got, drafts)
		}
		return summaries
	}
	cached, _ := Restore(spansKey, nil)
	want(cached, spanDelivery(t, spansKey, 1, spanJSON("a", "r", 1)), row.EventsFull)
	links := want(cached, item, row.EventsFull+"+link", row.RunItems+"+link")
	want(cached, spanDelivery(t, spansKey, 3, spanJSON("b", "r", 1)), row.EventsFull, row.EventsFull+"+link")

	// A lookup of the spans finds the link, so the next owner goes on in the same way.
	links = slices.DeleteFunc(links, func(s row.Summary) bool { return s.Key != spansKey.Hash() })
	if len(links) != 1 || links[0].Kind != avro.KindRunItems {
		t.Fatalf("the spans' hash has %v", links)
	}
	restored, _ := Restore(spansKey, map[Key][]row.Summary{LinksOf(spansKey): links})
	want(restored, spanDelivery(t, spansKey, 4, spanJSON("c", "r", 1)), row.EventsFull, row.EventsFull+"+link")
}
