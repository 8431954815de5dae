// Package sweeper frees the disk. Kafka's own retention is off, because only the sweeper knows what is still needed.
package sweeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/held"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// DefaultRetention is how long raw events can be replayed.
const DefaultRetention = 7 * 24 * time.Hour

const (
	// Row records go as soon as they are stored. All else is looked at less often.
	rowsInterval = 5 * time.Second
	fullInterval = 10 * time.Minute
	// margin covers how much older an object may be than a record before it in the topic: the time that a request
	// takes, and the difference between clocks.
	margin      = time.Hour
	deleteBatch = 1000
)

// Config is what a sweeper works with.
type Config struct {
	Kafka     *kafka.Cluster
	Raw       raw.Store
	Monitor   *stage.Monitor
	Retention time.Duration
	// OpenGaps, if set, returns the earliest arrival of the events that each open gap needs.
	OpenGaps func(context.Context) ([]time.Time, error)
	// Feed, if set, has the feed's topics swept too.
	Feed *Feed
}

// Sweeper removes records that are committed and old enough, and then the objects that no record points to.
// Several may run at once.
type Sweeper struct {
	Config
	client           *kgo.Client
	admin            *kadm.Client
	records, objects prometheus.Counter

	// rolledAt is when the feed's files on the embedded broker were last ended.
	rolledAt time.Time
	// filledEnds holds the ends at which the feed's partitions were seen to have a filler as their last record.
	filledEnds map[feedPartition]int64
}

// New registers the sweeper's metrics. The caller closes the client.
func New(config Config, client *kgo.Client) *Sweeper {
	return &Sweeper{
		Config: config, client: client, admin: kadm.NewClient(client), filledEnds: map[feedPartition]int64{},
		records: config.Monitor.Metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_sweeper_records_total", Help: "Kafka records that were deleted.",
		}),
		objects: config.Monitor.Metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_sweeper_objects_total", Help: "Objects that were deleted.",
		}),
	}
}

// Run sweeps until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	var lastFull time.Time
	sweep := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, fullInterval)
		defer cancel()
		now := time.Now()
		if now.Sub(lastFull) < min(fullInterval, s.Retention) {
			return errors.Join(s.trimRows(ctx, now), s.expireFeed(ctx, now))
		}
		lastFull = now
		return s.Sweep(ctx, now)
	}
	// The first sweep waits, so that a process which leads only for a moment does not begin one.
	pace.Sleep(ctx, rowsInterval)
	jobs.Repeat(ctx, s.Monitor, jobs.Step{Action: "sweep", Interval: rowsInterval, Do: sweep})
}

// Sweep removes all that has expired by now.
func (s *Sweeper) Sweep(ctx context.Context, now time.Time) error {
	// A topic that has been made again may end at the same offset with another record.
	clear(s.filledEnds)
	lanes := s.Kafka.Stage(kafka.Processor).Lanes()
	// Pointers go before their objects, so that a rewind does not find one without.
	for _, lane := range lanes {
		if err := s.trim(ctx, lane, now, s.Retention); err != nil {
			return err
		}
	}
	return errors.Join(
		s.trim(ctx, s.Kafka.Stage(kafka.Propagation), now, s.Retention),
		s.trim(ctx, s.Kafka.Release(), now, 0),
		s.trim(ctx, s.Kafka.Stage(kafka.Evaluators), now, 0),
		s.deleteObjects(ctx, raw.Snapshots, now.Add(-max(s.Retention, DefaultRetention)), noneNeeded),
		s.trimRows(ctx, now),
		s.sweepRows(ctx, now),
		s.sweepOutsideGaps(ctx, now, lanes),
		s.expireFeed(ctx, now),
	)
}

// sweepOutsideGaps leaves what a recovery needs: the events since the earliest open gap, all letters' copies, and the
// feed's notices.
func (s *Sweeper) sweepOutsideGaps(ctx context.Context, now time.Time, lanes []kafka.Stage) (err error) {
	var gaps []time.Time
	if s.OpenGaps != nil {
		gaps, err = s.OpenGaps(ctx)
		if err != nil {
			return err
		}
	}
	limit := slices.MinFunc(append(gaps, now.Add(-s.Retention)), time.Time.Compare)
	err = s.sweepEvents(ctx, limit, lanes[0], lanes[1])
	if len(gaps) > 0 {
		return err
	}
	return errors.Join(err, s.sweepLetterCopies(ctx, now), s.sweepFeedNotices(ctx, now))
}

// sweepEvents keeps the object of every pointer that is still to be read, and no other: an object that outlived its
// pointers might never be erased. Pointers move from the main lane to the held topic and back and forth between that
// and the overflow lane, so those two are read before and after.
func (s *Sweeper) sweepEvents(ctx context.Context, limit time.Time, main, overflow kafka.Stage) error {
	return s.deleteObjects(ctx, raw.Events, limit, func() (map[string]bool, error) {
		consumers := []kafka.Stage{main, s.Kafka.Release(), overflow, s.Kafka.Release()}
		// The main lane is in order of time, so a recent backlog need not be read.
		oldest, err := s.oldestUncommitted(ctx, main)
		if err != nil {
			return nil, err
		}
		if oldest.IsZero() || oldest.After(limit) {
			consumers = consumers[1:]
		}
		needed := map[string]bool{}
		for _, consumer := range consumers {
			if err := s.addNeeded(ctx, consumer, s.firstKept(raw.Events, limit), needed); err != nil {
				return nil, err
			}
		}
		return needed, nil
	})
}

// oldestUncommitted returns when the earliest record that a consumer has yet to commit was produced, or the zero time.
func (s *Sweeper) oldestUncommitted(ctx context.Context, consumer kafka.Stage) (time.Time, error) {
	positions, err := kafka.Positions(ctx, s.admin, consumer)
	if err != nil {
		return time.Time{}, err
	}
	firsts := map[int32]int64{}
	for partition, at := range positions {
		if at.Committed < at.End {
			firsts[partition] = at.Committed
		}
	}
	return s.Kafka.Oldest(ctx, consumer.Topic, firsts)
}

// addNeeded adds the objects of a consumer's uncommitted pointers, as far as their keys come before firstKept.
func (s *Sweeper) addNeeded(ctx context.Context, consumer kafka.Stage, firstKept string, needed map[string]bool) error {
	positions, err := kafka.Positions(ctx, s.admin, consumer)
	if err != nil {
		return err
	}
	// The held topic's commit stays behind pointers that have gone on to the overflow lane.
	var released held.State
	if consumer.Topic == s.Kafka.Held() {
		if released, err = held.Read(ctx, s.admin, s.Kafka.Names); err != nil {
			return err
		}
	}
	return s.Kafka.Scan(ctx, consumer.Topic, kafka.Uncommitted(positions), func(records []*kgo.Record) error {
		for _, record := range records {
			var p avro.Pointer
			err := avro.Pointers.Decode(record.Value, &p)
			if errors.Is(err, avro.ErrUnknownSchema) {
				return err
			}
			if err == nil && p.Object < firstKept && !released.IsReleased(held.LineOf(&p), record.Offset) {
				needed[strings.Clone(p.Object)] = true
			}
		}
		return nil
	})
}

// sweepRows keeps the changes that are as late as the first record that a writer has yet to commit.
func (s *Sweeper) sweepRows(ctx context.Context, now time.Time) error {
	limit := now
	for _, table := range kafka.Tables {
		oldest, err := s.oldestUncommitted(ctx, s.Kafka.Stage(kafka.Writer(table)))
		if err != nil {
			return err
		}
		if !oldest.IsZero() && oldest.Before(limit) {
			limit = oldest
		}
	}
	return s.deleteObjects(ctx, raw.Rows, limit, noneNeeded)
}

// sweepLetterCopies deletes the copies that no dead letter names, because their stage died before it could send one.
// They stay as long as raw events do.
func (s *Sweeper) sweepLetterCopies(ctx context.Context, now time.Time) error {
	return s.deleteObjects(ctx, raw.Dead, now.Add(-s.Retention), func() (map[string]bool, error) {
		return deadletter.Queue{Kafka: s.Kafka, Client: s.client, Raw: s.Raw}.Copies(ctx)
	})
}

func noneNeeded() (map[string]bool, error) { return map[string]bool{}, nil }

func (s *Sweeper) trimRows(ctx context.Context, now time.Time) error {
	for _, table := range kafka.Tables {
		if err := s.trim(ctx, s.Kafka.Stage(kafka.Writer(table)), now, 0); err != nil {
			return err
		}
	}
	return nil
}

// trim deletes the records that a stage has committed and that are older than keep.
//
// It never empties a partition, because the embedded broker would forget its offsets. The last record stays until it
// has outlived the retention, and then gives way to one without a value, which consumers skip.
func (s *Sweeper) trim(ctx context.Context, consumer kafka.Stage, now time.Time, keep time.Duration) error {
	positions, err := kafka.Positions(ctx, s.admin, consumer)
	if err != nil {
		return err
	}
	// Where no record is as late as the time asked for, the answer is the partition's end.
	fresh, err := kafka.Offsets(s.admin.ListOffsetsAfterMilli(ctx, now.Add(-s.Retention).UnixMilli(), consumer.Topic))
	if err != nil {
		return err
	}
	cuts := kadm.Offsets{}
	var deleted int64
	for partition, at := range positions {
		cut := at.Committed
		if keep > 0 {
			cut = min(cut, fresh[partition])
		}
		if cut == at.End && cut > at.Start {
			if fresh[partition] < at.End {
				cut--
			} else {
				empty := &kgo.Record{Topic: consumer.Topic, Partition: partition, Timestamp: now}
				if err := kafka.Send(s.client, empty)(ctx); err != nil {
					return err
				}
			}
		}
		if cut > at.Start {
			cuts.AddOffset(consumer.Topic, partition, cut, -1)
			deleted += cut - at.Start
		}
	}
	return s.deleteRecords(ctx, consumer.Topic, cuts, deleted)
}

// deleteRecords deletes all before the cuts in a topic, which is that many records.
func (s *Sweeper) deleteRecords(ctx context.Context, topic string, cuts kadm.Offsets, deleted int64) error {
	if deleted == 0 {
		return nil
	}
	answers, err := s.admin.DeleteRecords(ctx, cuts)
	if err := errors.Join(err, answers.Error()); err != nil {
		return fmt.Errorf("delete records of %s: %w", topic, err)
	}
	s.records.Add(float64(deleted))
	return nil
}

// firstKept returns the key from which on an area's objects may be as late as limit.
func (s *Sweeper) firstKept(area string, limit time.Time) string {
	return s.Raw.Folder(area) + limit.Add(-margin).UTC().Format(raw.HourLayout)
}

// deleteObjects deletes the hours of an area that ended before limit, except the keys that findNeeded returns.
func (s *Sweeper) deleteObjects(
	ctx context.Context, area string, limit time.Time, findNeeded func() (map[string]bool, error),
) error {
	folder := s.Raw.Folder(area)
	firstKept := s.firstKept(area, limit)
	var needed map[string]bool
	var expired []string
	flush := func() error {
		err := s.Raw.Objects.Delete(ctx, expired...)
		if err == nil {
			s.objects.Add(float64(len(expired)))
		}
		expired = expired[:0]
		return err
	}
	for key, err := range s.Raw.Objects.List(ctx, folder) {
		if err != nil {
			return fmt.Errorf("list %s: %w", folder, err)
		}
		if key >= firstKept {
			break
		}
		// Asking may mean reading a backlog, so it waits until there is something to delete.
		if needed == nil {
			needed, err = findNeeded()
			if err != nil {
				return err
			}
		}
		if !needed[key] {
			expired = append(expired, key)
		}
		if len(expired) == deleteBatch {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}
