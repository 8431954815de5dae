package state

import (
	"context"
	"fmt"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

const (
	// maxVersions is the most stored summaries that are read under the hash of one trace. A small trace stays below it,
	// with the indexes of its logs and the versions that no merge has removed yet. Only an earlier release files more.
	maxVersions = 8 * entity.MaxSmallTraceSpans
	// usualVersions is generous for the mean number of stored summaries under the hashes of one batch.
	usualVersions = 32
)

// States returns what entity.Restore needs for each key. That is what Summaries returns, except that a large trace
// may have only its head. It takes one query, unless the keys have unusually many summaries.
func (r Reader) States(ctx context.Context, keys []entity.Key) (map[entity.Key][]row.Summary, error) {
	limit := maxVersions + usualVersions*len(keys)
	query := fmt.Sprintf("%s PREWHERE key IN keys LIMIT %d", selectSummaries, limit)
	versions, err := selectAt[row.Summary](ctx, r, row.Summaries, query, hashesOf(keys))
	if err == nil && len(versions) == limit {
		versions, err = r.headsOrVersions(ctx, keys)
	}
	if err != nil {
		return nil, err
	}
	return LiveSummaries(versions), nil
}

// headsOrVersions returns the head of each large trace, and all the stored summaries of the other keys.
func (r Reader) headsOrVersions(ctx context.Context, keys []entity.Key) ([]row.Summary, error) {
	var headKeys []entity.SummaryKey
	for _, trace := range tracesAmong(keys) {
		headKeys = append(headKeys, entity.HeadKey(trace))
	}
	heads, err := r.SummariesAt(ctx, headKeys)
	if err != nil {
		return nil, err
	}
	keys = withoutHeads(keys, heads)
	unconverted, err := r.unconvertedHeads(ctx, tracesAmong(keys))
	if err != nil {
		return nil, err
	}
	versions, err := r.versionsUnder(ctx, withoutHeads(keys, unconverted))
	return slices.Concat(heads, unconverted, versions), err
}

func tracesAmong(keys []entity.Key) []entity.Key {
	return slices.DeleteFunc(slices.Clone(keys), func(key entity.Key) bool { return key.Kind != avro.KindSpans })
}

// withoutHeads returns the keys that have none of the heads.
func withoutHeads(keys []entity.Key, heads []row.Summary) []entity.Key {
	hasHead := map[entity.Key]bool{}
	for i := range heads {
		hasHead[entity.SummaryKeyOf(&heads[i]).Owner()] = true
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key entity.Key) bool { return hasHead[key] })
}

// unconvertedHeads returns an entity.UnconvertedHead for each of the traces that has too many summaries to read.
func (r Reader) unconvertedHeads(ctx context.Context, traces []entity.Key) ([]row.Summary, error) {
	type crowd struct {
		Key      uint64   `col:"key"`
		Versions uint64   `col:"versions"`
		Earliest row.Time `col:"earliest"`
		Latest   row.Time `col:"latest"`
	}
	query := fmt.Sprintf(`SELECT key, count() AS versions, min(time) AS earliest, max(time) AS latest FROM %s
		PREWHERE key IN keys GROUP BY key HAVING versions > %d`, row.Summaries, maxVersions)
	crowds, err := selectAt[crowd](ctx, r, row.Summaries, query, hashesOf(traces))
	var heads []row.Summary
	for _, c := range crowds {
		for _, trace := range traces {
			if trace.Hash() == c.Key {
				heads = append(heads, entity.UnconvertedHead(trace, int(c.Versions), c.Earliest, c.Latest))
			}
		}
	}
	return heads, err
}
