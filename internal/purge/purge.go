// Package purge carries out orders to delete: it removes the rows at once, and the bytes later and in bulk.
//
// Each step follows the topic of orders as a group of its own, and may be repeated, so its offset is its whole state.
package purge

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/clickhouse"
	"github.com/tracefold/tracefold/internal/deletion"
	"github.com/tracefold/tracefold/internal/kafka"
	"github.com/tracefold/tracefold/internal/media"
	"github.com/tracefold/tracefold/internal/pace"
	"github.com/tracefold/tracefold/internal/raw"
	"github.com/tracefold/tracefold/internal/row"
	"github.com/tracefold/tracefold/internal/stage"
)

const (
	// DefaultEraseAfter gathers a day's orders, because erasing reads all pointers and rewrites parts of tables.
	DefaultEraseAfter = 24 * time.Hour
	// MaxEraseAfter leaves two rounds within seven days: an order's own record may go only with the next one.
	MaxEraseAfter = 3 * DefaultEraseAfter
	// recheckAfter outlasts an insert that was under way when the order's markers were written.
	recheckAfter = 10 * time.Second

	interval, failurePause = 500 * time.Millisecond, 5 * time.Second
)

// Config is what a purger works with.
type Config struct {
	*deletion.Service
	Raw        raw.Store
	Media      *media.Store
	Monitor    *stage.Monitor
	EraseAfter time.Duration
}

// Purger runs in one process at a time. Two at once do no harm.
type Purger struct {
	Config
	admin *kadm.Client
	age   *prometheus.GaugeVec
	// expired is how far each project's retention has been ordered.
	expired map[string]row.Time
}

// New registers the purger's metrics.
func New(config Config) *Purger {
	return &Purger{Config: config, admin: kadm.NewClient(config.Client), expired: map[string]row.Time{},
		age: config.Monitor.Metrics.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tracefold_deletion_due_timestamp_seconds", Help: "When a step was or will be due for its oldest open order. Absent if it has none.",
		}, []string{"step"}),
	}
}

// step acts on the orders that are old enough.
type step struct {
	kafka.Stage
	after time.Duration
	// act is given the offsets of orders, of which the first is due, and returns the offset that it has reached.
	act func(context.Context, kafka.Range) (int64, error)
	// due is when the oldest open order will be. Until then the topic need not be read.
	due time.Time
}

// Run purges until ctx ends, whenever leads says that it is this process's turn.
func (p *Purger) Run(ctx context.Context, leads func() bool) {
	var running sync.WaitGroup
	every := func(action string, do func(context.Context) error) {
		running.Go(func() {
			for pause := interval; pace.Sleep(ctx, pause); {
				if pause = interval; !leads() {
					p.age.Reset()
				} else if err := do(ctx); err != nil && ctx.Err() == nil {
					p.Monitor.Failed(action, errors.New(clickhouse.Redact(err)))
					pause = failurePause
				}
			}
		})
	}
	every("order a retention", p.expire)
	for _, s := range []*step{
		{Stage: p.Kafka.Deletion(), act: p.deleteOlderThan(0)},
		{Stage: p.Kafka.Recheck(), after: recheckAfter, act: p.deleteOlderThan(recheckAfter)},
		{Stage: p.Kafka.Erasure(), after: max(p.EraseAfter, recheckAfter), act: p.erase},
	} {
		every("finish a "+s.Name, func(ctx context.Context) error { return p.advance(ctx, s) })
	}
	running.Wait()
}

// expire orders each project's old data deleted, whenever another day of it has expired.
func (p *Purger) expire(ctx context.Context) error {
	for _, projectID := range p.Catalog.Deletions.Retained() {
		if through := p.Expired(projectID); through != p.expired[projectID] && through > 0 {
			if err := p.Order(ctx, avro.Deletion{ProjectID: projectID, Targets: []avro.Target{{Kind: avro.KindProject, Through: through}}}); err != nil {
				return err
			}
			p.expired[projectID] = through
		}
	}
	return nil
}

func (p *Purger) advance(ctx context.Context, s *step) error {
	if !s.due.IsZero() {
		p.age.WithLabelValues(s.Name).Set(float64(s.due.Unix()))
	}
	if time.Now().Before(s.due) {
		return nil
	}
	positions, err := kafka.Positions(ctx, p.admin, s.Stage)
	if err != nil {
		return err
	}
	open := kafka.Uncommitted(positions)[0]
	s.due = time.Time{}
	reached, err := p.read(ctx, open, func(at time.Time) bool {
		s.due = at.Add(s.after)
		return false
	}, nil)
	if err == nil && s.due.IsZero() {
		p.age.DeleteLabelValues(s.Name)
	} else if err == nil && time.Now().After(s.due) {
		p.age.WithLabelValues(s.Name).Set(float64(s.due.Unix()))
		reached, err = s.act(ctx, open)
	}
	if reached > open.From {
		offsets := kadm.Offsets{}
		offsets.AddOffset(s.Topic, 0, reached, -1)
		err = errors.Join(err, p.admin.CommitAllOffsets(ctx, s.Group, offsets))
	}
	return err
}

var errTooYoung = errors.New("the order is not due")

// read calls each with the targets of some orders at a time, by project, up to the first order that is not ripe.
// It returns the offset up to which that has succeeded.
func (p *Purger) read(ctx context.Context, open kafka.Range, ripe func(time.Time) bool, each func(projectID string, targets []avro.Target) error) (reached int64, err error) {
	reached = open.From
	err = p.Kafka.Scan(ctx, p.Kafka.Deletions(), map[int32]kafka.Range{0: open}, func(records []*kgo.Record) (young error) {
		targets, next := map[string][]avro.Target{}, reached
		for _, record := range records {
			var order avro.Deletion
			if err := avro.Deletions.Decode(record.Value, &order); errors.Is(err, avro.ErrUnknownSchema) {
				return err
			} else if err == nil && !ripe(record.Timestamp) {
				young = errTooYoung
				break
			} else if err == nil {
				targets[order.ProjectID] = append(targets[order.ProjectID], order.Targets...)
			}
			next = record.Offset + 1
		}
		for projectID, own := range targets {
			if err := each(projectID, own); err != nil {
				return err
			}
		}
		reached = next
		return young
	})
	if errors.Is(err, errTooYoung) {
		err = nil
	}
	return reached, err
}

func olderThan(age time.Duration) func(time.Time) bool {
	return func(at time.Time) bool { return time.Since(at) >= age }
}

func (p *Purger) deleteOlderThan(age time.Duration) func(context.Context, kafka.Range) (int64, error) {
	return func(ctx context.Context, open kafka.Range) (int64, error) {
		// The catalog has heard of a project before its first order.
		if err := p.Catalog.Sync(ctx); err != nil {
			return open.From, err
		}
		return p.read(ctx, open, olderThan(age), func(projectID string, targets []avro.Target) error { return p.delete(ctx, projectID, targets) })
	}
}
