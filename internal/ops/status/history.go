package status

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

const (
	sampleInterval = 2 * reportInterval
	historySpan    = time.Hour
	// sampleKey marks the reports that have a sample, so that a search for those decodes no others.
	sampleKey = "sample"
)

// Point is the cluster's rates and lags at one moment.
type Point struct {
	At time.Time `json:"at"`
	avro.Sample
}

// History returns the last hour, oldest first, a point about every 5 s. It has gaps where no process ran or Kafka
// was away. The first call reads what was reported before this process started.
func (t *Tracker) History(ctx context.Context) ([]Point, error) {
	if err := t.await(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := t.readingEarlier.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer t.readingEarlier.Release(1)
	earlier, err := t.readEarlier(ctx)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.history = thinned(append(earlier, t.history...), time.Now())
	t.unread = 0
	return append([]Point{}, t.history...), nil
}

func (t *Tracker) readEarlier(ctx context.Context) (points []Point, err error) {
	if t.unread == 0 {
		return nil, nil
	}
	topic := t.Kafka.Status()
	from, err := kafka.Offsets(t.admin.ListOffsetsAfterMilli(ctx, time.Now().Add(-historySpan).UnixMilli(), topic))
	if err != nil {
		return nil, err
	}
	unread := map[int32]kafka.Range{0: {From: from[0], To: t.unread}}
	err = t.Kafka.Scan(ctx, topic, unread, func(records []*kgo.Record) error {
		for _, record := range records {
			if string(record.Key) != sampleKey {
				continue
			}
			if report := decode(record); report != nil && report.Sample != nil {
				points = append(points, Point{report.At.Std(), *report.Sample})
			}
		}
		return nil
	}, kgo.FetchMaxBytes(4<<20))
	return points, err
}

// thinned keeps the points of the hour before now, in order and well apart: two processes may lead for a moment.
func thinned(points []Point, now time.Time) []Point {
	slices.SortStableFunc(points, func(a, b Point) int { return a.At.Compare(b.At) })
	last := now.Add(-historySpan)
	return slices.DeleteFunc(points, func(p Point) bool {
		if p.At.Sub(last) < sampleInterval/2 || p.At.Sub(now) > time.Minute {
			return true
		}
		last = p.At
		return false
	})
}
