package writer

import (
	"context"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// table is what differs between the writers of two tables.
type table[R any] struct {
	codec  *avro.Codec[R]
	insert func(Store, context.Context, []*R) error
	// isMember says that a row belongs to a trace, and that its summary is filed under its own id.
	isMember bool
	// asSpan gives a row the form that it has in staging. It is nil for a table whose rows are never staged.
	asSpan func(*R) row.Observation
	// spanKey is set only for events_full. The other tables are read with FINAL, which hides a row that was
	// inserted twice.
	spanKey func(*R) row.SpanKey
	// place is set only for the tables that the feed publishes.
	place func(*R) avro.Place
}

// tables holds a table[R] for each name.
var tables = map[string]interface {
	newHandler(*Writer, kafka.Producer) stage.Handler
}{
	row.Traces: table[row.Trace]{codec: avro.Traces, insert: Store.InsertTraces, asSpan: entity.TraceAsSpan},
	row.Observations: table[row.Observation]{
		codec:    avro.Observations,
		insert:   Store.InsertObservations,
		isMember: true,
		asSpan:   func(observation *row.Observation) row.Observation { return *observation },
	},
	row.Scores: table[row.Score]{
		codec:    avro.Scores,
		insert:   Store.InsertScores,
		isMember: true,
		place:    avro.ScorePlace,
	},
	row.RunItems: table[row.RunItem]{codec: avro.RunItems, insert: Store.InsertRunItems},
	row.EventsFull: table[row.Event]{
		codec:   avro.Events,
		insert:  Store.InsertEvents,
		spanKey: (*row.Event).Key,
		place:   func(span *row.Event) avro.Place { return avro.SpanPlace(span.Key()) },
	},
}

// decode returns the write's row, if it has one, and then its tombstones.
func (t table[R]) decode(write *avro.Write) ([]R, error) {
	encoded := write.Tombstones
	if len(write.Row) > 0 {
		encoded = append([][]byte{write.Row}, encoded...)
	}
	rows := make([]R, len(encoded))
	for i, data := range encoded {
		if err := t.codec.Decode(data, &rows[i]); err != nil {
			return nil, err
		}
	}
	return rows, nil
}
