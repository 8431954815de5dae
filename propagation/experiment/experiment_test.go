package experiment_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/propagation/experiment"
)

// nearest walks up from a span to the first that an item names, and takes the oldest such item.
func nearest(id string, parents map[string]string, links []entity.Link) (itemID, root string) {
	for seen := map[string]bool{}; !seen[id]; id = parents[id] {
		if _, stored := parents[id]; !stored {
			break
		}
		seen[id] = true
		if i := slices.IndexFunc(links, func(l entity.Link) bool { return l.ObservationID == id }); i >= 0 {
			return links[i].ItemID, id
		}
	}
	if i := slices.IndexFunc(links, func(l entity.Link) bool { return l.ObservationID == "" }); i >= 0 {
		return links[i].ItemID, "t-trace"
	}
	return "", ""
}

func TestEachSpanGetsTheNearestItemInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	anyID := func() string { return fmt.Sprint(random.IntN(12)) }
	for range 500 {
		// Parents may be missing, or form a cycle.
		parents, spans := map[string]string{"t-trace": ""}, []experiment.Span{{ID: "t-trace", FromObservation: true}}
		for i := range 10 {
			s := experiment.Span{ID: fmt.Sprint(i), ParentID: anyID(), FromObservation: true}
			parents[s.ID], spans = s.ParentID, append(spans, s)
		}
		links := make([]entity.Link, random.IntN(5))
		for i := range links {
			links[i] = entity.Link{
				RunID:         "run",
				ItemID:        fmt.Sprint("item-", i),
				CreatedAt:     row.Time(i),
				ObservationID: []string{anyID(), anyID(), ""}[random.IntN(3)],
			}
		}
		shuffled := slices.Clone(links)
		random.Shuffle(len(shuffled), reflect.Swapper(shuffled))
		random.Shuffle(len(spans), reflect.Swapper(spans))
		assigned := experiment.Assign("trace", spans, shuffled)
		for id := range parents {
			item, root := nearest(id, parents, links)
			got := assigned[id].Columns()
			if got.ItemID != item || got.RootID != root {
				t.Fatalf("span %s of %v with %+v has %+v, want %s at %s", id, parents, links, got, item, root)
			}
		}
	}
}

func TestASpanKeepsAnExperimentThatItNamesItself(t *testing.T) {
	spans := []experiment.Span{{ID: "root"}, {ID: "own", ParentID: "root", Stored: experiment.Columns{RunID: "other"}}}
	assigned := experiment.Assign("trace", spans, []entity.Link{{RunID: "run", ItemID: "item"}})
	wantRoot := experiment.Columns{RunID: "run", ItemID: "item", RootID: "root"}
	if _, changed := assigned["own"]; changed || assigned["root"].Columns() != wantRoot {
		t.Errorf("got %+v", assigned)
	}
}
