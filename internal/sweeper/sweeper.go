// Package sweeper frees the disk. Kafka's own retention is off, because only the sweeper knows what is still needed.
package sweeper

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/kafka"
	"github.com/tracefold/tracefold/internal/pace"
	"github.com/tracefold/tracefold/internal/raw"
	"github.com/tracefold/tracefold/internal/stage"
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
}

// Sweeper removes records that are committed and old enough, and then the objects that no record points to.
// Several may run at once.
type Sweeper struct {
	Config
	client           *kgo.Client
	admin            *kadm.Client
	records, objects prometheus.Counter
}

// New registers the sweeper's metrics. The client stays the caller's.
func New(config Config, client *kgo.Client) *Sweeper {
	return &Sweeper{
		Config: config, client: client, admin: kadm.NewClient(client),
		records: config.Monitor.Metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_sweeper_records_total", Help: "Kafka records that were deleted.",
		}),
		objects: config.Monitor.Metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_sweeper_objects_total", Help: "Objects that were deleted.",
		}),
	}
}

// Run sweeps until ctx ends, whenever leads says that it is this process's turn.
func (s *Sweeper) Run(ctx context.Context, leads func() bool) {
	var lastFull time.Time
	for range pace.Every(ctx, rowsInterval) {
		if !leads() {
			continue
		}
		sweep, now := s.trimRows, time.Now()
		if now.Sub(lastFull) >= min(fullInterval, s.Retention) {
			sweep, lastFull = s.Sweep, now
		}
		limited, cancel := context.WithTimeout(ctx, fullInterval)
		if err := sweep(limited, now); err != nil && ctx.Err() == nil {
			s.Monitor.Failed("sweep", err)
		}
		cancel()
	}
}

// Sweep removes all that has expired by now.
func (s *Sweeper) Sweep(ctx context.Context, now time.Time) error {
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
		s.deleteObjects(ctx, raw.Snapshots, now.Add(-max(s.Retention, DefaultRetention)), func(func(time.Time)) error { return nil }),
		s.trimRows(ctx, now),
		s.sweepEvents(ctx, now, lanes[0], lanes[1]),
		s.sweepRows(ctx, now),
	)
}

// sweepEvents keeps the objects of every pointer that is still to be read. Pointers move from the main lane to the
// held topic and back and forth between that and the overflow lane, so those two are read before and after.
func (s *Sweeper) sweepEvents(ctx context.Context, now time.Time, main, overflow kafka.Stage) error {
	return s.deleteObjects(ctx, raw.Events, now.Add(-s.Retention), func(keep func(time.Time)) error {
		if err := s.keepFirst(ctx, main, keep); err != nil {
			return err
		}
		for _, consumer := range []kafka.Stage{s.Kafka.Release(), overflow, s.Kafka.Release()} {
			if err := s.keepEach(ctx, consumer, keep); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Sweeper) sweepRows(ctx context.Context, now time.Time) error {
	return s.deleteObjects(ctx, raw.Rows, now, func(keep func(time.Time)) error {
		for _, table := range kafka.Tables {
			if err := s.keepFirst(ctx, s.Kafka.Stage(kafka.Writer(table)), keep); err != nil {
				return err
			}
		}
		return nil
	})
}

// keepFirst reports the time of the first uncommitted record, for a topic whose records are in order of time.
func (s *Sweeper) keepFirst(ctx context.Context, consumer kafka.Stage, keep func(time.Time)) error {
	lag, err := s.Kafka.Lag(ctx, s.admin, consumer)
	if !lag.Oldest.IsZero() {
		keep(lag.Oldest)
	}
	return err
}

// keepEach reports the arrival of every uncommitted pointer.
func (s *Sweeper) keepEach(ctx context.Context, consumer kafka.Stage, keep func(time.Time)) error {
	positions, err := kafka.Positions(ctx, s.admin, consumer)
	if err != nil {
		return err
	}
	return s.Kafka.Scan(ctx, consumer.Topic, kafka.Uncommitted(positions), func(records []*kgo.Record) error {
		for _, record := range records {
			var p avro.Pointer
			if err := avro.Pointers.Decode(record.Value, &p); errors.Is(err, avro.ErrUnknownSchema) {
				return err
			} else if err == nil {
				keep(p.Arrival.Std())
			}
		}
		return nil
	})
}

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
	cuts, deleted := kadm.Offsets{}, int64(0)
	for partition, at := range positions {
		cut := at.Committed
		if keep > 0 {
			cut = min(cut, fresh[partition])
		}
		if cut == at.End && cut > at.Start {
			if fresh[partition] < at.End {
				cut--
			} else if err := kafka.Send(s.client, &kgo.Record{Topic: consumer.Topic, Partition: partition, Timestamp: now})(ctx); err != nil {
				return err
			}
		}
		if cut > at.Start {
			cuts.AddOffset(consumer.Topic, partition, cut, -1)
			deleted += cut - at.Start
		}
	}
	if deleted == 0 {
		return nil
	}
	answers, err := s.admin.DeleteRecords(ctx, cuts)
	if err = errors.Join(err, answers.Error()); err != nil {
		return fmt.Errorf("delete records of %s: %w", consumer.Topic, err)
	}
	s.records.Add(float64(deleted))
	return nil
}

// deleteObjects deletes the hours of an area that ended before limit, and before any time that needed reports.
func (s *Sweeper) deleteObjects(ctx context.Context, area string, limit time.Time, needed func(keep func(time.Time)) error) error {
	folder := s.Raw.Folder(area)
	firstKept := func() string { return folder + limit.Add(-margin).UTC().Format(raw.HourLayout) }
	asked := false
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
		// Asking may mean reading a backlog, so it waits until there is something to delete.
		if key < firstKept() && !asked {
			asked = true
			if err := needed(func(at time.Time) {
				if at.Before(limit) {
					limit = at
				}
			}); err != nil {
				return err
			}
		}
		if key >= firstKept() {
			break
		}
		if expired = append(expired, key); len(expired) == deleteBatch {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}
