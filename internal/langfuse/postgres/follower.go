package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// FollowInterval is how often Follow should be called.
const FollowInterval = 2 * time.Second

// Follower passes on what people do in Langfuse, so that nothing of ours undoes it or keeps deleted bytes.
//
// A deletion cannot be taken back, so it needs a record of Langfuse's. A missing row is no such record.
// The follower keeps no cursor: it starts by reading the records again, and leaves out what is marked already.
type Follower struct {
	*deletion.Service
	Kafka      *kafka.Cluster
	Client     *kgo.Client
	ClickHouse *clickhouse.Client
	Pool       *pgxpool.Pool
	Monitor    *stage.Monitor
	// Retention is that of raw events. What was done before it cannot be undone by a replay.
	Retention time.Duration

	// horizon is the time of the oldest record that is read.
	horizon                   time.Time
	pending                   pendingTail
	flagLog, scoreLog, runLog auditTail
	selectionLog              auditTail
	selections                []*selection
	runDeletions              []runDeletion
}

// Follow passes on what is new since the last call. One kind of record that fails holds up no other.
func (f *Follower) Follow(ctx context.Context) error {
	if f.horizon.IsZero() {
		f.horizon = time.Now().Add(-f.Retention - 24*time.Hour)
		f.pending = pendingTail{horizon: f.horizon}
		f.flagLog = auditTail{condition: flagEntries, since: f.horizon}
		f.scoreLog = auditTail{condition: scoreDeletions, since: f.horizon}
		f.runLog = auditTail{condition: runDeletions, since: f.horizon}
		f.selectionLog = auditTail{condition: selectionDeletions, since: f.horizon}
	}
	return errors.Join(
		f.flagLog.read(ctx, f.Pool, func(entries []auditEntry) error { return f.recheck(ctx, entries) }),
		f.followProjects(ctx),
		f.followTraces(ctx),
		f.scoreLog.read(ctx, f.Pool, func(entries []auditEntry) error { return f.followScores(ctx, entries) }),
		f.followRuns(ctx),
		f.followSelections(ctx),
	)
}

// recheck has the processor write the rows of edited traces again. Langfuse has changed those that were stored, but
// not one that was on its way to ClickHouse, or that propagation was copying.
func (f *Follower) recheck(ctx context.Context, entries []auditEntry) error {
	traces := make([]deletion.Trace, len(entries))
	for i, entry := range entries {
		traces[i] = entry.trace()
	}
	skipped, err := f.Deleted(ctx, traces)
	if err != nil {
		return err
	}
	var records []*kgo.Record
	for _, trace := range traces {
		if skipped[trace] || !isID(trace.ID) {
			continue
		}
		skipped[trace] = true
		for _, p := range entity.RecheckPointers(trace.ProjectID, trace.ID, row.TimeOf(time.Now())) {
			records = append(records, &kgo.Record{
				Topic: f.Kafka.Pointers(), Partition: kafka.ByKey,
				Key: kafka.RecordKey(p.ProjectID, p.EntityID), Value: avro.Pointers.Append(nil, &p),
			})
		}
	}
	return kafka.Send(f.Client, records...)(ctx)
}

// isID reports whether an entity of ours can have the id. Langfuse records whatever its caller names.
func isID(id string) bool { return id != "" && len(id) <= deletion.MaxIDBytes }
