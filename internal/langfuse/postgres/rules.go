package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Assignment is one evaluator of one active rule for spans.
type Assignment struct {
	ProjectID, RuleID, ID, EvaluatorID string
	// Type is LLM_AS_JUDGE or CODE, and Target event or experiment.
	Type, Target string
	Filter       string
	Sampling     float64
}

// Assignments returns the assignments of the projects, or of all projects if projectIDs is nil.
func Assignments(ctx context.Context, pool *pgxpool.Pool, projectIDs []string) ([]Assignment, error) {
	return collect[Assignment](ctx, pool, `
		SELECT r.project_id, r.id, a.id, e.id, e.type::text, r.target_object::text,
			coalesce(r.filter::text, ''), r.sampling::float8
		FROM evaluation_rules r
		JOIN evaluation_rule_evaluator_assignments a ON a.evaluation_rule_id = r.id
		JOIN evaluators e ON e.id = a.evaluator_id
		WHERE r.status = 'ACTIVE' AND r.target_object::text IN ('event', 'experiment') AND e.blocked_at IS NULL
			AND ($1::text[] IS NULL OR r.project_id = ANY($1))
		ORDER BY r.id, a.id`, projectIDs)
}

// Execution is one evaluation of one span.
type Execution struct{ ID, ProjectID, RuleID, TraceID, SpanID string }

// OpenExecutions writes the new executions, and returns the ids of all that Langfuse's worker has not taken up.
func OpenExecutions(ctx context.Context, pool *pgxpool.Pool, executions []Execution) (map[string]bool, error) {
	var columns [5][]string
	for _, e := range executions {
		for i, value := range []string{e.ID, e.ProjectID, e.RuleID, e.TraceID, e.SpanID} {
			columns[i] = append(columns[i], value)
		}
	}
	err := exec(ctx, pool, `
		INSERT INTO job_executions (id, project_id, job_configuration_id, job_input_trace_id, job_input_observation_id,
			status, start_time, updated_at)
		SELECT e.*, 'PENDING', now(), now()
		FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[]) AS e(id, project_id, rule, trace, span)
		WHERE e.project_id IN (SELECT id FROM projects) ON CONFLICT DO NOTHING`,
		columns[0], columns[1], columns[2], columns[3], columns[4])
	if err != nil {
		return nil, err
	}
	pending, err := collect[struct{ ID string }](ctx, pool,
		"SELECT id FROM job_executions WHERE id = ANY($1) AND status = 'PENDING'", columns[0])
	open := map[string]bool{}
	for _, e := range pending {
		open[e.ID] = true
	}
	return open, err
}
