package entity

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// search returns the live rows of a merged entity, newest first.
func (db *database) search() (rows []Found) {
	for _, live := range db.live() {
		_, _, stamps := describe(live)
		found := Found{Version: stamps.EventTS}
		switch r := live.(type) {
		case *row.Trace:
			found.Position = traces.position(r)
		case *row.Observation:
			found.Position = observations.position(r)
		case *row.Score:
			found.Position = scores.position(r)
		default:
			return nil
		}
		rows = append(rows, found)
	}
	slices.SortFunc(rows, func(a, b Found) int { return cmp.Compare(b.Version, a.Version) })
	return rows
}

// restored stores the deliveries one by one, and returns tables that hold the rows of one moment and the summaries of
// another.
func restored(t *testing.T, key Key, edits *FlagEdits, deliveries []delivery, rowsAfter, summariesAfter int) *database {
	original, backup := newDatabase(t, key), newDatabase(t, key)
	for stored, d := range deliveries {
		o := original.takeOver(uint64(stored + 1))
		o.edits = edits
		o.store(d)
		if stored+1 == rowsAfter {
			backup.rows = maps.Clone(original.rows)
		}
		if stored+1 == summariesAfter {
			backup.summaries = maps.Clone(original.summaries)
		}
	}
	return backup
}

// storeInBatches stores the deliveries in their order, each batch with a new owner. Like ClickHouse, it lets a row
// that is outranked have no effect.
func storeInBatches(db *database, random *rand.Rand, edits *FlagEdits, deliveries []delivery) {
	db.allowsOutranked = true
	for batch := range slices.Chunk(deliveries, 1+random.IntN(3)) {
		o := db.takeOver(random.Uint64() | 1)
		o.edits = edits
		if batch[0].Rebuild || (edits != nil && len(db.summaries) == 0) {
			o.found = db.search()
		}
		o.store(batch...)
	}
}

func TestARecoveryMendsTablesThatABackupHasCaughtAtDifferentMoments(t *testing.T) {
	for _, kind := range []string{avro.KindTrace, avro.KindObservation, avro.KindScore, avro.KindSpans} {
		for mode, edits := range map[string]*FlagEdits{"alone": nil, "beside Langfuse": {}} {
			t.Run(kind+" "+mode, func(t *testing.T) {
				for seed := range seeds(600) {
					checkRecovery(t, seed, Key{"project", kind, "e"}, edits)
				}
			})
		}
	}
}

func checkRecovery(t *testing.T, seed uint64, key Key, edits *FlagEdits) {
	random := rand.New(rand.NewPCG(seed, 2))
	deliveries := make([]delivery, 1+random.IntN(6))
	for arrival := range deliveries {
		deliveries[arrival] = randomDelivery(t, random, key, arrival*apart)
	}
	whole := newDatabase(t, key)
	whole.takeOver(1).store(deliveries...)

	beforeRestore := random.IntN(len(deliveries) + 1)
	rowsAfter, summariesAfter := random.IntN(beforeRestore+1), random.IntN(beforeRestore+1)
	db := restored(t, key, edits, deliveries[:beforeRestore], rowsAfter, summariesAfter)
	// Live events reach the restored tables before the recovery does.
	storeInBatches(db, random, edits, deliveries[beforeRestore:])
	for i := range deliveries {
		deliveries[i].Force, deliveries[i].Rebuild = true, true
		deliveries[i].RestoredAt = moment(beforeRestore)
	}
	storeInBatches(db, random, edits, deliveries)

	if difference := gocmp.Diff(whole.result(), db.result()); difference != "" {
		t.Fatalf("seed %d: %d of %d events before the restore, rows after %d, summaries after %d (-want +got):\n%s",
			seed, beforeRestore, len(deliveries), rowsAfter, summariesAfter, difference)
	}
}

func TestARecoveryLeavesAPersonsScoreAsItIs(t *testing.T) {
	b := newBeside(t, avro.KindScore)
	sent := b.event(1, "score-create", `"traceId":"t","name":"n","value":1`)
	b.store(sent)
	edit(b, avro.Scores, func(score *row.Score) {
		score.Value, score.AuthorUserID, score.EventTS = 2, new("person"), moment(2)
	})
	sent.Rebuild, sent.RestoredAt = true, moment(3)
	b.replay(sent)
	b.want("2 - person")
}
