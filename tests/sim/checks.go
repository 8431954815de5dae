package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/held"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// invariant is a promise that a schedule can break.
type invariant string

const (
	successIsDurable  invariant = "an acknowledged event becomes a row or a dead letter"
	commitLast        invariant = "a pointer is committed last, and in the end"
	rowsFollowEvents  invariant = "a row is a function of its events, and of what people did to it"
	deletedStaysGone  invariant = "nothing undoes a deletion"
	erasedIsNotFound  invariant = "erased means looked for and not found"
	oneLiveRow        invariant = "an entity has one live row, which ordinary traffic writes once"
	tenantsDoNotMix   invariant = "tenants do not mix"
	feedIsTheTable    invariant = "the highest version of each key in the feed is the table's row"
	simulationIsWhole invariant = "the simulation has all that the pipeline uses"
)

type violation struct {
	invariant invariant
	detail    string
}

func (v *violation) String() string {
	return fmt.Sprintf("broken invariant (%s): %s", v.invariant, v.detail)
}

// checker is what the checks remember.
type checker struct {
	// violation is the first that was found. It ends the schedule.
	violation *violation
	// checked are the deletions whose state has said that the last check is done.
	checked []*deleted
	// writtenLate holds the traces of which a process has stored a row after it had lost its partition. Such a row
	// may outlast the last check, until that process has reported it.
	writtenLate map[rowID]bool
	// rootInserts counts the inserts of each OTLP root span.
	rootInserts map[rowID]int
	garbage     []*kgo.Record
}

func newChecker() checker {
	return checker{writtenLate: map[rowID]bool{}, rootInserts: map[rowID]int{}}
}

func (w *world) violate(broken invariant, format string, arguments ...any) {
	if w.violation == nil {
		w.violation = &violation{broken, fmt.Sprintf(format, arguments...)}
		w.note("", "VIOLATION: "+w.violation.String())
	}
}

func (s *storedRow) traceID() rowID { return rowID{project: s.project, id: s.trace} }

// covers reports whether a deletion takes a row, by what the row itself says.
func (w *world) covers(d *deleted, s *storedRow) bool {
	switch {
	case d.project != s.project || s.tombstone:
		return false
	case d.kind == avro.KindTrace:
		return s.trace == d.id
	case d.kind == avro.KindProject:
		return true
	case d.kind == avro.KindUser:
		namedUser := func(sent *delivery) bool {
			return sent.trace.id == s.trace && sent.produced && sent.pointer.Arrival <= d.at && d.names(sent)
		}
		isUsers := s.userID == d.id && s.created <= d.at && slices.ContainsFunc(w.deliveries, namedUser)
		return isUsers && !w.waitsForItsTrace(d, s)
	default:
		return slices.Contains(keysOf(s), entity.Key{ProjectID: d.project, Kind: d.kind, ID: d.id}) && s.created <= d.at
	}
}

// waitsForItsTrace reports whether a row is the copy of an observation whose trace still has a queued event from before
// a deletion. Such a copy takes its user from the trace's row, which later events alone may have made. The manual says
// that the trace is then found when the processor reaches the queued event, and is deleted by a request of its own.
func (w *world) waitsForItsTrace(d *deleted, s *storedRow) bool {
	_, isSpan := s.value.(*row.Event)
	isOlder := func(record *kgo.Record) bool {
		var pointer avro.Pointer
		must(avro.Pointers.Decode(record.Value, &pointer))
		return pointer.Arrival <= d.at
	}
	trace := entity.Key{ProjectID: s.project, Kind: avro.KindTrace, ID: s.trace}
	isCopy := isSpan && s.id != entity.RootPrefix+s.trace
	return isCopy && (w.hasUncommittedPointer(trace, isOlder) || w.hasUncheckedLateRequest(trace))
}

// hasUncheckedLateRequest reports whether a stage has asked for a trace's deletion, and its last check is yet to come.
func (w *world) hasUncheckedLateRequest(trace entity.Key) bool {
	namesTrace := func(t deletion.Target) bool { return t.Kind == avro.KindTrace && t.ID == trace.ID }
	for _, request := range slices.Concat(w.requests(deletion.Inbox), w.requests(deletion.Open)) {
		isPending := request.Origin == deletion.OriginLate && request.Checked == 0
		if isPending && request.ProjectID == trace.ProjectID && slices.ContainsFunc(request.Targets, namesTrace) {
			return true
		}
	}
	return false
}

// checkInsert runs for each row as it is stored.
func (w *world) checkInsert(by *process, into string, s *storedRow) {
	if by != nil && by.member != nil && by.member.hasLateWork() {
		w.writtenLate[s.traceID()] = true
	}
	for _, text := range []string{s.name, s.sessionID} {
		if owner, _, isMarked := strings.Cut(text, ":"); isMarked && owner != s.project {
			w.violate(tenantsDoNotMix, "%s has the text %q in %s", s, text, into)
		}
	}
	for _, d := range w.checked {
		if w.covers(d, s) && !w.writtenLate[s.traceID()] {
			w.violate(deletedStaysGone, "%s is inserted into %s after the deletion of %s was checked", s, into, d)
		}
	}
	if into == row.EventsFull && s.id == rootSpan && !s.tombstone {
		w.rootInserts[s.rowID]++
	}
}

// hasUncommittedPointer looks for an entity among those uncommitted and held records for which include is true.
func (w *world) hasUncommittedPointer(key entity.Key, include func(*kgo.Record) bool) bool {
	for _, log := range slices.Concat(w.broker[names.Pointers()], w.broker[names.Overflow()], w.broker[names.Held()]) {
		for _, record := range log.records[log.commit.Offset:] {
			var pointer avro.Pointer
			err := avro.Pointers.Decode(record.Value, &pointer)
			if err == nil && entity.KeyOf(&pointer) == key && include(record) {
				return true
			}
		}
	}
	return false
}

// checkCommit makes sure that each pointer which a commit has passed has its rows.
func (w *world) checkCommit(log *partition, from int64) {
	if log.topic != names.Pointers() && log.topic != names.Overflow() {
		return
	}
	for _, record := range log.records[from:log.commit.Offset] {
		var pointer avro.Pointer
		if avro.Pointers.Decode(record.Value, &pointer) != nil || pointer.Object == "" {
			continue
		}
		d := w.deliveryOf(&pointer)
		if w.mayBeDeleted(d.trace) || w.hasRows(d) {
			continue
		}
		// The pointer may have been forwarded, or a later one that is in the other lane or was held may have superseded
		// it.
		standsIn := func(other *kgo.Record) bool {
			var copied avro.Pointer
			must(avro.Pointers.Decode(other.Value, &copied))
			return copied.Arrival == pointer.Arrival || other.Topic != log.topic || held.WasReleased(other)
		}
		if !w.hasUncommittedPointer(d.key, standsIn) {
			w.violate(commitLast, "%s@%d is committed, but nothing is stored for %s", log, record.Offset, d)
		}
	}
}

func (w *world) deliveryOf(pointer *avro.Pointer) *delivery {
	isIt := func(d *delivery) bool { return d.key == entity.KeyOf(pointer) && d.pointer.Arrival == pointer.Arrival }
	return w.deliveries[slices.IndexFunc(w.deliveries, isIt)]
}

// hasRows reports whether each entity of a delivery that ClickHouse takes has a row of any version.
func (w *world) hasRows(d *delivery) bool {
	has := func(id rowID) bool {
		return len(w.tables[d.key.Table()].where(func(s *storedRow) bool { return s.rowID == id && !s.tombstone })) > 0
	}
	if d.key.Kind != avro.KindSpans {
		return d.hasRefusedRow() || has(rowID{project: d.key.ProjectID, id: d.key.ID})
	}
	isMissing := func(s span) bool { return s.name != refusedName && !has(rowID{d.key.ProjectID, d.key.ID, s.id}) }
	return !slices.ContainsFunc(d.spans, isMissing)
}

const journalFolder = "tracefold/deletions/"

// request reads a delete request from the bucket.
func (w *world) request(key string) *deletion.Request {
	segments := strings.Split(strings.TrimPrefix(key, journalFolder), "/")
	journal := deletion.New(nil, raw.Store{Objects: w.objects}, nil).Journal()
	request, err := journal.Get(context.Background(), deletion.Folder(segments[0]), segments[1], segments[2])
	must(err)
	return request
}

func (w *world) requests(folder deletion.Folder) (requests []*deletion.Request) {
	for _, key := range w.listObjects(journalFolder + string(folder) + "/") {
		requests = append(requests, w.request(key))
	}
	return requests
}

// checkStoredObject holds a delete request to what its state says, at the moment when a client could read that state.
func (w *world) checkStoredObject(key string) {
	index := slices.IndexFunc(w.deletions, func(d *deleted) bool { return d.requestID == path.Base(key) })
	if index < 0 {
		return
	}
	d := w.deletions[index]
	request := w.request(key)
	if request.Checked > 0 && !slices.Contains(w.checked, d) {
		w.note("", fmt.Sprint("the deletion of ", d, " is CHECKED"))
		w.checked = append(w.checked, d)
		w.checkNoRows(deletedStaysGone, d, false)
	}
	if request.Erased > 0 {
		w.note("", fmt.Sprint("the deletion of ", d, " is ERASED"))
		w.checkNoRows(erasedIsNotFound, d, true)
		w.checkNoRawEvents(func(sent *delivery) bool { return sent.pointer.Arrival <= d.at && d.names(sent) })
	}
}

// names reports whether a deletion takes a delivery, by what the delivery itself says.
func (d *deleted) names(sent *delivery) bool {
	switch {
	case d.project != sent.key.ProjectID:
		return false
	case d.kind == avro.KindUser:
		return sent.trace.user == d.id && sent.namesUser()
	default:
		return d.kind == avro.KindProject || sent.key.ID == d.id || sent.event.traceID == d.id
	}
}

func (w *world) checkNoRows(broken invariant, d *deleted, hiddenToo bool) {
	for _, name := range tableNames {
		for _, s := range w.tables[name] {
			if (hiddenToo || !s.hidden) && w.covers(d, s) && !w.writtenLate[s.traceID()] {
				w.violate(broken, "%s still has %s of the deleted %s", name, s, d)
			}
		}
	}
}

// checkNoRawEvents searches the raw objects and the dead letters' copies.
func (w *world) checkNoRawEvents(isErased func(*delivery) bool) {
	ctx := context.Background()
	store := raw.Store{Objects: w.objects}
	for _, key := range slices.Concat(w.listObjects(store.Folder(raw.Events)), w.listObjects(store.Folder(raw.Dead))) {
		if !raw.Indexed(key) {
			continue
		}
		pointers, err := store.Index(ctx, key)
		must(err)
		for _, pointer := range pointers {
			data, err := w.objects.Get(ctx, key, pointer.Offset, pointer.Length)
			must(err)
			if d := w.deliveryOf(pointer); isErased(d) && !raw.Frame(data).Blanked() {
				w.violate(erasedIsNotFound, "%s still holds %s", key, d)
			}
		}
	}
}

// isGone takes the markers' word for a trace that a deletion may or may not have taken.
func (w *world) isGone(t *trace) bool {
	if w.fateOf(t) == eitherWay {
		return w.markers.through(entity.Key{ProjectID: t.project, Kind: avro.KindTrace, ID: t.id}) != 0
	}
	return w.fateOf(t) == gone
}

// checkSettled runs once the pipeline has nothing left to do.
func (w *world) checkSettled() {
	expected := w.expectedRows(w.isGone)
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		w.checkTable(name, expected[name])
	}
	w.checkDeadLetters()
	if w.hasFeed {
		w.checkFeed()
	}
	clear(w.writtenLate)
	for _, d := range w.deletions {
		w.checkNoRows(deletedStaysGone, d, false)
		if w.erases() {
			w.checkNoRows(erasedIsNotFound, d, true)
		}
	}
	if w.erases() {
		w.checkNoRawEvents(func(d *delivery) bool { return d.produced && w.isDeleted(d, w.isGone) })
	}
	if w.calm && !w.besideLangfuse {
		w.checkWrittenOnce()
	}
}

func (w *world) checkTable(name string, expected map[rowID]columns) {
	live := w.tables[name].final()
	// The events tables are read without FINAL.
	if name == row.EventsFull || name == row.EventsCore {
		live = w.tables[name].visible()
	}
	seen := map[rowID]*storedRow{}
	for _, s := range live {
		want, isExpected := expected[s.rowID]
		got := columnsOf(s)
		if want.name == anyName {
			got.name = anyName
		}
		switch {
		case seen[s.rowID] != nil:
			w.violate(oneLiveRow, "%s has both %s and %s", name, seen[s.rowID], s)
		case !isExpected && len(w.deletions) > 0:
			w.violate(deletedStaysGone, "%s has %s", name, s)
		case !isExpected || s.tombstone:
			w.violate(oneLiveRow, "%s has %s, which nothing accounts for", name, s)
		case got != want && (len(live.where(func(other *storedRow) bool { return other.rowID == s.rowID })) == 1):
			w.violate(rowsFollowEvents, "%s has %s as\n\t%+v, not\n\t%+v", name, s, got, want)
		}
		seen[s.rowID] = s
	}
	byText := func(a, b rowID) int { return cmp.Compare(a.String(), b.String()) }
	for _, id := range slices.SortedFunc(maps.Keys(expected), byText) {
		if seen[id] == nil {
			w.violate(successIsDurable, "%s lacks %s", name, id)
		}
	}
}

// checkDeadLetters wants a letter for all that cannot be stored, and for nothing else.
func (w *world) checkDeadLetters() {
	letters := w.letters()
	isAbout := func(letter deadletter.Entry, record *kgo.Record) bool {
		return letter.Topic == record.Topic && letter.Partition == record.Partition && letter.Offset == record.Offset
	}
	for _, record := range w.garbage {
		if !slices.ContainsFunc(letters, func(letter deadletter.Entry) bool { return isAbout(letter, record) }) {
			w.violate(successIsDurable, "no dead letter tells of %s@%d", w.broker.partitionFor(record), record.Offset)
		}
	}
	hasLetter := map[entity.Key]bool{}
	for _, letter := range letters {
		key := entity.Key{ProjectID: letter.ProjectID, Kind: letter.Kind, ID: letter.EntityID}
		hasLetter[key] = true
		isGarbage := slices.ContainsFunc(w.garbage, func(record *kgo.Record) bool { return isAbout(letter, record) })
		isRefused := slices.ContainsFunc(w.deliveries, func(d *delivery) bool {
			return d.key == key && d.hasRefusedRow()
		})
		if !isGarbage && !isRefused {
			w.violate(successIsDurable, "%v is a dead letter, for no fault of its own: %s", key, letter.Cause)
		}
	}
	for _, d := range w.deliveries {
		if d.produced && d.hasRefusedRow() && !w.isDeleted(d, w.isGone) && !hasLetter[d.key] {
			w.violate(successIsDurable, "no dead letter tells of %s", d)
		}
	}
}

// checkWrittenOnce looks at root spans, whose rows no other span can change: each copy is inserted at most once.
func (w *world) checkWrittenOnce() {
	for _, t := range w.traces {
		copies := 0
		for _, d := range w.deliveries {
			if d.trace == t && slices.ContainsFunc(d.spans, func(s span) bool { return s.id == rootSpan }) {
				copies++
			}
		}
		if inserts := w.rootInserts[rowID{t.project, t.id, rootSpan}]; inserts > copies {
			w.violate(oneLiveRow, "without any fault, %d copies of the root of %s took %d inserts", copies, t, inserts)
		}
	}
}
