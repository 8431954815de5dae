package sweeper

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/announce"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// rollInterval is how long the embedded broker may write to one file of the feed. Other brokers go by segment.ms.
const rollInterval = time.Hour

// Feed is what the sweeper must know of the feed.
type Feed struct {
	Settings func() catalog.Feed
	// Filler returns a record that any consumer can read and that says nothing, for the partition of another record.
	Filler func(names kafka.Names, like *kgo.Record) *kgo.Record
}

// sweepFeed calls sweep if the feed has ever been on. Once the feed is off, its topics may have been deleted.
func (s *Sweeper) sweepFeed(sweep func(catalog.Feed) error) error {
	if s.Feed == nil || s.Feed.Settings().Retention == 0 {
		return nil
	}
	settings := s.Feed.Settings()
	err := sweep(settings)
	if !settings.IsOn() && errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	}
	return err
}

// sweepFeedNotices keeps the notices for as long as a backup may be old, because a recovery repeats them.
func (s *Sweeper) sweepFeedNotices(ctx context.Context, now time.Time) error {
	return s.sweepFeed(func(settings catalog.Feed) error {
		if err := s.deleteObjects(ctx, announce.Removals, now.Add(-settings.Reach()), noneNeeded); err != nil {
			return err
		}
		return s.trim(ctx, s.Kafka.Feed(), now, s.Retention)
	})
}

// expireFeed deletes the feed's records that are older than its retention, whether or not anyone has read them.
func (s *Sweeper) expireFeed(ctx context.Context, now time.Time) error {
	return s.sweepFeed(func(settings catalog.Feed) error {
		if s.rolledAt.IsZero() {
			s.rolledAt = now
		}
		rolls := s.Kafka.Embedded() && now.Sub(s.rolledAt) >= min(rollInterval, settings.Retention)
		if rolls {
			s.rolledAt = now
		}
		limit := now.Add(-settings.Retention)
		return errors.Join(
			s.expire(ctx, s.Kafka.FeedSpans(), limit, rolls),
			s.expire(ctx, s.Kafka.FeedScores(), limit, rolls),
		)
	})
}

// expire deletes a topic's records from before limit. A broker frees only whole files, and never the newest. So a
// partition gets a filler, which begins a new file, when its last record expires, or with rolls.
func (s *Sweeper) expire(ctx context.Context, topic string, limit time.Time, rolls bool) error {
	starts, ends, err := kafka.Bounds(ctx, s.admin, topic)
	if err != nil {
		return err
	}
	// Where no record is as late as the time asked for, the answer is the partition's end.
	fresh, err := kafka.Offsets(s.admin.ListOffsetsAfterMilli(ctx, max(limit.UnixMilli(), 0), topic))
	if err != nil {
		return err
	}
	lasts := map[int32]kafka.Range{}
	for partition, end := range ends {
		isDue := rolls || fresh[partition] >= end
		if isDue && starts[partition] < end && s.filledEnds[feedPartition{topic, partition}] != end {
			lasts[partition] = kafka.Range{From: end - 1, To: end}
		}
	}
	// The records go even if no filler can be written.
	fillErr := s.fill(ctx, topic, lasts)

	cuts := kadm.Offsets{}
	var deleted int64
	for partition, end := range ends {
		cut := min(fresh[partition], end)
		if s.filledEnds[feedPartition{topic, partition}] == end {
			// The filler stays, because the embedded broker would forget the offsets of an empty partition.
			cut = min(cut, end-1)
		}
		if cut > starts[partition] {
			cuts.AddOffset(topic, partition, cut, -1)
			deleted += cut - starts[partition]
		}
	}
	return errors.Join(fillErr, s.deleteRecords(ctx, topic, cuts, deleted))
}

// feedPartition is a partition of one of the feed's topics.
type feedPartition struct {
	topic  string
	number int32
}

// fill adds a filler after each of the given records, unless that is a filler itself.
func (s *Sweeper) fill(ctx context.Context, topic string, lasts map[int32]kafka.Range) error {
	// A topic that takes no record must not hold up the rest of the sweep.
	ctx, cancel := context.WithTimeout(ctx, rowsInterval)
	defer cancel()
	var fillers []*kgo.Record
	err := s.Kafka.Scan(ctx, topic, lasts, func(records []*kgo.Record) error {
		last := records[0]
		if filler := s.Feed.Filler(s.Kafka.Names, last); bytes.Equal(filler.Key, last.Key) {
			s.filledEnds[feedPartition{topic, last.Partition}] = last.Offset + 1
		} else {
			fillers = append(fillers, filler)
		}
		return nil
	})
	if err != nil || len(fillers) == 0 {
		return err
	}
	return s.Kafka.RollWith(ctx, s.client, []string{topic}, fillers)
}
