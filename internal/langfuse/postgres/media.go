package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracefold/tracefold/internal/pipeline/media"
)

// Media is Langfuse's list of media, by which its UI finds them. It implements media.Registry.
type Media struct {
	Pool   *pgxpool.Pool
	Bucket string
}

// Register implements media.Registry. A file that a client has uploaded to Langfuse stays as it is.
func (m Media) Register(ctx context.Context, r media.Registration) error {
	// Without its project or a trace to link it to, the UI could not show it.
	if !Storable(r.TraceID + r.ObservationID) {
		return nil
	}
	err := exec(ctx, m.Pool, `
		INSERT INTO media (id, project_id, sha_256_hash, bucket_name, bucket_path, content_type, content_length,
			uploaded_at, upload_http_status, created_at, updated_at)
		SELECT $1, id, $3, $4, $5, $6, $7, now(), 200, now(), now() FROM projects WHERE id = $2
		ON CONFLICT (project_id, sha_256_hash) DO UPDATE SET
			bucket_name = $4, bucket_path = $5, content_type = $6, content_length = $7,
			uploaded_at = now(), upload_http_status = 200, upload_http_error = NULL, updated_at = now()
		WHERE coalesce(media.upload_http_status, 0) NOT IN (200, 201)`,
		r.Hash.ID(), r.ProjectID, r.Hash.String(), m.Bucket, r.Key, r.ContentType, r.Size)
	if err != nil {
		return err
	}
	origin := `'INGESTION_MEDIA_EXTRACTION'`
	if r.Overflowed {
		origin = `'INGESTION_FIELD_OVERFLOW'`
	}
	const link = `
		INSERT INTO %s (id, project_id, media_id, trace_id, field, origin, created_at, updated_at%s)
		SELECT $1, project_id, id, $4, $5, %s, now(), now()%s FROM media WHERE project_id = $2 AND sha_256_hash = $3
		ON CONFLICT DO NOTHING`
	arguments := []any{uuid.NewString(), r.ProjectID, r.Hash.String(), r.TraceID, r.Field}
	if r.ObservationID == "" {
		return exec(ctx, m.Pool, fmt.Sprintf(link, "trace_media", "", origin, ""), arguments...)
	}
	statement := fmt.Sprintf(link, "observation_media", ", observation_id", origin, ", $6")
	return exec(ctx, m.Pool, statement, append(arguments, r.ObservationID)...)
}

// Release implements media.Registry.
func (m Media) Release(ctx context.Context, projectID, id string, traceIDs []string) (unused bool, err error) {
	traceIDs = slices.DeleteFunc(slices.Clone(traceIDs), func(id string) bool { return !Storable(id) })
	for _, table := range []string{"trace_media", "observation_media"} {
		unlink := "DELETE FROM " + table + " WHERE project_id = $1 AND media_id = $2 AND trace_id = ANY($3)"
		if err := exec(ctx, m.Pool, unlink, projectID, id, traceIDs); err != nil {
			return false, err
		}
	}
	users, err := collect[struct{ One int }](ctx, m.Pool, `
		SELECT 1 FROM trace_media WHERE project_id = $1 AND media_id = $2
		UNION ALL SELECT 1 FROM observation_media WHERE project_id = $1 AND media_id = $2
		UNION ALL SELECT 1 FROM dataset_items
			WHERE project_id = $1 AND strpos(concat(input, expected_output, metadata), $2) > 0
		LIMIT 1`, projectID, id)
	if err != nil || len(users) > 0 {
		return false, err
	}
	return true, exec(ctx, m.Pool, "DELETE FROM media WHERE project_id = $1 AND id = $2", projectID, id)
}
