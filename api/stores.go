package api

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/scoreconfig"
)

// stores is everything that needs Kafka, ClickHouse or Postgres. Each group of routes declares the interfaces that it
// uses.
type stores struct {
	catalog interface {
		authenticator
		ingestionCatalog
		priceCatalog
	}
	projects     getter[catalog.Project]
	retention    getter[int]
	models       table[pricing.Model]
	scoreConfigs table[scoreconfig.Config]

	producer kafka.Producer
	tables   storedRows
	// datasets is nil unless the installation runs beside Langfuse.
	datasets datasetStore

	deletions interface {
		deleter
		deletionChecker
	}
	journal deletionJournal
}

func realStores(config Config, producer kafka.Producer) stores {
	stores := stores{
		catalog:      config.Catalog,
		projects:     config.Catalog.Projects,
		retention:    config.Catalog.Deletions.Retention,
		models:       config.Catalog.Models,
		scoreConfigs: config.Catalog.ScoreConfigs,
		producer:     producer,
		tables:       clickHouseRows{config.ClickHouse},
		deletions:    config.Deletions,
		journal:      config.Deletions.Journal(),
	}
	if config.Postgres != nil {
		stores.datasets = postgresDatasets{config.Postgres}
	}
	return stores
}

// clickHouseRows implements storedRows.
type clickHouseRows struct{ client *clickhouse.Client }

func (r clickHouseRows) ProtectedScores(ctx context.Context, projectID string, ids []string) (map[string]bool, error) {
	keys := make([]entity.Key, len(ids))
	for i, id := range ids {
		keys[i] = entity.Key{ProjectID: projectID, Kind: avro.KindScore, ID: id}
	}
	summaries, err := state.NewReader(r.client).Summaries(ctx, keys)
	protected := map[string]bool{}
	for _, key := range keys {
		for _, summary := range summaries[key] {
			var score entity.MergedSummary
			protected[key.ID] = entity.MergedSummaries.Decode(summary.Data, &score) == nil && score.Protected
		}
	}
	return protected, err
}

func (r clickHouseRows) TraceOf(ctx context.Context, projectID, observationID string) (string, error) {
	parameters := clickhouse.Parameters{}
	statement := fmt.Sprintf(`
		SELECT trace_id FROM (SELECT trace_id, event_ts FROM observations WHERE project_id = %[1]s AND id = %[2]s
			UNION ALL SELECT trace_id, event_ts FROM events_core WHERE project_id = %[1]s AND span_id = %[2]s)
		ORDER BY event_ts DESC LIMIT 1`, parameters.Text(projectID), parameters.Text(observationID))
	found, err := clickhouse.Select[row.RunItem](parameters.Attach(ctx), r.client, statement)
	if err != nil || len(found) == 0 {
		return "", err
	}
	return found[0].TraceID, nil
}

// postgresDatasets implements datasetStore.
type postgresDatasets struct{ pool *pgxpool.Pool }

func (d postgresDatasets) FindItem(ctx context.Context, projectID, id string, at *time.Time) (*row.RunItem, error) {
	return postgres.FindItem(ctx, d.pool, projectID, id, at)
}

func (d postgresDatasets) JoinRun(ctx context.Context, item *row.RunItem, run postgres.Run) error {
	return postgres.JoinRun(ctx, d.pool, item, run)
}
