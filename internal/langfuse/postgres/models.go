package postgres

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/scoreconfig"
)

// modelsSQL gives each model in the form of Langfuse's price list.
const modelsSQL = `
	WITH priced AS (
		SELECT pricing_tier_id, json_object_agg(usage_type, price) AS prices FROM prices GROUP BY pricing_tier_id
	), tiers AS (
		SELECT t.model_id, json_agg(json_build_object('id', t.id, 'name', t.name, 'isDefault', t.is_default,
			'priority', t.priority, 'conditions', t.conditions, 'prices', p.prices) ORDER BY t.priority) AS tiers
		FROM pricing_tiers t LEFT JOIN priced p ON p.pricing_tier_id = t.id GROUP BY t.model_id
	)
	SELECT json_build_object('id', m.id, 'projectId', m.project_id, 'modelName', m.model_name,
		'matchPattern', m.match_pattern,
		'startDate', m.start_date AT TIME ZONE 'UTC', 'createdAt', m.created_at AT TIME ZONE 'UTC', 'unit', m.unit,
		'tokenizerId', m.tokenizer_id, 'tokenizerConfig', m.tokenizer_config, 'pricingTiers', t.tiers)::text
	FROM models m LEFT JOIN tiers t ON t.model_id = m.id`

// Models returns all of Langfuse's models by id, and what is wrong with those that can be used only in part.
func Models(ctx context.Context, pool *pgxpool.Pool) (models map[string]pricing.Model, faults []error, err error) {
	rows, err := collect[struct{ JSON string }](ctx, pool, modelsSQL)
	models = make(map[string]pricing.Model, len(rows))
	for _, r := range rows {
		model, fault := pricing.ParseStored(r.JSON)
		models[model.ID] = model
		if fault != nil {
			faults = append(faults, fault)
		}
	}
	return models, faults, err
}

func (s *Source) loadModels(ctx context.Context) error {
	models, faults, err := Models(ctx, s.Pool)
	if err != nil {
		return err
	}
	for _, fault := range faults {
		s.Log.Warn("a model in Langfuse's Postgres is malformed", "error", fault)
	}
	s.Catalog.Models.Replace(models)
	return nil
}

func (s *Source) loadScoreConfigs(ctx context.Context) error {
	rows, err := collect[struct{ JSON []byte }](ctx, s.Pool, `
		SELECT json_build_object('id', id, 'projectId', project_id, 'name', name, 'dataType', data_type,
			'isArchived', is_archived, 'minValue', min_value, 'maxValue', max_value,
			'categories', categories, 'description', description,
			'createdAt', created_at AT TIME ZONE 'UTC', 'updatedAt', updated_at AT TIME ZONE 'UTC')
		FROM score_configs`)
	if err != nil {
		return err
	}
	configs := make(map[string]scoreconfig.Config, len(rows))
	for _, r := range rows {
		var config scoreconfig.Config
		if json.Unmarshal(r.JSON, &config) != nil {
			// Without a type it is malformed, which a score that names it is told.
			config.DataType = ""
		}
		configs[config.ID] = config
	}
	s.Catalog.ScoreConfigs.Replace(configs)
	return nil
}
