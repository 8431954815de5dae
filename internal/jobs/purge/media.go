package purge

import (
	"cmp"
	"context"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// unlinkMediaOfTraces removes the links of deleted traces, and with them each medium that nothing else uses.
func (r *round) unlinkMediaOfTraces(ctx context.Context) error {
	traceIDs := map[string][]string{}
	for trace := range r.ownersOf(avro.KindTrace) {
		traceIDs[trace.ProjectID] = append(traceIDs[trace.ProjectID], trace.ID)
	}
	return r.eachProject(func(projectID string) error {
		slices.Sort(traceIDs[projectID])
		return r.Media.UnlinkTraces(ctx, projectID, traceIDs[projectID])
	})
}

// unlinkExpiredMedia does the same for what a retention has expired, and removes all media of a deleted project.
func (r *round) unlinkExpiredMedia(ctx context.Context) error {
	cuts := r.cuts()
	return r.eachProject(func(projectID string) error {
		switch through := cuts[projectID]; through {
		case 0:
			return nil
		case deletion.Forever:
			return r.Media.DeleteProject(ctx, projectID)
		default:
			return r.Media.UnlinkExpired(ctx, projectID, func(uses []media.Use) ([]media.Use, error) {
				return r.expiredUses(ctx, projectID, uses, through)
			})
		}
	})
}

// expiredUses returns the uses by traces that have no row after a cut. A trace without rows may still be on its way,
// so the time of its link decides.
func (r *round) expiredUses(
	ctx context.Context, projectID string, uses []media.Use, cut row.Time,
) ([]media.Use, error) {
	traces := make([]entity.Key, len(uses))
	for i, use := range uses {
		traces[i] = entity.Key{ProjectID: projectID, Kind: avro.KindTrace, ID: use.TraceID}
	}
	matches, err := r.Matcher.LastTimes(ctx, traces)
	if err != nil {
		return nil, err
	}
	last := map[string]row.Time{}
	for _, match := range matches {
		last[match.From.ID] = max(last[match.From.ID], match.Time, 1)
	}
	return slices.DeleteFunc(uses, func(use media.Use) bool {
		return cmp.Or(last[use.TraceID], row.TimeOf(use.LinkedAt)) > cut
	}), nil
}
