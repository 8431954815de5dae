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
	// maxVersions is the most stored summaries under one hash that are read at once. A small OTLP trace stays below it,
	// with the indexes of its logs and the versions that no merge has removed yet.
	maxVersions = 8 * entity.MaxSmallTraceSpans
	// usualVersions is generous for the mean number of stored summaries under the hashes of one batch.
	usualVersions = 32
)

// States returns what entity.Restore needs for each key. That is what Summaries returns, except that a large trace
// may have only its head. It takes one query, unless the keys have unusually many summaries.
func (r Reader) States(ctx context.Context, keys []entity.Key) (map[entity.Key][]row.Summary, error) {
	versions, areAll, err := r.versionsIfFew(ctx, keys)
	if err == nil && !areAll {
		versions, err = r.headsOrVersions(ctx, keys)
	}
	if err != nil {
		return nil, err
	}
	return LiveSummaries(versions), nil
}

// EachSpan gives visit the live summary of every span of the traces. It holds only a page of a large trace at a time.
func (r Reader) EachSpan(ctx context.Context, traces []entity.Key, visit func(entity.Key, row.Summary)) error {
	states, err := r.States(ctx, traces)
	if err != nil {
		return err
	}
	for _, trace := range traces {
		if heads := states[entity.HeadOf(trace)]; len(heads) > 0 {
			if err := r.eachSpanOfLarge(ctx, heads[0], visit); err != nil {
				return err
			}
			continue
		}
		for _, summary := range states[trace] {
			visit(trace, summary)
		}
	}
	return nil
}

func (r Reader) eachSpanOfLarge(ctx context.Context, head row.Summary, visit func(entity.Key, row.Summary)) error {
	page, err := entity.FirstPage(head)
	if err != nil {
		return err
	}
	page.Limit = maxVersions
	for {
		summaries, err := r.Page(ctx, page)
		for _, summary := range summaries {
			page.After = entity.PlaceOf(&summary)
			if summary.Kind == avro.KindSpans {
				visit(page.Trace, summary)
			}
		}
		if err != nil || len(summaries) < page.Limit {
			return err
		}
	}
}

// Uncrowded is Summaries for keys of the batch API, except that it leaves out the members of each trace that has very
// many. It returns the keys of those members, which can be read by Page.
func (r Reader) Uncrowded(
	ctx context.Context, keys []entity.Key,
) (summaries map[entity.Key][]row.Summary, crowded []entity.Key, err error) {
	versions, areAll, err := r.versionsIfFew(ctx, keys)
	if err != nil || areAll {
		return LiveSummaries(versions), nil, err
	}
	crowds, err := r.crowds(ctx, ofKind(entity.KindMembers, keys))
	if err != nil {
		return nil, nil, err
	}
	var others []entity.Key
	for _, key := range keys {
		if _, isCrowded := crowds[key.Hash()]; isCrowded {
			crowded = append(crowded, key)
		} else {
			others = append(others, key)
		}
	}
	versions, err = r.versionsUnder(ctx, others)
	return LiveSummaries(versions), crowded, err
}

// versionsIfFew stops reading once the keys prove to have unusually many stored summaries.
func (r Reader) versionsIfFew(ctx context.Context, keys []entity.Key) (versions []row.Summary, areAll bool, err error) {
	limit := maxVersions + usualVersions*len(keys)
	query := fmt.Sprintf("%s PREWHERE key IN keys LIMIT %d", selectSummaries, limit)
	versions, err = selectAt[row.Summary](ctx, r, row.Summaries, query, hashesOf(keys))
	return versions, len(versions) < limit, err
}

// headsOrVersions returns the head of each large trace, and all the stored summaries of the other keys.
func (r Reader) headsOrVersions(ctx context.Context, keys []entity.Key) ([]row.Summary, error) {
	var headKeys []entity.SummaryKey
	for _, trace := range ofKind(avro.KindSpans, keys) {
		headKeys = append(headKeys, entity.HeadKey(trace))
	}
	heads, err := r.SummariesAt(ctx, headKeys)
	if err != nil {
		return nil, err
	}
	keys = withoutHeads(keys, heads)
	unconverted, err := r.unconvertedHeads(ctx, ofKind(avro.KindSpans, keys))
	if err != nil {
		return nil, err
	}
	versions, err := r.versionsUnder(ctx, withoutHeads(keys, unconverted))
	return slices.Concat(heads, unconverted, versions), err
}

func ofKind(kind string, keys []entity.Key) []entity.Key {
	return slices.DeleteFunc(slices.Clone(keys), func(key entity.Key) bool { return key.Kind != kind })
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
	crowds, err := r.crowds(ctx, traces)
	var heads []row.Summary
	for _, trace := range traces {
		if c, isCrowded := crowds[trace.Hash()]; isCrowded {
			heads = append(heads, entity.UnconvertedHead(trace, int(c.Versions), c.Earliest, c.Latest))
		}
	}
	return heads, err
}

// crowd describes more than maxVersions stored summaries under one hash.
type crowd struct {
	Key      uint64   `col:"key"`
	Versions uint64   `col:"versions"`
	Earliest row.Time `col:"earliest"`
	Latest   row.Time `col:"latest"`
}

// crowds returns those of the keys that have one, by hash.
func (r Reader) crowds(ctx context.Context, keys []entity.Key) (map[uint64]crowd, error) {
	query := fmt.Sprintf(`SELECT key, count() AS versions, min(time) AS earliest, max(time) AS latest FROM %s
		PREWHERE key IN keys GROUP BY key HAVING versions > %d`, row.Summaries, maxVersions)
	found, err := selectAt[crowd](ctx, r, row.Summaries, query, hashesOf(keys))
	crowds := map[uint64]crowd{}
	for _, c := range found {
		crowds[c.Key] = c
	}
	return crowds, err
}
