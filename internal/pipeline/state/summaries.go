package state

import (
	"context"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// Summaries returns the live summaries that are filed under the hash of each key. Those include the summaries of
// entity.LogsOf and entity.LinksOf a key, which are returned under their own keys.
func (r Reader) Summaries(ctx context.Context, keys []entity.Key) (map[entity.Key][]row.Summary, error) {
	type hash struct {
		Key uint64 `col:"key"`
	}
	hashes := make([]hash, len(keys))
	for i, key := range keys {
		hashes[i].Key = key.Hash()
	}
	query := "SELECT " + columns[row.Summary]() + " FROM " + row.Summaries + " PREWHERE key IN keys"
	versions, err := selectAt[row.Summary](ctx, r, row.Summaries, query, hashes)
	if err != nil {
		return nil, err
	}
	return LiveSummaries(versions), nil
}

// LiveSummaries picks the version with the highest sequence for each key and sub-key. That costs less here than FINAL
// does in ClickHouse.
func LiveSummaries(versions []row.Summary) map[entity.Key][]row.Summary {
	live := map[entity.Key][]row.Summary{}
	indexes := make(map[entity.SummaryKey]int, len(versions))
	for _, summary := range versions {
		key := entity.SummaryKeyOf(&summary)
		index, seen := indexes[key]
		if !seen {
			indexes[key] = len(live[key.Key])
			live[key.Key] = append(live[key.Key], summary)
		} else if summary.Sequence > live[key.Key][index].Sequence {
			live[key.Key][index] = summary
		}
	}
	return live
}

// SummariesAt returns the live summary at each key that has one. It reads no other sub-key, so it suits log records,
// which are large.
func (r Reader) SummariesAt(ctx context.Context, keys []entity.SummaryKey) ([]row.Summary, error) {
	type hashedKey struct {
		Key    uint64 `col:"key"`
		SubKey string `col:"part"`
	}
	hashed := make([]hashedKey, len(keys))
	for i, key := range keys {
		hashed[i] = hashedKey{key.Hash(), key.SubKey}
	}
	query := "SELECT " + columns[row.Summary]() + " FROM " + row.Summaries +
		" PREWHERE (key, part) IN keys ORDER BY sequence DESC LIMIT 1 BY project_id, kind, id, part"
	return selectAt[row.Summary](ctx, r, row.Summaries, query, hashed)
}
