package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs/purge"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// markerTable is deletion.MarkerTable.
type markerTable struct{ *process }

// markers gives the Through of each marker, which is filed without one.
type markers map[deletion.Marker]row.Time

func (m markers) add(added []deletion.Marker) {
	for _, marker := range added {
		key := deletion.Marker{ProjectID: marker.ProjectID, Digest: marker.Digest}
		m[key] = max(m[key], marker.Through)
	}
}

func (m markers) through(key entity.Key) row.Time {
	return m[deletion.Marker{ProjectID: key.ProjectID, Digest: deletion.NewTarget(key.Kind, key.ID, 0).Digest}]
}

func (t markerTable) Insert(ctx context.Context, added []deletion.Marker) error {
	if len(added) == 0 {
		return nil
	}
	return t.write(ctx, clickHouseStore, "insert markers", func() { t.world.markers.add(added) })
}

func (t markerTable) InsertIfReached(ctx context.Context, checkpoint row.Time, added []deletion.Marker) error {
	return t.write(ctx, clickHouseStore, "insert markers and a checkpoint", func() {
		var reached row.Time
		for marker, through := range t.world.markers {
			if marker.ProjectID == "" {
				reached = through
			}
		}
		if reached >= checkpoint {
			t.world.markers.add(added)
		}
	})
}

func (t markerTable) Read(ctx context.Context, wanted []deletion.Marker) ([]deletion.Marker, error) {
	return read(ctx, t.process, clickHouseStore, "read markers", func() (found []deletion.Marker) {
		for _, marker := range wanted {
			marker.Through = t.world.markers[deletion.Marker{ProjectID: marker.ProjectID, Digest: marker.Digest}]
			if marker.Through != 0 {
				found = append(found, marker)
			}
		}
		return found
	})
}

// Each serves only the first start of an installation, when the simulation has no markers yet.
func (t markerTable) Each(context.Context, func(deletion.Marker) error) error { return nil }

// purgeTopics is purge.Topics.
type purgeTopics struct{ *process }

func (t purgeTopics) Positions(ctx context.Context, stage kafka.Stage) (map[int32]kafka.Position, error) {
	return read(ctx, t.process, kafkaStore, "read the offsets of "+stage.Topic, func() map[int32]kafka.Position {
		positions := t.world.broker.positions(stage.Topic)
		if stage.Group != names.Deletion().Group {
			return positions
		}
		for number, at := range positions {
			positions[number] = kafka.Position{Start: at.Start, Committed: at.Start, End: at.End}
		}
		return positions
	})
}

func (t purgeTopics) Scan(
	ctx context.Context, topic string, ranges map[int32]kafka.Range, f func([]*kgo.Record) error,
) error {
	for _, number := range slices.Sorted(maps.Keys(ranges)) {
		r := ranges[number]
		if r.From >= r.To {
			continue
		}
		records, err := read(ctx, t.process, kafkaStore, fmt.Sprint("scan ", topic, "/", number), func() []*kgo.Record {
			return slices.Clone(t.world.broker[topic][number].records[r.From:r.To])
		})
		if err != nil {
			return err
		}
		if err := f(records); err != nil {
			return err
		}
	}
	return nil
}

// FreeHandled stands for the sweeper too, which would trim the row topics a moment later.
func (t purgeTopics) FreeHandled(ctx context.Context) error {
	return t.write(ctx, kafkaStore, "trim the row topics", func() {
		for _, table := range kafka.Tables {
			for _, log := range t.world.broker[names.Rows(table)] {
				log.start = max(log.start, log.commit.Offset)
			}
		}
	})
}

// letterQueue is purge.Letters.
type letterQueue struct{ *process }

// letters returns the dead letters that have not been discarded.
func (w *world) letters() []deadletter.Entry {
	var open []deadletter.Entry
	for _, record := range w.broker[names.DeadLetters()][0].records {
		var letter avro.DeadLetter
		if avro.DeadLetters.Decode(record.Value, &letter) != nil || w.discarded[record.Offset] {
			continue
		}
		entry := deadletter.Entry{ID: record.Offset, At: record.Timestamp, Cause: letter.Cause, Sources: letter.Sources}
		entry.Topic, entry.Partition, entry.Offset = letter.Topic, letter.Partition, letter.Offset
		if len(letter.Sources) > 0 {
			source := letter.Sources[0]
			entry.ProjectID, entry.Kind, entry.EntityID = source.ProjectID, source.Kind, source.EntityID
		}
		open = append(open, entry)
	}
	return open
}

func (q letterQueue) List(ctx context.Context, _ deadletter.Filter) ([]deadletter.Entry, error) {
	return read(ctx, q.process, kafkaStore, "list dead letters", q.world.letters)
}

func (q letterQueue) Erase(ctx context.Context, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	w := q.world
	return q.write(ctx, kafkaStore, "erase dead letters", func() {
		for _, letter := range w.letters() {
			if !slices.Contains(ids, letter.ID) {
				continue
			}
			w.discarded[letter.ID] = true
			for _, source := range letter.Sources {
				_ = w.objects.Delete(context.Background(), source.Object)
			}
		}
	})
}

// DeleteOrphans is for copies that an earlier release has made, of which the simulation has none.
func (q letterQueue) DeleteOrphans(_ context.Context, copies []string) error {
	return clickHouse(q).unsimulated("DeleteOrphans", len(copies))
}

// purgeTables is purge.Matcher and purge.Tables.
type purgeTables struct{ clickHouse }

// keysOf returns the keys that a row belongs to, as purge.Tables lists them.
func keysOf(s *storedRow) []entity.Key {
	key := func(kind, id string) entity.Key { return entity.Key{ProjectID: s.project, Kind: kind, ID: id} }
	trace := key(avro.KindTrace, s.trace)
	switch r := s.value.(type) {
	case *row.Observation, *row.Staged:
		return []entity.Key{trace, key(avro.KindObservation, s.id)}
	case *row.Score:
		return []entity.Key{trace, key(avro.KindScore, s.id), key(deletion.KindSession, s.sessionID)}
	case *row.Summary:
		if !isOfTrace(r) {
			return []entity.Key{key(r.Kind, r.ID)}
		}
	case *row.Event:
		if r.SpanID == r.TraceID {
			return []entity.Key{trace, key(avro.KindUser, s.userID), key(avro.KindObservation, s.id)}
		}
	}
	return []entity.Key{trace, key(avro.KindUser, s.userID)}
}

// matches returns a match for each row of the tables that the keys lead to through a column.
func (db purgeTables) matches(
	ctx context.Context, name string, keys []entity.Key, rows func() table,
	match func(*storedRow) (from string, m purge.Match),
) ([]purge.Match, error) {
	return query(ctx, db.clickHouse, name, len(keys), func() (found []purge.Match) {
		for _, s := range rows() {
			from, m := match(s)
			m.From = entity.Key{ProjectID: s.project, Kind: keys[0].Kind, ID: from}
			if slices.Contains(keys, m.From) {
				found = append(found, m)
			}
		}
		return found
	})
}

func (db purgeTables) rowsOf(tables ...string) func() table {
	return func() (rows table) {
		for _, name := range tables {
			rows = append(rows, db.world.tables[name].visible()...)
		}
		return rows
	}
}

// oldestOfEachUser returns, for each user, the oldest rows of up to limit different traces and sessions.
func oldestOfEachUser(rows table, limit int) table {
	slices.SortStableFunc(rows, func(a, b *storedRow) int {
		return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.trace, b.trace))
	})
	seen := map[[4]string]bool{}
	counts := map[[2]string]int{}
	return rows.where(func(s *storedRow) bool {
		user := [2]string{s.project, s.userID}
		match := [4]string{s.project, s.userID, s.trace, s.sessionID}
		if seen[match] || counts[user] == limit {
			return false
		}
		seen[match] = true
		counts[user]++
		return true
	})
}

func (db purgeTables) TracesOfUsers(ctx context.Context, users []entity.Key, limit int) ([]purge.Match, error) {
	rows := func() (oldest table) {
		for _, name := range []string{row.Traces, row.EventsFull, row.EventsCore} {
			oldest = append(oldest, oldestOfEachUser(db.world.tables[name].visible(), limit)...)
		}
		return oldest
	}
	return db.matches(ctx, "match users", users, rows, func(s *storedRow) (string, purge.Match) {
		return s.userID, purge.Match{ID: s.trace, SessionID: s.sessionID, Time: s.created}
	})
}

func (db purgeTables) SessionsWithUsers(ctx context.Context, sessions []entity.Key) ([]purge.Match, error) {
	rows := func() table {
		return db.rowsOf(row.Traces, row.EventsCore)().where(func(s *storedRow) bool { return s.userID != "" })
	}
	return db.matches(ctx, "match shared sessions", sessions, rows, func(s *storedRow) (string, purge.Match) {
		return s.sessionID, purge.Match{}
	})
}

func (db purgeTables) ScoresOfSessions(ctx context.Context, sessions []entity.Key) ([]purge.Match, error) {
	return db.matches(ctx, "match sessions", sessions, db.rowsOf(row.Scores), func(s *storedRow) (string, purge.Match) {
		return s.sessionID, purge.Match{ID: s.id, Time: s.created}
	})
}

func (db purgeTables) MembersOfTraces(ctx context.Context, kind string, traces []entity.Key) ([]purge.Match, error) {
	rows := func() table { return db.world.tables[entity.Key{Kind: kind}.Table()].final() }
	return db.matches(ctx, "match each "+kind, traces, rows, func(s *storedRow) (string, purge.Match) {
		return s.trace, purge.Match{ID: s.id, Time: max(s.created, s.version)}
	})
}

func (db purgeTables) ExpiredMembers(
	ctx context.Context, kind string, cuts map[string]row.Time,
) ([]purge.Match, error) {
	return query(ctx, db.clickHouse, "match each expired "+kind, len(cuts), func() (found []purge.Match) {
		for _, s := range db.world.tables[entity.Key{Kind: kind}.Table()].final() {
			if isExpired(s, cuts) && s.version > max(cuts[s.project], s.created) {
				project := entity.Key{ProjectID: s.project, Kind: avro.KindProject}
				found = append(found, purge.Match{From: project, ID: s.id, Time: s.version})
			}
		}
		return found
	})
}

func (db purgeTables) LastTimes(ctx context.Context, traces []entity.Key) ([]purge.Match, error) {
	rows := db.rowsOf(row.Traces, row.Observations, row.EventsFull)
	return db.matches(ctx, "match times", traces, rows, func(s *storedRow) (string, purge.Match) {
		return s.trace, purge.Match{Time: s.dated}
	})
}

func (db purgeTables) ObservationsInSummaries(ctx context.Context, traces []entity.Key) ([]entity.Key, error) {
	return query(ctx, db.clickHouse, "match summaries", len(traces), func() (found []entity.Key) {
		for _, s := range db.world.tables[row.Summaries].visible() {
			if s.value.(*row.Summary).Kind == entity.KindMembers && slices.Contains(traces, keysOf(s)[0]) {
				found = append(found, entity.Key{ProjectID: s.project, Kind: avro.KindObservation, ID: s.id})
			}
		}
		return found
	})
}

func (db purgeTables) Marked(ctx context.Context, projects []entity.Key) (map[entity.Key]row.Time, error) {
	return query(ctx, db.clickHouse, "match markers", len(projects), func() map[entity.Key]row.Time {
		marked := map[entity.Key]row.Time{}
		for _, name := range tableNames {
			for _, s := range db.world.tables[name] {
				for _, key := range keysOf(s) {
					isWanted := slices.Contains(projects, entity.Key{ProjectID: s.project, Kind: avro.KindProject})
					if through := db.world.markers.through(key); isWanted && through != 0 {
						marked[key] = through
					}
				}
			}
		}
		return marked
	})
}

func (db purgeTables) Search(ctx context.Context, name string, keys []entity.Key, hidden bool) ([]purge.Hit, error) {
	if !slices.Contains(tableNames, name) {
		return nil, nil
	}
	return query(ctx, db.clickHouse, "search "+name, len(keys), func() (hits []purge.Hit) {
		for _, s := range db.world.tables[name] {
			for _, key := range keysOf(s) {
				if (hidden || !s.hidden) && slices.Contains(keys, key) {
					hits = append(hits, hitOf(s, key))
				}
			}
		}
		return hits
	})
}

func hitOf(s *storedRow, key entity.Key) purge.Hit {
	hit := purge.Hit{Key: key, Created: s.created, Partition: "all", Rows: 1, Ref: s}
	if key.Kind == avro.KindObservation || key.Kind == avro.KindScore {
		hit.TraceID = s.trace
	}
	return hit
}

// Delete hides only the rows that Search has seen, which is the least that its contract allows.
func (db purgeTables) Delete(ctx context.Context, name string, hits []purge.Hit) error {
	if len(hits) == 0 {
		return nil
	}
	return db.write(ctx, clickHouseStore, "delete from "+name, func() {
		db.world.hide(db.world.tables[name].where(func(s *storedRow) bool {
			return slices.ContainsFunc(hits, func(hit purge.Hit) bool { return hit.Ref == s })
		}))
	})
}

func isExpired(s *storedRow, cuts map[string]row.Time) bool {
	cut, hasCut := cuts[s.project]
	return hasCut && s.dated <= cut
}

func (db purgeTables) SearchExpired(
	ctx context.Context, name string, cuts map[string]row.Time, hidden bool,
) ([]purge.Hit, error) {
	return query(ctx, db.clickHouse, "search by project in "+name, len(cuts), func() (hits []purge.Hit) {
		for _, s := range db.world.tables[name] {
			if (hidden || !s.hidden) && isExpired(s, cuts) {
				hits = append(hits, hitOf(s, entity.Key{ProjectID: s.project, Kind: avro.KindProject}))
			}
		}
		return hits
	})
}

func (db purgeTables) DeleteExpired(ctx context.Context, name string, cuts map[string]row.Time) error {
	return db.write(ctx, clickHouseStore, "delete by project from "+name, func() {
		db.world.hide(db.world.tables[name].where(func(s *storedRow) bool { return isExpired(s, cuts) }))
	})
}

func (db purgeTables) Rewrite(ctx context.Context, name string, _ []string) error {
	return db.write(ctx, clickHouseStore, "rewrite "+name, func() {
		db.world.tables[name] = db.world.tables[name].visible()
	})
}

// OldParts finds none, because a rewrite in memory leaves no files.
func (db purgeTables) OldParts(context.Context) ([]string, error) { return nil, nil }

// IDs gives the tables' names, because no table is ever dropped.
func (db purgeTables) IDs(ctx context.Context) ([]string, error) {
	return read(ctx, db.process, clickHouseStore, "read the tables' ids", func() []string {
		return slices.Clone(tableNames)
	})
}

func (db purgeTables) Unavailable(_ context.Context, err error) bool {
	return errors.Is(err, errInjected)
}
