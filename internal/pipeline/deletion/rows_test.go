package deletion

import (
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

func TestARowIsNotDeletedWhileItsRetentionCanBeLifted(t *testing.T) {
	ctx := t.Context()
	s := startService(t, new(objstore.Memory), memoryMarkers{})
	old := Row{Table: row.EventsFull, ProjectID: "p", TraceID: "t", ID: "s", Dated: Now() - 20*day, Created: 1}
	want := func(when string, isDeleted bool) {
		t.Helper()
		deleted, err := s.DeletedRows(ctx, []Row{old})
		mustSucceed(t, err)
		if deleted[0] != isDeleted {
			t.Errorf("%s, deleted is %v", when, deleted[0])
		}
	}
	mustSucceed(t, s.SetRetention(ctx, "p", 10))
	want("before the cut is recorded", false)
	mustSucceed(t, s.RecordCuts(ctx, map[string]row.Time{"p": s.Expired("p")}))
	want("after the cut is recorded", true)
	mustSucceed(t, s.SetRetention(ctx, "p", 0))
	want("after the retention is lifted too late", true)
}
