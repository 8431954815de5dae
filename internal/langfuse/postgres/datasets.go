package postgres

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// ErrNoItem means that a project has no active item of a dataset with that id, at that version.
var ErrNoItem = errors.New("dataset item not found")

// FindItem returns a run item that has only what the dataset's item gives. Without a version it takes the latest.
func FindItem(ctx context.Context, pool *pgxpool.Pool, projectID, id string, version *time.Time) (*row.RunItem, error) {
	if !Storable(id) {
		return nil, ErrNoItem
	}
	items, err := collect[struct {
		DatasetID                 string
		Input, Expected, Metadata *string
		ValidFrom                 time.Time
	}](ctx, pool, `SELECT dataset_id, input::text, expected_output::text, metadata::text, valid_from FROM dataset_items
		WHERE project_id = $1 AND id = $2 AND NOT is_deleted AND status = 'ACTIVE'
			AND CASE WHEN $3::timestamp IS NULL THEN valid_to IS NULL
				ELSE valid_from <= $3 AND coalesce(valid_to > $3, true) END
		ORDER BY valid_from DESC LIMIT 1`, projectID, id, version)
	if err != nil || len(items) == 0 {
		return nil, cmp.Or(err, ErrNoItem)
	}
	item := items[0]
	return &row.RunItem{
		ProjectID: projectID, DatasetID: item.DatasetID, ItemID: id, ItemVersion: new(row.TimeOf(item.ValidFrom)),
		ItemInput: storedText(item.Input), ItemExpectedOutput: storedText(item.Expected),
		ItemMetadata: storedMap(item.Metadata),
	}, nil
}

// Run is what a request says of its dataset run. It counts only if the run is new.
type Run struct {
	Name        string
	Description *string
	// Metadata is a JSON object.
	Metadata  string
	CreatedAt time.Time
}

// JoinRun gives an item the fields of its dataset's run of that name, which it creates if there is none.
func JoinRun(ctx context.Context, pool *pgxpool.Pool, item *row.RunItem, run Run) error {
	err := exec(ctx, pool, `
		INSERT INTO dataset_runs (id, project_id, dataset_id, name, description, metadata, created_at, updated_at)
		VALUES ($1, $2, $3, $4, $5, $6::text::jsonb, $7, $7) ON CONFLICT DO NOTHING`,
		uuid.NewString(), item.ProjectID, item.DatasetID, run.Name, run.Description, run.Metadata, run.CreatedAt)
	if err != nil {
		return err
	}
	runs, err := collect[struct {
		ID                    string
		Description, Metadata *string
		CreatedAt             time.Time
	}](ctx, pool, `SELECT id, description, metadata::text, created_at FROM dataset_runs
		WHERE project_id = $1 AND dataset_id = $2 AND name = $3`,
		item.ProjectID, item.DatasetID, run.Name)
	if err != nil || len(runs) == 0 {
		return cmp.Or(err, errors.New("the dataset run was deleted as it was made"))
	}
	item.RunID = runs[0].ID
	item.RunName = run.Name
	item.RunDescription = runs[0].Description
	item.RunMetadata = storedMap(runs[0].Metadata)
	item.RunCreatedAt = row.TimeOf(runs[0].CreatedAt)
	return nil
}

// storedText spells a JSON column as the tables hold an input: a string as it is, and anything else as compact JSON.
func storedText(column *string) *string {
	if column == nil {
		return nil
	}
	value, err := jsonv.Parse(*column)
	if err != nil {
		return column
	}
	if !value.IsSet() {
		return nil
	}
	return new(value.Text())
}

func storedMap(column *string) (entries row.Map[string]) {
	text := storedText(column)
	if text == nil {
		return nil
	}
	value, _ := jsonv.Parse(*column)
	if value.Kind() != jsonv.Object {
		return row.Map[string]{{Key: "metadata", Value: *text}}
	}
	for _, member := range value.Members() {
		entries = append(entries, row.Entry[string]{Key: member.Key, Value: member.Value.Text()})
	}
	return entries
}
