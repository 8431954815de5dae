package resend

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/announce"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// clockMargin is the most that the clocks of an installation may differ.
const clockMargin = time.Hour

// AfterGaps announces all in which the feed may differ from the tables after some gaps. It does not wait for the feed,
// so a feed in trouble holds up no recovery.
func (s Service) AfterGaps(ctx context.Context, gaps []catalog.Gap) error {
	if !s.Kafka.HasFeed() {
		return nil
	}
	restoredTo, isRestored := earliest(gaps, func(gap catalog.Gap) bool { return gap.Cause == catalog.GapRestored })
	lostAt, isLost := earliest(gaps, func(gap catalog.Gap) bool { return gap.Topic == s.Kafka.FeedNotices() })
	everything := &run{Service: s, afterStep: func() error { return nil }}
	switch {
	case isRestored && isLost:
		// Nothing says any more which rows have changed since the backup.
		return everything.announceAll(ctx)
	case isRestored:
		return s.repeatNotices(ctx, restoredTo.Add(-clockMargin))
	case isLost:
		if !lostAt.IsZero() {
			everything.From = lostAt.Add(-s.Catalog.Feed().Reach())
		}
		return everything.announceAll(ctx)
	default:
		return nil
	}
}

// earliest returns the start of the first of the gaps that match, which is zero if it is not known.
func earliest(gaps []catalog.Gap, matches func(catalog.Gap) bool) (from time.Time, found bool) {
	var starts []time.Time
	for _, gap := range gaps {
		if matches(gap) {
			starts = append(starts, gap.From)
		}
	}
	if len(starts) == 0 {
		return from, false
	}
	return slices.MinFunc(starts, time.Time.Compare), true
}

// repeatNotices is for a ClickHouse that has gone back to a time. The notices since then name every row that has
// changed since, also those that no event brings back.
func (s Service) repeatNotices(ctx context.Context, since time.Time) error {
	admin := kadm.NewClient(s.Client)
	topic := s.Kafka.FeedNotices()
	// Kafka gives negative times other meanings.
	firsts, err := kafka.Offsets(admin.ListOffsetsAfterMilli(ctx, max(since.UnixMilli(), 0), topic))
	if err != nil {
		return err
	}
	ends, err := kafka.Offsets(admin.ListEndOffsets(ctx, topic))
	if err != nil {
		return err
	}
	ranges := map[int32]kafka.Range{}
	for partition, end := range ends {
		ranges[partition] = kafka.Range{From: firsts[partition], To: end}
	}
	return s.Kafka.Scan(ctx, topic, ranges, func(notices []*kgo.Record) error {
		// The restore has removed rows, and Kafka could be lost before a consumer has read their tombstones.
		if err := announce.KeepAsRemovals(ctx, s.Raw, notices); err != nil {
			return err
		}
		return announce.Repeat(ctx, s.Client, notices)
	})
}
