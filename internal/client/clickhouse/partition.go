package clickhouse

import (
	"unsafe"

	"github.com/tracefold/tracefold/internal/base/row"
)

// maxPartitions is half of what ClickHouse allows in one block by default, because a month in UTC may be part of two
// in the server's time zone. Each partition takes write buffers of its own.
const maxPartitions = 50

// partitioning mirrors the partition key of a table.
type partitioning struct {
	column string
	of     func(row.Time) int64
}

var partitionings = map[string]partitioning{
	row.Traces:       {"timestamp", month},
	row.Scores:       {"timestamp", month},
	row.Observations: {"start_time", month},
	row.EventsFull:   {"start_time", month},
	row.EventsCore:   {"start_time", month},
	row.Staging:      {"s3_first_seen_timestamp", threeMinutes},
}

func month(t row.Time) int64 {
	year, m, _ := t.Std().Date()
	return int64(year)*12 + int64(m)
}

func threeMinutes(t row.Time) int64 { return int64(t.Floor(180_000 * row.Millisecond)) }

// splitByPartition deals rows into blocks of at most maxPartitions whole partitions, keeping their order within each.
func splitByPartition(table string, l layout, rows []unsafe.Pointer) [][]unsafe.Pointer {
	p := partitionings[table]
	f, found := l.find(p.column)
	if !found || f.sqlType != timeScalar.sqlType {
		return [][]unsafe.Pointer{rows}
	}
	blocks := [][]unsafe.Pointer{make([]unsafe.Pointer, 0, len(rows))}
	blockOf := map[int64]int{}
	for _, r := range rows {
		partition := p.of(*at[row.Time](r, f.offset))
		block, seen := blockOf[partition]
		if !seen {
			block = len(blockOf) / maxPartitions
			blockOf[partition] = block
		}
		if block == len(blocks) {
			blocks = append(blocks, nil)
		}
		blocks[block] = append(blocks[block], r)
	}
	return blocks
}
