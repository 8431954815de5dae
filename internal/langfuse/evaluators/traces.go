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
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// These queues have the options that Langfuse gives them. The delay lets the rest of a trace arrive.
var (
	traceQueue = &bullmq.Queue{
		Name:          "trace-upsert",
		Delay:         30 * time.Second,
		Attempts:      2,
		Backoff:       5 * time.Second,
		KeepCompleted: 100,
		KeepFailed:    100_000,
	}
	runItemQueue = &bullmq.Queue{
		Name:       "dataset-run-item-upsert-queue",
		Delay:      30 * time.Second,
		Attempts:   5,
		Backoff:    5 * time.Second,
		KeepFailed: 10_000,
	}
)

// jobID is the same for every delivery of an evaluation.
func jobID(evaluation avro.Evaluation) string {
	return uuid.NewSHA1(uuid.Nil, fmt.Append(nil, idOf(evaluation))).String()
}

// queueTraces adds one job for each trace, in the projects that may have an evaluator for traces.
func (s *Stage) queueTraces(ctx context.Context, evaluations []avro.Evaluation) error {
	hasNoEvaluators := map[string]bool{}
	latest := map[entity.Key]avro.Evaluation{}
	for _, evaluation := range evaluations {
		project := evaluation.ProjectID
		if _, isKnown := hasNoEvaluators[project]; !isKnown {
			// Langfuse's worker sets this key for a few minutes when it finds no such evaluator. Unlike BullMQ's
			// keys, Langfuse's own have no colon after the prefix.
			key := s.Queues.Prefix + "langfuse:eval:no-trace-and-dataset-job-configs:" + project
			count, err := s.Queues.Redis.Exists(ctx, key).Result()
			if err != nil {
				return fmt.Errorf("read from Redis: %w", err)
			}
			hasNoEvaluators[project] = count > 0
		}
		if !hasNoEvaluators[project] {
			latest[traceKey(project, evaluation.TraceID)] = evaluation
		}
	}
	return s.readTraces(ctx, slices.Collect(maps.Keys(latest)), func(traces []row.Trace) error {
		var jobs []bullmq.Job
		for _, trace := range traces {
			id := jobID(latest[traceKey(trace.ProjectID, trace.ID)])
			jobs = append(jobs, newJob(traceQueue, id, "trace-upsert", "trace-upsert", map[string]any{
				"projectId":        trace.ProjectID,
				"traceId":          trace.ID,
				"exactTimestamp":   isoTime(trace.Timestamp),
				"traceEnvironment": trace.Environment,
			}))
		}
		return s.addJobs(ctx, jobs)
	})
}

// queueRunItems adds a job for the dataset run item that each evaluation's request brought.
func (s *Stage) queueRunItems(ctx context.Context, evaluations []avro.Evaluation) error {
	traces := make([]entity.Key, len(evaluations))
	for i, evaluation := range evaluations {
		traces[i] = traceKey(evaluation.ProjectID, evaluation.TraceID)
	}
	summaries, err := s.tables.Summaries(ctx, traces)
	if err != nil {
		return err
	}
	var jobs []bullmq.Job
	for i, evaluation := range evaluations {
		for _, summary := range summaries[entity.LinksOf(traces[i])] {
			var link entity.Link
			if entity.Links.Decode(summary.Data, &link) == nil && link.Arrival == evaluation.Arrival {
				jobs = append(jobs, runItemJob(evaluation, link))
			}
		}
	}
	return s.addJobs(ctx, jobs)
}

func runItemJob(evaluation avro.Evaluation, link entity.Link) bullmq.Job {
	payload := map[string]any{
		"projectId":            evaluation.ProjectID,
		"traceId":              evaluation.TraceID,
		"datasetItemId":        link.ItemID,
		"datasetItemValidFrom": isoTime(link.ItemVersion),
	}
	if link.ObservationID != "" {
		payload["observationId"] = link.ObservationID
	}
	return newJob(runItemQueue, jobID(evaluation), "dataset-run-item-upsert", "dataset-run-item-upsert", payload)
}
