// Package purge carries out requests to delete. Each request takes these steps, any of which may be repeated:
//
//  1. Removal finds what the request matches, writes markers for that, and deletes the rows.
//  2. The last check does so again, once the writers and propagation have committed all that they had been sent by
//     then. It is repeated until it finds nothing.
//  3. Erasure overwrites raw events and has ClickHouse rewrite parts, until a search finds none of the bytes.
//  4. Closing waits until the servers have let go of the old parts and records, and takes the ids out of the request.
//
// Every step has its own goroutine and takes many requests at once, of any projects. The journal in the bucket is the
// whole state, so another process can take over at any moment.
package purge

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

const (
	// DefaultEraseAfter gathers a day's requests, because erasing reads all pointers and rewrites parts of tables.
	DefaultEraseAfter = 24 * time.Hour
	// MaxEraseAfter leaves time for a second round within the seven days for which pointers are kept.
	MaxEraseAfter = 3 * DefaultEraseAfter

	// memoryInterval paces the loops that only look at memory until they have work, and serverInterval the others.
	memoryInterval = 100 * time.Millisecond
	serverInterval = time.Second
	// restoreInterval is how often ClickHouse is compared with the bucket while nothing else does so.
	restoreInterval = 5 * time.Second
	failurePause    = 5 * time.Second
)

// Config is what a purger works with.
type Config struct {
	*deletion.Service
	Media      *media.Store
	Monitor    *stage.Monitor
	EraseAfter time.Duration
}

// Purger works in one process at a time: the one that owns the only partition of the topic of deletions.
type Purger struct {
	Config
	admin   *kadm.Client
	metrics metrics
	// rewriting lets one erasure at a time read, change and write back an object.
	rewriting sync.Mutex
}

// New registers the purger's metrics.
func New(config Config) *Purger {
	return &Purger{Config: config, admin: kadm.NewClient(config.Client), metrics: newMetrics(config.Monitor)}
}

// Leads reports whether this process is the one that purges. That does not depend on any stage of the pipeline.
func (p *Purger) Leads() bool { return p.Monitor.Leads() }

// Run takes part in the election, and purges whenever this process leads, until ctx ends.
func (p *Purger) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { p.joinGroup(ctx) })
	for range pace.Every(ctx, memoryInterval) {
		if p.Leads() {
			p.Lead(ctx)
		}
	}
}

// joinGroup also reads the topic, in which the first release has left the deletions that it had not erased.
func (p *Purger) joinGroup(ctx context.Context) {
	stage.Loop{
		Cluster: p.Kafka,
		Stage:   p.Kafka.Deletion(),
		Monitor: p.Monitor,
		Tuning:  stage.Tuning{Bytes: 1 << 20, Items: 1000, Interval: memoryInterval},
		Weigh:   func(r *kgo.Record) stage.Weight { return stage.Weight{Bytes: len(r.Value), Items: 1} },
		Batching: func(t stage.Tuning) stage.Batching {
			return stage.Batching{Full: t.Full(), Linger: t.Interval, InFlight: t.Bytes}
		},
		NewHandler: func(context.Context, *kgo.Client) (stage.Handler, error) { return p.SubmitRecords, nil },
	}.Run(ctx)
}

func (p *Purger) SubmitRecords(ctx context.Context, batch []*stage.PartitionBatch) (stage.Pending, error) {
	for _, part := range batch {
		for _, record := range part.Records {
			err := p.Monitor.Retry(ctx, "move a deletion to the bucket", func() error {
				err := p.SubmitRecord(ctx, record)
				if errors.Is(err, avro.ErrCorrupt) || errors.Is(err, deletion.ErrInvalid) {
					p.Monitor.Log.Error("passed over a record that is no deletion", "offset", record.Offset)
					return nil
				}
				return err
			})
			if err != nil {
				return stage.Pending{}, err
			}
		}
	}
	return stage.Pending{}, nil
}

// term is one unbroken period of leading.
type term struct {
	*Purger
	queue *queue
	// expired is how far each project's retention has been requested. Only submitRetentions uses it.
	expired map[string]row.Time
}

// Lead returns when ctx ends or another process leads.
func (p *Purger) Lead(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer p.metrics.reset()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		defer cancel()
		for p.Leads() && pace.Sleep(ctx, memoryInterval) {
			continue
		}
	})

	t := &term{Purger: p, queue: newQueue(), expired: map[string]row.Time{}}
	if err := p.Monitor.Retry(ctx, "read the open deletions", func() error { return t.load(ctx) }); err != nil {
		return
	}
	every := func(interval time.Duration, action string, do func(context.Context) error) {
		running.Go(func() { p.repeat(ctx, interval, action, do) })
	}
	every(serverInterval, "take in deletions", t.admit)
	every(serverInterval, "request a retention", t.submitRetentions)
	every(serverInterval, "read the stages' offsets", t.watchStages)
	every(serverInterval, "look for old parts", t.watchLeftovers)
	every(serverInterval, "report on deletions", t.report)
	every(restoreInterval, "compare deletions with the bucket", t.compareWithBucket)
	for _, s := range t.steps() {
		// Requests that have failed are retried apart, so that not even a slow failure holds up the others.
		every(memoryInterval, s.action, func(ctx context.Context) error { return t.advance(ctx, s, false) })
		every(serverInterval, s.action, func(ctx context.Context) error { return t.advance(ctx, s, true) })
	}
}

func (p *Purger) repeat(ctx context.Context, interval time.Duration, action string, do func(context.Context) error) {
	for ctx.Err() == nil {
		pause := interval
		if err := do(ctx); err != nil && ctx.Err() == nil {
			p.Monitor.Failed(action, errors.New(clickhouse.Redact(err)))
			pause = failurePause
		}
		pace.Sleep(ctx, pause)
	}
}

func (t *term) load(ctx context.Context) error {
	unreadable, err := t.Journal().Each(ctx, deletion.Open, func(r *deletion.Request) error {
		t.queue.add(r)
		return nil
	})
	t.queue.setUnreadable(deletion.Open, unreadable)
	return err
}

func (t *term) admit(ctx context.Context) error {
	unreadable, err := t.Journal().Each(ctx, deletion.Inbox, func(r *deletion.Request) error {
		if err := t.Journal().Admit(ctx, r); err != nil {
			return err
		}
		t.queue.add(r)
		return nil
	})
	t.queue.setUnreadable(deletion.Inbox, unreadable)
	return err
}

func (t *term) compareWithBucket(ctx context.Context) error {
	if err := t.Sync(ctx); err != nil {
		return err
	}
	return t.CatchUp(ctx)
}

// submitRetentions has each project's old data deleted, whenever another day of it has expired.
func (t *term) submitRetentions(ctx context.Context) error {
	for _, projectID := range t.Catalog.Deletions.Retention.IDs() {
		through := t.Expired(projectID)
		if through <= 0 || through == t.expired[projectID] {
			continue
		}
		r := deletion.NewRequest(projectID, deletion.OriginRetention, deletion.NewTarget(avro.KindProject, "", through))
		r.Repeat = true
		if err := t.Submit(ctx, r); err != nil {
			return err
		}
		t.expired[projectID] = through
	}
	return nil
}

// Restore brings the catalog and the markers up to the bucket, and removes the rows that a restored ClickHouse has
// brought back. It needs no running stage, and can be repeated. The next purger to lead erases what it has removed.
func Restore(ctx context.Context, config Config) error {
	requests, err := config.Restore(ctx)
	if err != nil {
		return err
	}
	jobs := make([]*job, len(requests))
	for i, r := range requests {
		// The submitted request is the leader's to change. What we match goes into a copy under an id of its own.
		own := deletion.NewRequest(r.ProjectID, r.Origin, r.Targets...)
		own.Repeat = true
		jobs[i] = newJob(own, progress{})
	}
	r := &round{Purger: &Purger{Config: config}, jobs: jobs, retrying: true, store: config.Submit}
	return r.removeAll(ctx)
}
