package clickhouse

import (
	"reflect"

	"github.com/tracefold/tracefold/internal/base/row"
)

// maxPartitions is half of what ClickHouse allows in one block by default, because a month in UTC may be part of two
// in the server's time zone. Each partition takes write buffers of its own.
const maxPartitions = 50

// partitioning mirrors the partition key of a table.
type partitioning struct {
	column      string
	partitionOf func(row.Time) int64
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

// splitByPartition splits rows into blocks of at most maxPartitions whole partitions. The rows of a partition keep
// their order.
func splitByPartition(table string, columns []column, rows []reflect.Value) [][]reflect.Value {
	key := partitionings[table]
	timeColumn, found := columnNamed(columns, key.column)
	if !found || timeColumn.sqlType != timeScalar.sqlType {
		return [][]reflect.Value{rows}
	}
	blocks := [][]reflect.Value{make([]reflect.Value, 0, len(rows))}
	blockOf := map[int64]int{}
	for _, value := range rows {
		partition := key.partitionOf(row.Time(value.FieldByIndex(timeColumn.fieldIndex).Int()))
		block, seen := blockOf[partition]
		if !seen {
			block = len(blockOf) / maxPartitions
			blockOf[partition] = block
		}
		if block == len(blocks) {
			blocks = append(blocks, nil)
		}
		blocks[block] = append(blocks[block], value)
	}
	return blocks
}
