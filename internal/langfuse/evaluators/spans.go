package evaluators

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/langfuse/bullmq"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

const concurrentSnapshots = 16

// spanQueues are by the type of the evaluator.
var spanQueues = map[string]*bullmq.Queue{
	"LLM_AS_JUDGE": {Name: "llm-as-a-judge-execution-queue", Attempts: 10, Backoff: time.Second, KeepFailed: 10_000},
	"CODE":         {Name: "code-eval-execution-queue", Attempts: 3, Backoff: 30 * time.Second, KeepFailed: 10_000},
}

// Rule is an assignment that can be evaluated.
type Rule struct {
	postgres.Assignment
	holds func(*row.Event) bool
}

// NewRule says why, if an assignment cannot be evaluated.
func NewRule(a postgres.Assignment) (rule Rule, err error) {
	if spanQueues[a.Type] == nil {
		return rule, fmt.Errorf("its evaluator has the unknown type %s", a.Type)
	}
	f, err := filter.Parse(a.Filter)
	if rule.Assignment = a; err == nil {
		rule.holds, err = filter.ForEvents(f)
	}
	return rule, err
}

// chooses reports whether the rule evaluates a span. No rule evaluates the spans of evaluators, which would never end.
func (r Rule) chooses(e *row.Event) bool {
	isItemRoot := e.ExperimentItemRootSpanID == e.SpanID
	internal := e.Environment == "llm-as-a-judge" || strings.HasPrefix(e.Environment, "langfuse")
	if internal && (!isItemRoot || e.Environment != "langfuse-prompt-experiment") {
		return false
	}
	digest := sha256.Sum256([]byte("langfuse:evaluation-sampling:v1\x00" + e.SpanID))
	sampled := float64(binary.BigEndian.Uint64(digest[:])>>11)/(1<<53) < r.Sampling
	return sampled && (isItemRoot || r.Target != "experiment") && r.holds(e)
}

// executionID is Langfuse's, so that a span which it has evaluated itself is not evaluated again.
func (r Rule) executionID(e *row.Event) string {
	var parts []jsonv.Value
	for _, part := range []string{"observation-eval", r.RuleID, r.ID, e.TraceID, e.SpanID} {
		parts = append(parts, jsonv.NewString(part))
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(jsonv.NewArray(parts...).AppendJSON(nil)))
}

// queueSpans reads back only the spans of projects that have a rule.
func (s *Stage) queueSpans(ctx context.Context, notices []*avro.Notice) error {
	rules := map[string][]Rule{}
	for _, n := range notices {
		rules[n.ProjectID] = nil
	}
	if len(rules) == 0 {
		return nil
	}
	assignments, err := postgres.Assignments(ctx, s.Postgres, slices.Collect(maps.Keys(rules)))
	if err != nil {
		return fmt.Errorf("read the rules: %w", err)
	}
	for _, a := range assignments {
		if rule, err := NewRule(a); err != nil {
			s.unusable.Inc()
		} else {
			rules[a.ProjectID] = append(rules[a.ProjectID], rule)
		}
	}
	notices = slices.DeleteFunc(notices, func(n *avro.Notice) bool { return rules[n.ProjectID] == nil })
	return s.eachSpan(ctx, notices, func(spans []*row.Event) error { return s.evaluate(ctx, rules, spans) })
}

// evaluate writes an execution's row and its span's snapshot before the job that needs them.
func (s *Stage) evaluate(ctx context.Context, rules map[string][]Rule, spans []*row.Event) error {
	type choice struct {
		Rule
		span *row.Event
	}
	chosen, executions := map[string]choice{}, []postgres.Execution{}
	for _, e := range spans {
		for _, rule := range rules[e.ProjectID] {
			if rule.chooses(e) && postgres.Storable(e.TraceID) && postgres.Storable(e.SpanID) {
				id := rule.executionID(e)
				chosen[id] = choice{rule, e}
				executions = append(executions, postgres.Execution{ID: id, ProjectID: e.ProjectID, RuleID: rule.RuleID, TraceID: e.TraceID, SpanID: e.SpanID})
			}
		}
	}
	if len(executions) == 0 {
		return nil
	}
	open, err := postgres.OpenExecutions(ctx, s.Postgres, executions)
	if err != nil {
		return fmt.Errorf("write the executions: %w", err)
	}
	var jobs []bullmq.Job
	var writes errgroup.Group
	writes.SetLimit(concurrentSnapshots)
	snapshots := map[*row.Event]string{}
	for id := range open {
		c := chosen[id]
		if snapshots[c.span] == "" {
			key := s.Raw.SnapshotKey(c.ProjectID, c.span.TraceID, c.span.SpanID, time.Now())
			snapshots[c.span] = key
			writes.Go(func() error { return s.writeSnapshot(ctx, key, c.span) })
		}
		queue := spanQueues[c.Type]
		jobs = append(jobs, newJob(queue, id, queue.Name, strings.TrimSuffix(queue.Name, "queue")+"job", map[string]any{
			"projectId": c.ProjectID, "jobExecutionId": id, "observationS3Path": snapshots[c.span], "evaluatorId": c.EvaluatorID, "evaluationRuleId": c.RuleID,
		}))
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	return s.add(ctx, jobs)
}

// writeSnapshot stores the columns that an evaluator's variables can name.
func (s *Stage) writeSnapshot(ctx context.Context, key string, e *row.Event) error {
	dollars := func(amount row.Money) json.Number { return json.Number(amount.Dollars()) }
	data, err := json.Marshal(map[string]any{
		"project_id": e.ProjectID, "trace_id": e.TraceID, "span_id": e.SpanID, "parent_span_id": e.ParentSpanID, "is_app_root": e.IsAppRoot,
		"type": e.Type, "name": e.Name, "environment": e.Environment, "version": e.Version, "level": e.Level, "status_message": e.StatusMessage,
		"trace_name": e.TraceName, "user_id": e.UserID, "session_id": e.SessionID, "release": e.Release, "tags": append([]string{}, e.Tags...),
		"provided_model_name": e.ProvidedModelName, "model_parameters": e.ModelParameters,
		"prompt_id": e.PromptID, "prompt_name": e.PromptName, "prompt_version": e.PromptVersion,
		"provided_usage_details": asObject(e.ProvidedUsageDetails, same), "usage_details": asObject(e.UsageDetails, same),
		"provided_cost_details": asObject(e.ProvidedCostDetails, dollars), "cost_details": asObject(e.CostDetails, dollars),
		"tool_definitions": asObject(e.ToolDefinitions, same), "tool_calls": append([]string{}, e.ToolCalls...),
		"tool_call_names": append([]string{}, e.ToolCallNames...), "tool_call_count": len(e.ToolCalls),
		"experiment_id": e.ExperimentID, "experiment_name": e.ExperimentName, "experiment_description": e.ExperimentDescription,
		"experiment_dataset_id": e.ExperimentDatasetID, "experiment_item_id": e.ExperimentItemID,
		"experiment_item_expected_output": e.ExperimentItemExpectedOutput, "experiment_item_root_span_id": e.ExperimentItemRootSpanID,
		"experiment_item_metadata": paired(e.ExperimentItemMetadataNames, e.ExperimentItemMetadataValues),
		"input":                    e.Input, "output": e.Output, "metadata": paired(e.MetadataNames, e.MetadataValues),
	})
	if err != nil {
		return err
	}
	return s.Raw.Objects.Put(ctx, key, data)
}

func same[V any](value V) V { return value }

func asObject[V, U any](entries row.Map[V], convert func(V) U) map[string]U {
	object := map[string]U{}
	for _, entry := range entries {
		object[entry.Key] = convert(entry.Value)
	}
	return object
}

// paired takes the first value of each name.
func paired(names, values []string) map[string]string {
	object := map[string]string{}
	for i := min(len(names), len(values)) - 1; i >= 0; i-- {
		object[names[i]] = values[i]
	}
	return object
}
