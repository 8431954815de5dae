// Package held describes the topic in which pointers wait while their tenant is paused or throttled, or their table
// cannot be written.
//
// The topic is one log, but its pointers stand in lines that each move at their own pace. So the commit stays at the
// first pointer that waits, and its metadata says which later ones have been released.
package held

import (
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// releasedHeader marks a pointer in the overflow lane that has had its turn under its tenant's throttle.
const releasedHeader = "released"

// Line names the pointers that are released in order. The zero Line has the records that cannot be decoded.
type Line struct {
	ProjectID, Table string
	// Forced pointers are an operator's, and no throttle applies to them.
	Forced bool
}

// LineOf returns a pointer's line.
func LineOf(pointer *avro.Pointer) Line {
	return Line{pointer.ProjectID, entity.KeyOf(pointer).Table(), pointer.Force}
}

// Tables returns the tables that the line's pointers write to. A dataset run item is also linked to its spans.
func (l Line) Tables() []string {
	switch l.Table {
	case "":
		return nil
	case row.RunItems:
		return []string{row.RunItems, row.EventsFull}
	default:
		return []string{l.Table}
	}
}

// hash is stored in commits, so its definition must not change.
func (l Line) hash() uint64 {
	text := l.ProjectID + "\x00" + l.Table
	if l.Forced {
		text += "\x00forced"
	}
	return xxhash.Sum64String(text)
}

// Release addresses a held record to the overflow lane.
func Release(names kafka.Names, record *kgo.Record) *kgo.Record {
	return &kgo.Record{
		Topic:     names.Overflow(),
		Partition: kafka.ByKey,
		Key:       record.Key,
		Value:     record.Value,
		Headers:   []kgo.RecordHeader{{Key: releasedHeader}},
	}
}

// WasReleased reports whether Release has made the record.
func WasReleased(record *kgo.Record) bool {
	return slices.ContainsFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == releasedHeader })
}
