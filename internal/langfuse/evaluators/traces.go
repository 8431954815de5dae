package evaluators

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/langfuse/bullmq"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// With the options that Langfuse gives these jobs. Their delay lets the rest of a trace arrive.
var (
	traceQueue   = &bullmq.Queue{Name: "trace-upsert", Delay: 30 * time.Second, Attempts: 2, Backoff: 5 * time.Second, KeepCompleted: 100, KeepFailed: 100_000}
	runItemQueue = &bullmq.Queue{Name: "dataset-run-item-upsert-queue", Delay: 30 * time.Second, Attempts: 5, Backoff: 5 * time.Second, KeepFailed: 10_000}
)

// jobID is the same for every delivery of a notice.
func jobID(n *avro.Notice) string {
	return uuid.NewSHA1(uuid.Nil, fmt.Append(nil, entryOf(n))).String()
}

func keyOf(n *avro.Notice, kind string) entity.Key {
	return entity.Key{ProjectID: n.ProjectID, Kind: kind, ID: n.TraceID}
}

// queueTraces adds a job for each trace, but not in a project of which Langfuse's worker has just said that it has no use for them.
func (s *Stage) queueTraces(ctx context.Context, notices []*avro.Notice) error {
	latest, unwanted := map[entity.Key]*avro.Notice{}, map[string]bool{}
	for _, n := range notices {
		if _, asked := unwanted[n.ProjectID]; !asked {
			// BullMQ puts a colon after the prefix. Langfuse's own keys have none.
			flag := s.Queues.Prefix + "langfuse:eval:no-trace-and-dataset-job-configs:" + n.ProjectID
			set, err := s.Queues.Redis.Exists(ctx, flag).Result()
			if err != nil {
				return fmt.Errorf("ask Redis: %w", err)
			}
			unwanted[n.ProjectID] = set > 0
		}
		if !unwanted[n.ProjectID] {
			latest[keyOf(n, avro.KindTrace)] = n
		}
	}
	return eachRow(ctx, s, slices.Collect(maps.Keys(latest)), func(traces []*row.Trace) error {
		var jobs []bullmq.Job
		for _, t := range traces {
			id := jobID(latest[entity.Key{ProjectID: t.ProjectID, Kind: avro.KindTrace, ID: t.ID}])
			jobs = append(jobs, newJob(traceQueue, id, "trace-upsert", "trace-upsert", map[string]any{
				"projectId": t.ProjectID, "traceId": t.ID, "exactTimestamp": iso(t.Timestamp), "traceEnvironment": t.Environment,
			}))
		}
		return s.add(ctx, jobs)
	})
}

func (s *Stage) queueRunItems(ctx context.Context, notices []*avro.Notice) error {
	keys := make([]entity.Key, len(notices))
	for i, n := range notices {
		keys[i] = keyOf(n, avro.KindTrace)
	}
	summaries, err := state.Summaries(ctx, s.ClickHouse, keys)
	if err != nil {
		return err
	}
	var jobs []bullmq.Job
	for i, n := range notices {
		for _, summary := range summaries[entity.LinksOf(keys[i])] {
			var link entity.Link
			if entity.Links.Decode(summary.Data, &link) != nil || link.Arrival != n.Version {
				continue
			}
			payload := map[string]any{"projectId": n.ProjectID, "datasetItemId": link.ItemID, "datasetItemValidFrom": iso(link.ItemVersion), "traceId": n.TraceID}
			if link.ObservationID != "" {
				payload["observationId"] = link.ObservationID
			}
			jobs = append(jobs, newJob(runItemQueue, jobID(n), "dataset-run-item-upsert", "dataset-run-item-upsert", payload))
		}
	}
	return s.add(ctx, jobs)
}
