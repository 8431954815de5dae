package entity

import (
	_ "embed"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity/merge"
)

// MergedSummary is what must be remembered of a trace, observation or score of the batch API beside its row.
type MergedSummary struct {
	// MergeSummary is the merge's own summary. It is empty until an event has been kept.
	MergeSummary []byte `col:"fold"`
	// Live says that the entity has a row at Position.
	Live bool `col:"live"`
	Position
	// FormerPositions are positions that the row had before.
	FormerPositions []Position `col:"left"`
	// Version is the row's event_ts.
	Version row.Time `col:"version"`
	// Hash is a hash of the row before pricing. A row with the same hash is not written again.
	Hash uint64 `col:"hash"`
	// Bytes is the size of the row before any field overflowed.
	Bytes int `col:"bytes"`
	// Newest is the last arrival among the events.
	Newest row.Time `col:"newest"`
	// Created is the row's created_at.
	Created row.Time `col:"created"`
	// Staged says that the row is propagated to events_full.
	Staged bool `col:"staged"`
	// SampledOut says that an event of the observation named a trace that was sampled out.
	SampledOut bool `col:"sampled_out"`
	// Protected says that a secret key wrote the score.
	Protected bool `col:"protected"`
	// Revision counts the changes to the fields that observations inherit from the trace.
	Revision int `col:"revision"`
	// InheritedHash is a hash of those fields.
	InheritedHash uint64 `col:"given"`
	// Digests are those of the row's columns before pricing. They are kept only beside Langfuse, to tell which columns
	// an edit has changed.
	Digests merge.Digests `col:"digests"`
}

var (
	//go:embed merged_summary.avsc
	mergedSummarySchema string
	//go:embed merged_summary_v1.avsc
	mergedSummarySchemaV1 string
)

// MergedSummaries is the codec of the summaries of traces, observations and scores.
var MergedSummaries = avro.MustCodec[MergedSummary](mergedSummarySchema, mergedSummarySchemaV1)
