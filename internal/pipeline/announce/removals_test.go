package announce

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

func TestNoticesAreKeptAsRemovals(t *testing.T) {
	objects, err := objstore.OpenDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	store := raw.Store{Objects: objects}
	notices := slices.Concat(
		records("test.", row.EventsFull, []avro.Place{{TraceID: "t", ID: "a"}, {TraceID: "u", ID: "b"}}),
		[]*kgo.Record{{Value: []byte("no notice")}},
		records("test.", row.Scores, []avro.Place{{ID: "c"}}),
	)
	if err := KeepAsRemovals(t.Context(), store, notices); err != nil {
		t.Fatal(err)
	}
	var kept []string
	err = EachRemoval(t.Context(), store, time.Time{}, func(notice avro.FeedNotice) error {
		for _, place := range notice.Places {
			kept = append(kept, notice.Table+" "+place.ID)
		}
		return nil
	})
	slices.Sort(kept)
	if want := []string{"events_full a", "events_full b", "scores c"}; err != nil || !slices.Equal(kept, want) {
		t.Errorf("kept %q, want %q: %v", kept, want, err)
	}
}
