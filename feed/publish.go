package feed

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/feed/format"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

const (
	// rowOverhead is about the size of a row and its record without their texts.
	rowOverhead = 2000
	// produceTimeout turns a topic that takes nothing, such as a missing one, into an error that the operator sees.
	produceTimeout = 30 * time.Second
)

// outlet publishes the rows of one table, which are of type R, to one topic.
type outlet[R any] struct {
	*handler
	table, topic string
	read         func(context.Context, []avro.Place) ([]R, error)
	identify     func(*R) (k key, eventTS row.Time)
	encodeKey    func(key) []byte
	encodeValue  func(r *R, version int64) []byte
}

func (h *handler) spans(encoder *format.Encoder) outlet[row.Event] {
	return outlet[row.Event]{
		handler: h, table: row.EventsFull, topic: h.Kafka.FeedSpans(),
		read: func(ctx context.Context, places []avro.Place) ([]row.Event, error) {
			return h.Store.Spans(ctx, places, h.format.SpanColumns())
		},
		identify:    func(span *row.Event) (key, row.Time) { return keyOf(avro.SpanPlace(span.Key())), span.EventTS },
		encodeKey:   func(k key) []byte { return encoder.SpanKey(k.projectID, k.traceID, k.id) },
		encodeValue: encoder.Span,
	}
}

func (h *handler) scores(encoder *format.Encoder) outlet[row.Score] {
	return outlet[row.Score]{
		handler: h, table: row.Scores, topic: h.Kafka.FeedScores(),
		read: func(ctx context.Context, places []avro.Place) ([]row.Score, error) {
			return h.Store.Scores(ctx, places, h.format.ScoreColumns())
		},
		identify:    func(score *row.Score) (key, row.Time) { return keyOf(avro.ScorePlace(score)), score.EventTS },
		encodeKey:   func(k key) []byte { return encoder.ScoreKey(k.projectID, k.traceID, k.id) },
		encodeValue: encoder.Score,
	}
}

// publish sends one record for each span or score that the places name, and waits until Kafka has them.
func (o outlet[R]) publish(ctx context.Context, places []avro.Place) error {
	if len(places) == 0 {
		return nil
	}
	var live []Stored
	var gone []key
	err := o.retry(ctx, "find the rows in "+o.table, func() (err error) {
		live, gone, err = o.locate(ctx, o.table, places)
		return err
	})
	if err != nil {
		return err
	}
	tombstones := make([]*kgo.Record, len(gone))
	for i, k := range gone {
		tombstones[i] = newRecord(o.topic, o.encodeKey(k), nil, o.version)
	}
	if err := o.send(ctx, tombstones); err != nil {
		return err
	}
	o.tombstones.Add(float64(len(tombstones)))
	weigh := func(s Stored) int { return rowOverhead + int(min(s.Bytes, DefaultReadBytes)) }
	for some := range chunk.ByWeight(live, o.ReadBytes, weigh) {
		if err := o.publishRows(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

// publishRows leaves out a row that has gone or been replaced since it was located.
// Another notice about it is on its way.
func (o outlet[R]) publishRows(ctx context.Context, located []Stored) error {
	places := make([]avro.Place, len(located))
	wanted := make(map[key]row.Time, len(located))
	for i, s := range located {
		places[i] = s.Place
		wanted[keyOf(s.Place)] = s.EventTS
	}
	var rows []R
	err := o.retry(ctx, "read "+o.table, func() (err error) {
		rows, err = o.read(ctx, places)
		return err
	})
	if err != nil {
		return err
	}
	records := make([]*kgo.Record, 0, len(rows))
	for i := range rows {
		k, eventTS := o.identify(&rows[i])
		if wantedTS, isWanted := wanted[k]; isWanted && eventTS == wantedTS {
			records = append(records, newRecord(o.topic, o.encodeKey(k), o.encodeValue(&rows[i], o.version), o.version))
		}
	}
	if err := o.send(ctx, records); err != nil {
		return err
	}
	o.rows.Add(float64(len(records)))
	return nil
}

func newRecord(topic string, key, value []byte, version int64) *kgo.Record {
	header := kgo.RecordHeader{Key: format.VersionName, Value: strconv.AppendInt(nil, version, 10)}
	return &kgo.Record{
		Topic: topic, Partition: kafka.ByKey, Key: key, Value: value, Headers: []kgo.RecordHeader{header},
	}
}

// send is not retried here, because the client still holds the records after a timeout. The stage starts over.
func (h *handler) send(ctx context.Context, records []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(ctx, produceTimeout)
	defer cancel()
	err := kafka.Send(h.producer, records...)(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: Kafka is down, or the topic is missing, which `tracefold doctor` shows", err)
	}
	return err
}

// retry is Monitor.Retry for a read of ClickHouse, whose errors may quote a row.
func (h *handler) retry(ctx context.Context, action string, try func() error) error {
	return h.Monitor.Retry(ctx, action, func() error {
		if err := try(); err != nil {
			return errors.New(clickhouse.Redact(err))
		}
		return nil
	})
}

// Filler returns a tombstone for a key that names nothing, in the encoding and the partition of another record of the
// feed. Its only use is to let a broker free the file that holds that record.
func Filler(names kafka.Names, like *kgo.Record) *kgo.Record {
	blankKey := format.BlankScoreKey
	if like.Topic == names.FeedSpans() {
		blankKey = format.BlankSpanKey
	}
	filler := newRecord(like.Topic, blankKey(like.Key), nil, 0)
	filler.Partition = like.Partition
	return filler
}
