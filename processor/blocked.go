package processor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/fence"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// A lane's batches finish in order, so one that waited for a writer in trouble would soon stop all tables. The
// processor therefore stops waiting: it holds the pointers behind the rows that are not stored, and commits the batch.
// Until that writer has passed those rows, no state of its table can be trusted, so all further pointers for the table
// are held too.
//
// While ClickHouse does not answer or no writer commits, nothing is gained by that, and the backlog stays in the lanes.

const (
	// probeTimeout is how long ClickHouse, or a writer, may take to show that it works.
	probeTimeout = 2 * time.Second
	// probeInterval is how soon they are asked again while all tables are in trouble.
	probeInterval = 10 * time.Second
	// readAttempts is how often a read of one table is tried before its jobs are held.
	readAttempts = 3
)

// blockedTables has the records that the processor has stopped waiting for. It is safe for concurrent use.
type blockedTables struct {
	mu sync.Mutex
	// last has the offset of the last such record on each route.
	last map[route]int64
}

func (b *blockedTables) add(to route, offset int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.last == nil {
		b.last = map[route]int64{}
	}
	b.last[to] = max(b.last[to], offset)
}

// remove forgets a route whose writer has passed an offset, unless a later record has been added.
func (b *blockedTables) remove(to route, offset int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.last[to] == offset {
		delete(b.last, to)
	}
}

func (b *blockedTables) records() map[route]int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.last)
}

func (b *blockedTables) tables() []string { return tablesOf(b.records()) }

// tablesOf returns the tables of some routes, each once and in a fixed order.
func tablesOf(routes map[route]int64) (tables []string) {
	for to := range routes {
		tables = append(tables, to.table)
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}

// settle waits until a shipment is stored. It holds the pointers of those of its jobs whose table is blocked instead.
func (h *handler) settle(ctx context.Context, sent *shipment, jobs []*job) error {
	blocked, err := h.awaitStored(ctx, sent)
	if err != nil || len(blocked) == 0 {
		return err
	}
	return h.passOn(writingTo(blocked, ongoing(jobs)), h.Kafka.Held())(ctx)
}

// unblockTables forgets the records that their writers have passed at last.
func (h *handler) unblockTables(ctx context.Context) error {
	before := h.blocked.records()
	unstored := maps.Clone(before)
	tables := tablesOf(before)
	for _, table := range tables {
		if _, err := h.removeStored(ctx, table, unstored); err != nil {
			return err
		}
	}
	for to, offset := range before {
		if _, isLeft := unstored[to]; !isLeft {
			h.blocked.remove(to, offset)
		}
	}
	for _, table := range tables {
		if !slices.Contains(h.blocked.tables(), table) {
			h.Monitor.Log.Info("a table is written again, so its held events go on", "table", table)
		}
	}
	return nil
}

// isBlocked reports whether to stop waiting for a table's writer.
func (h *handler) isBlocked(ctx context.Context, table string, writer *writerProgress) bool {
	if slices.Contains(h.blocked.tables(), table) {
		return true
	}
	if time.Since(writer.probedAt) < probeInterval {
		return false
	}
	if time.Since(writer.movedAt) < h.Limits.BlockedAfter && !h.WriterIsDown(table) {
		return false
	}
	if !h.clickHouseAnswers(ctx) || !h.anotherWriterWorks(ctx, table) {
		writer.probedAt = time.Now()
		return false
	}
	h.Monitor.Log.Warn("a table is not being written, so its events are held while the others go on", "table", table)
	return true
}

func (h *handler) clickHouseAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := h.Tables.States(ctx, []entity.Key{{}})
	return err == nil
}

// anotherWriterWorks sends an empty change to the other tables, and reports whether any writer commits it in time.
func (h *handler) anotherWriterWorks(ctx context.Context, except string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	empty := avro.Changes.Append(nil, fence.Unowned())
	others := slices.DeleteFunc(slices.Clone(kafka.Tables), func(table string) bool { return table == except })
	probes := make([]*kgo.Record, len(others))
	for i, table := range others {
		probes[i] = &kgo.Record{Topic: h.Kafka.Rows(table), Value: empty}
	}
	if kafka.Send(h.producer, probes...)(ctx) != nil {
		return false
	}
	for pace.Sleep(ctx, lastPoll) {
		for i, table := range others {
			commits, err := h.commits(ctx, h.Kafka.Stage(kafka.Writer(table)))
			if err == nil && commits[probes[i].Partition].Offset > probes[i].Offset {
				return true
			}
		}
	}
	return false
}

// readTable calls read, which reads one table for some jobs, until it succeeds. If nothing at all can be read of that
// table while ClickHouse answers other queries, the jobs are held instead. They are released by the same probe.
func (h *handler) readTable(ctx context.Context, b *batchWork, action string, jobs []*job, read func() error) error {
	attempts := 0
	return h.Monitor.Retry(ctx, action, func() error {
		err := read()
		attempts++
		if err == nil || attempts < readAttempts {
			return err
		}
		if h.Tables.Probe(ctx, jobs[0].key.Table()) == nil || !h.clickHouseAnswers(ctx) {
			return err
		}
		b.pending.add(h.passOn(jobs, h.Kafka.Held()))
		return nil
	})
}
