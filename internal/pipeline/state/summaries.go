package state

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// selectSummaries begins every query of summaries.
var selectSummaries = "SELECT " + columns[row.Summary]() + " FROM " + row.Summaries

// hashRow is a row of the table `keys`.
type hashRow struct {
	Key uint64 `col:"key"`
}

func hashesOf(keys []entity.Key) []hashRow {
	hashes := make([]hashRow, len(keys))
	for i, key := range keys {
		hashes[i].Key = key.Hash()
	}
	return hashes
}

// Summaries returns the live summaries that are filed under the hash of each key. Those include the summaries of
// entity.LogsOf and entity.LinksOf a key, which are returned under their own keys. It also returns the summaries of all
// the spans of a large trace, however many those are. The other methods read a bounded number.
func (r Reader) Summaries(ctx context.Context, keys []entity.Key) (map[entity.Key][]row.Summary, error) {
	versions, err := r.versionsUnder(ctx, keys)
	if err != nil {
		return nil, err
	}
	large := map[entity.Key]bool{}
	for i := range versions {
		if versions[i].Kind == entity.KindHead {
			large[entity.SummaryKeyOf(&versions[i]).Owner()] = true
		}
	}
	query := fmt.Sprintf("%s PREWHERE %s", selectSummaries, InBlocksOf("SELECT key FROM keys"))
	spread, err := selectAt[row.Summary](ctx, r, row.Summaries, query, hashesOf(slices.Collect(maps.Keys(large))))
	if err != nil {
		return nil, err
	}
	return LiveSummaries(append(versions, spread...)), nil
}

// InBlocksOf returns the condition that a summary is in the block of a hash that a query selects as its column `key`.
// See entity.BlockWidth. Other entities' summaries may be there too.
func InBlocksOf(query string) string {
	return fmt.Sprintf("intDiv(key, %[1]d) IN (SELECT intDiv(key, %[1]d) FROM (%[2]s))", entity.BlockWidth, query)
}

func (r Reader) versionsUnder(ctx context.Context, keys []entity.Key) ([]row.Summary, error) {
	return selectAt[row.Summary](ctx, r, row.Summaries, selectSummaries+" PREWHERE key IN keys", hashesOf(keys))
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

// SummariesAt returns the live summaries that are filed with the hash and the sub-key of each key. Those of a span
// include the index of its logs.
func (r Reader) SummariesAt(ctx context.Context, keys []entity.SummaryKey) ([]row.Summary, error) {
	type hashedKey struct {
		Key    uint64 `col:"key"`
		SubKey string `col:"part"`
	}
	hashed := make([]hashedKey, len(keys))
	for i, key := range keys {
		hashed[i] = hashedKey{key.FiledUnder(), key.SubKey}
	}
	query := selectSummaries + " PREWHERE key IN (SELECT key FROM keys) AND (key, part) IN keys" +
		" ORDER BY sequence DESC LIMIT 1 BY project_id, kind, id, part"
	return selectAt[row.Summary](ctx, r, row.Summaries, query, hashed)
}

// Page returns the summaries of a page, in order.
func (r Reader) Page(ctx context.Context, page entity.Page) ([]row.Summary, error) {
	parameters := clickhouse.Parameters{}
	first, last := page.Hashes()
	condition := fmt.Sprintf("key BETWEEN %d AND %d AND (key, toString(kind), part) > (%d, %s, %s)",
		first, last, page.After.Hash, parameters.Text(page.After.Kind), parameters.Text(page.After.SubKey))
	condition += fmt.Sprintf(" AND project_id = %s AND id = %s",
		parameters.Text(page.Trace.ProjectID), parameters.Text(page.Trace.ID))
	if page.Spread {
		condition += " AND kind = " + clickhouse.Quote(avro.KindSpans)
	}
	// The order is the table's own, so the server stops reading at the limit.
	query := fmt.Sprintf(`%s PREWHERE %s ORDER BY key, project_id, kind, id, part, sequence DESC
		LIMIT 1 BY key, kind, part LIMIT %d`, selectSummaries, condition, page.Limit)
	return selectCurrent[row.Summary](parameters.Attach(ctx), r, row.Summaries, query)
}
