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

	"golang.org/x/sync/semaphore"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/jobs"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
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
	// firstReload is how long after it has taken over a leader first reads the open requests again.
	firstReload = 15 * time.Second
)

// Config is what a purger works with.
type Config struct {
	*deletion.Service
	Stores
	Media   Media
	Monitor *stage.Monitor
	// FindGaps, if set, files in the catalog whatever Kafka and ClickHouse have lost by now.
	FindGaps func(context.Context) error
	// EraseAfter is how long after a request its bytes are erased.
	EraseAfter time.Duration
}

// Purger carries out the requests. Only one should lead at a time.
type Purger struct {
	Config
	metrics  metrics
	pageSize int
	// rewriting lets one erasure at a time read, change and write back an object.
	rewriting *semaphore.Weighted
}

// New registers the purger's metrics.
func New(config Config) *Purger {
	return &Purger{
		Config:    config,
		metrics:   newMetrics(config.Monitor),
		pageSize:  defaultPageSize,
		rewriting: semaphore.NewWeighted(1),
	}
}

// SubmitRecords handles the topic in which the first release has left the deletions that it had not erased.
func (p *Purger) SubmitRecords(ctx context.Context, batch []*stage.PartitionBatch) (stage.Pending, error) {
	for _, partition := range batch {
		for _, record := range partition.Records {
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

// leader is a purger during one unbroken period of leading.
type leader struct {
	*Purger
	queue *queue
	// expired is the last cut that has been requested for each project. Only submitRetentions uses it.
	expired map[string]row.Time
}

// Run carries out requests until ctx ends.
func (p *Purger) Run(ctx context.Context) {
	defer p.metrics.reset()
	l := &leader{Purger: p, queue: newQueue(), expired: map[string]row.Time{}}
	load := func() error {
		return p.Monitor.Retry(ctx, "read the open deletions", func() error { return l.load(ctx) })
	}
	if load() != nil {
		return
	}
	var loops []jobs.Step
	every := func(interval time.Duration, action string, do func(context.Context) error) {
		// The loops are a little out of step, so that they do not all call the stores at the same instant.
		interval += time.Duration(len(loops)) * time.Microsecond
		loops = append(loops, jobs.Step{Action: action, Interval: interval, FailurePause: failurePause, Do: do})
	}
	every(serverInterval, "take in deletions", l.admit)
	every(serverInterval, "request a retention", l.submitRetentions)
	every(serverInterval, "read the stages' offsets", l.watchStages)
	every(serverInterval, "look for old parts", l.watchLeftovers)
	every(serverInterval, "report on deletions", l.report)
	every(restoreInterval, "compare deletions with the bucket", l.compareWithBucket)
	for _, s := range p.steps() {
		// Requests that have failed are retried apart, so that not even a slow failure holds up the others.
		every(memoryInterval, s.action, func(ctx context.Context) error { return l.advance(ctx, s, false) })
		every(serverInterval, s.action, func(ctx context.Context) error { return l.advance(ctx, s, true) })
	}
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { jobs.Repeat(ctx, p.Monitor, loop) })
		pace.Sleep(ctx, time.Microsecond)
	}
	// An earlier leader that was frozen may wake at any time, and write a request before it learns of us. The pause
	// doubles, because that grows ever less likely and a day's requests can be many.
	for pause := firstReload; pace.Sleep(ctx, pause); pause *= 2 {
		_ = load() // It fails only when ctx has ended.
	}
	running.Wait()
}

// load brings the queue in line with the open requests in the bucket.
func (l *leader) load(ctx context.Context) error {
	unreadable, err := l.Journal().EachPage(ctx, deletion.Open, func(page []*deletion.Request) error {
		for _, request := range page {
			l.queue.add(request)
		}
		return nil
	})
	l.queue.setUnreadable(deletion.Open, unreadable)
	return err
}

// admit queues the new requests.
func (l *leader) admit(ctx context.Context) error {
	admitOne := func(request *deletion.Request) error {
		// An earlier attempt may have got this far. The open request has its progress then, and the inbox's has none.
		if !l.queue.has(request.ID) {
			if err := l.Journal().Put(ctx, deletion.Open, request); err != nil {
				return err
			}
			l.queue.add(request)
		}
		return l.Journal().Remove(ctx, deletion.Inbox, request)
	}
	unreadable, err := l.Journal().EachPage(ctx, deletion.Inbox, func(page []*deletion.Request) error {
		return inParallel(page, admitOne)
	})
	l.queue.setUnreadable(deletion.Inbox, unreadable)
	return err
}

func (l *leader) compareWithBucket(ctx context.Context) error {
	if err := l.Sync(ctx); err != nil {
		return err
	}
	if err := l.CatchUp(ctx); err != nil {
		return err
	}
	if err := l.resubmitRestores(ctx); err != nil {
		return err
	}
	ids, err := l.Tables.IDs(ctx)
	if err != nil {
		return err
	}
	return l.NoteTables(ctx, ids)
}

// resubmitRestores makes up for a process that has held a project's reads, and has died before it could submit the
// request that lets them go on.
func (l *leader) resubmitRestores(ctx context.Context) error {
	underWay := map[string]bool{}
	l.queue.each(func(e *entry) {
		if e.Origin == deletion.OriginRestore && e.Removed == 0 {
			underWay[e.ProjectID] = true
		}
	})
	restored := l.Catalog.Deletions.Restored
	for _, projectID := range restored.IDs() {
		since, held := restored.Get(projectID)
		if !held || underWay[projectID] || time.Since(since) < restoreInterval {
			continue
		}
		if _, err := l.SubmitRestore(ctx, projectID); err != nil {
			return err
		}
	}
	return nil
}

// submitRetentions has each project's old data deleted, whenever another day of it has expired.
func (l *leader) submitRetentions(ctx context.Context) error {
	for _, projectID := range l.Catalog.Deletions.Retention.IDs() {
		through := l.Expired(projectID)
		if through <= 0 || through == l.expired[projectID] {
			continue
		}
		target := deletion.NewTarget(avro.KindProject, "", through)
		request := deletion.NewRequest(projectID, deletion.OriginRetention, target)
		request.Repeat = true
		if err := l.Submit(ctx, request); err != nil {
			return err
		}
		l.expired[projectID] = through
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
	tasks := make([]*task, len(requests))
	for i, submitted := range requests {
		// Only the leader may change a submitted request. What we match goes into a copy with an id of its own.
		own := deletion.NewRequest(submitted.ProjectID, submitted.Origin, submitted.Targets...)
		own.Repeat = true
		tasks[i] = newTask(own, progress{})
	}
	purger := &Purger{Config: config, pageSize: defaultPageSize}
	r := &round{Purger: purger, tasks: tasks, retrying: true, save: config.Submit}
	return r.removeStep(ctx)
}
