package propagation

import (
	"slices"
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
)

func TestOnlyTheLiveRowOfEachPlaceIsKept(t *testing.T) {
	at := func(label string, version row.Time, block uint64, isDeleted uint8) PhysicalRow {
		return PhysicalRow{SpanKey: row.SpanKey{SpanID: label}, Version: version, RowID: RowID{Block: block}, IsDeleted: isDeleted}
	}
	rows := []PhysicalRow{
		at("alone", 5, 1, 0),
		at("replaced", 9, 2, 0), at("replaced", 5, 3, 0),
		at("repeated", 5, 5, 0), at("repeated", 5, 4, 0),
		at("tombstoned", 7, 7, 1), at("tombstoned", 5, 6, 0),
		at("returned", 7, 8, 1), at("returned", 9, 9, 0),
		at("left without a tombstone", 5, 10, 0),
	}
	retired := map[row.SpanKey]row.Time{{SpanID: "returned"}: 8, {SpanID: "left without a tombstone"}: 8}
	var blocks []uint64
	for _, r := range superseded(rows, retired) {
		blocks = append(blocks, r.Block)
	}
	if want := []uint64{10, 4, 3, 8, 6, 7}; !slices.Equal(blocks, want) {
		t.Errorf("deleted blocks %v, want %v", blocks, want)
	}
}
