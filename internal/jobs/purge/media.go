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

// unlinkTraces removes the links of traces, and with them each medium that nothing else uses.
func (r *round) unlinkTraces(ctx context.Context, traces []entity.Key) error {
	traceIDs := map[string][]string{}
	for _, trace := range traces {
		traceIDs[trace.ProjectID] = append(traceIDs[trace.ProjectID], trace.ID)
	}
	return r.eachProject(func(projectID string) error {
		slices.Sort(traceIDs[projectID])
		return r.Media.UnlinkTraces(ctx, projectID, traceIDs[projectID])
	})
}

// unlinkOwnTraces serves the deleted observations. Until an observation names its trace, its overflowed fields are
// linked to a trace with the observation's own id. If a trace of that id has rows, it is another's and keeps its links.
//
// This takes a listing for each observation, which is too slow for the first removal.
func (r *round) unlinkOwnTraces(ctx context.Context) error {
	observations := r.ownersOf(avro.KindObservation)
	live, err := r.Matcher.LastTimes(ctx, withKinds(observations.keys(), avro.KindTrace))
	if err != nil {
		return err
	}
	for _, match := range live {
		delete(observations, entity.Key{ProjectID: match.From.ProjectID, Kind: avro.KindObservation, ID: match.From.ID})
	}
	return r.unlinkTraces(ctx, observations.keys())
}

// unlinkExpiredMedia unlinks the traces that a retention has expired, and removes all media of a deleted project.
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
