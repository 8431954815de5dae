package sim

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// model is all that clients have done. The rows that must follow from that are worked out in this file, from the
// rules in the manual, with none of the pipeline's code.
type model struct {
	traces []*trace
	// deliveries are in the order of their arrival.
	deliveries []*delivery
	deletions  []*deleted
}

// trace is sent either as OTLP spans or as batch events. Either kind has a score.
type trace struct {
	project, id, user string
	isOTLP, public    bool
	// lastCopies are the spans as they were last drawn.
	lastCopies map[string]span

	unpublishedAt row.Time
	scoreEdit     *scoreEdit
}

type scoreEdit struct {
	at    row.Time
	name  string
	value int
}

// span is one copy of an OTLP span.
type span struct {
	id, name, user, session string
	start                   row.Time
	tokens                  int
}

// event is a batch event. A zero field is one that it does not set.
type event struct {
	kind string
	// at is the envelope's time, and start a trace's timestamp or an observation's start.
	at, start           row.Time
	name, user, traceID string
	public              bool
	// tokens is also a score's value.
	tokens int
}

// delivery is what one request brings for one entity: spans, or else an event.
type delivery struct {
	trace   *trace
	key     entity.Key
	spans   []span
	event   event
	pointer avro.Pointer
	// produced says that the pointer reaches Kafka. Otherwise only the raw object has the events.
	produced bool
}

// deleted is one deletion that a client has asked for.
type deleted struct {
	project, kind, id string
	at                row.Time
	// requestID is set once the client has its answer.
	requestID string
}

func (t *trace) scoreID() string { return t.id + "-score" }

func (t *trace) String() string { return t.project + "/" + shortID(t.id) }

func (d *deleted) String() string { return fmt.Sprint(d.kind, " ", d.project, "/", shortID(d.id)) }

func (d *delivery) String() string {
	text := fmt.Sprint(d.key.Kind, " ", d.key.ProjectID, "/", shortID(d.key.ID), " arrival ", clock(d.pointer.Arrival))
	for _, s := range d.spans {
		text += fmt.Sprintf(" {%s %q at %s user %q session %q}",
			shortID(s.id), s.name, clock(s.start), s.user, s.session)
	}
	if e := d.event; e.kind != "" {
		text += fmt.Sprintf(" {%s of %s %q at %s trace %q user %q public %v, %d}",
			e.kind, clock(e.at), e.name, clock(e.start), shortID(e.traceID), e.user, e.public, e.tokens)
	}
	if !d.produced {
		text += " WITHOUT A POINTER"
	}
	return text
}

// namesUser reports whether a delivery names the user of its trace, who is the only one that can be deleted.
func (d *delivery) namesUser() bool {
	return d.event.user == d.trace.user || slices.ContainsFunc(d.spans, func(s span) bool { return s.user != "" })
}

func (d *delivery) hasRefusedRow() bool {
	isRefused := func(s span) bool { return s.name == refusedName }
	return d.event.name == refusedName || slices.ContainsFunc(d.spans, isRefused)
}

// fate says whether a trace is deleted.
type fate int

const (
	kept fate = iota
	// eitherWay is for a trace that began before its user was deleted, but for which no pointer named the user until
	// afterwards. The deletion takes it only if a search finds that name.
	eitherWay
	gone
)

func (m *model) fateOf(t *trace) fate {
	result := kept
	for _, d := range m.deletions {
		if d.project != t.project {
			continue
		}
		if d.kind == avro.KindProject || (d.kind == avro.KindTrace && d.id == t.id) {
			return gone
		}
		for _, sent := range m.deliveries {
			if d.kind != avro.KindUser || d.id != t.user || sent.trace != t || sent.pointer.Arrival > d.at {
				continue
			}
			if sent.produced && sent.namesUser() {
				return gone
			}
			result = eitherWay
		}
	}
	return result
}

// mayBeDeleted reports whether any deletion so far may concern the trace or its score.
func (m *model) mayBeDeleted(t *trace) bool { return m.fateOf(t) != kept || m.scoreDeletedAt(t) != 0 }

func (m *model) scoreDeletedAt(t *trace) (at row.Time) {
	for _, d := range m.deletions {
		if d.project == t.project && d.id == t.scoreID() {
			at = d.at
		}
	}
	return at
}

// isDeleted reports whether a delivery's events are deleted, given the traces that are.
func (m *model) isDeleted(d *delivery, isGone func(*trace) bool) bool {
	isProject := func(deletion *deleted) bool {
		return deletion.kind == avro.KindProject && deletion.project == d.key.ProjectID
	}
	switch {
	case slices.ContainsFunc(m.deletions, isProject):
		return true
	case d.key.Kind == avro.KindObservation:
		// An observation of which no event names a trace is in none.
		namesTrace := func(other *delivery) bool {
			return other.key == d.key && other.produced && other.event.traceID != ""
		}
		return isGone(d.trace) && (d.event.traceID != "" || slices.ContainsFunc(m.deliveries, namesTrace))
	case d.key.ID == d.trace.scoreID() && d.pointer.Arrival <= m.scoreDeletedAt(d.trace):
		return true
	default:
		return isGone(d.trace)
	}
}

// columns are those of a row that the checks compare.
type columns struct {
	name, kind, trace        string
	start                    string
	user, session, traceName string
	public                   bool
	// tokens is also a score's value.
	tokens int
	cost   row.Money
	author string
}

// anyName is expected where the rules leave a name open.
const anyName = "*"

// rows gives the live rows of the tables.
type rows map[string]map[rowID]columns

func (m *model) expectedRows(isGone func(*trace) bool) rows {
	expected := rows{row.Traces: {}, row.Observations: {}, row.Scores: {}, row.EventsFull: {}}
	byEntity := map[entity.Key][]*delivery{}
	for _, d := range m.deliveries {
		if d.produced && !m.isDeleted(d, isGone) && d.event.name != refusedName {
			byEntity[d.key] = append(byEntity[d.key], d)
		}
	}
	for key, deliveries := range byEntity {
		id := rowID{project: key.ProjectID, id: key.ID}
		switch key.Kind {
		case avro.KindSpans:
			expectSpans(expected[row.EventsFull], deliveries)
		case avro.KindTrace:
			expected[row.Traces][id] = expectedTrace(deliveries)
		case avro.KindObservation:
			expected[row.Observations][id] = expectedObservation(deliveries)
		default:
			expected[row.Scores][id] = expectedScore(deliveries, m.scoreDeletedAt(deliveries[0].trace))
		}
	}
	expectCopies(expected)
	expected[row.EventsCore] = expected[row.EventsFull]
	return expected
}

// expectSpans keeps the last copy of each span. A span takes the user and the session that it lacks from the root, or
// else from the earliest span that has one.
func expectSpans(expected map[rowID]columns, deliveries []*delivery) {
	t := deliveries[0].trace
	var spans []span
	for _, d := range deliveries {
		for _, s := range d.spans {
			spans = slices.DeleteFunc(spans, func(earlier span) bool { return earlier.id == s.id })
			if s.name != refusedName {
				spans = append(spans, s)
			}
		}
	}
	rank := func(s span) row.Time {
		if s.id == rootSpan {
			return 0
		}
		return s.start
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(rank(a), rank(b)) })
	var user, session string
	for _, s := range spans {
		user = cmp.Or(user, s.user)
		session = cmp.Or(session, s.session)
	}
	for _, s := range spans {
		expected[rowID{t.project, t.id, s.id}] = columns{
			name:    s.name,
			trace:   t.id,
			start:   clock(s.start),
			user:    user,
			session: cmp.Or(s.session, session),
			public:  t.public && t.unpublishedAt == 0,
			tokens:  s.tokens,
			cost:    row.Money(s.tokens) * tokenPrice,
		}
	}
}

// merged folds events by their envelope's time. The first to give a start or a trace decides it, and the last any other
// field. Without a start, the earliest envelope's time serves.
func merged(deliveries []*delivery) event {
	byTime := slices.SortedFunc(slices.Values(deliveries), func(a, b *delivery) int {
		return cmp.Compare(a.event.at, b.event.at)
	})
	var all event
	for _, d := range byTime {
		e := d.event
		all.kind = e.kind
		all.start = cmp.Or(all.start, e.start)
		all.traceID = cmp.Or(all.traceID, e.traceID)
		all.name = cmp.Or(e.name, all.name)
		all.user = cmp.Or(e.user, all.user)
		all.tokens = cmp.Or(e.tokens, all.tokens)
	}
	all.start = cmp.Or(all.start, byTime[0].event.at)
	return all
}

func arrivedAfter(deliveries []*delivery, at row.Time) []*delivery {
	return slices.DeleteFunc(slices.Clone(deliveries), func(d *delivery) bool { return d.pointer.Arrival <= at })
}

func expectedTrace(deliveries []*delivery) columns {
	t := deliveries[0].trace
	all := merged(deliveries)
	publishes := func(d *delivery) bool { return d.event.public }
	isPublic := slices.ContainsFunc(arrivedAfter(deliveries, t.unpublishedAt), publishes)
	return columns{name: all.name, trace: t.id, start: clock(all.start), user: all.user, public: isPublic}
}

func expectedObservation(deliveries []*delivery) columns {
	all := merged(deliveries)
	kind := "GENERATION"
	if all.kind == "span-create" {
		kind = "SPAN"
	}
	return columns{
		name:   all.name,
		kind:   kind,
		trace:  cmp.Or(all.traceID, deliveries[0].key.ID),
		start:  clock(all.start),
		tokens: all.tokens,
		cost:   row.Money(all.tokens) * tokenPrice,
	}
}

// expectedScore lets an edit outrank every event that arrived before it. The time of an edited score is left open.
func expectedScore(deliveries []*delivery, deletedAt row.Time) columns {
	t := deliveries[0].trace
	edit := t.scoreEdit
	if edit == nil || deletedAt != 0 {
		all := merged(deliveries)
		return columns{name: all.name, trace: t.id, start: clock(all.start), tokens: all.tokens}
	}
	last := event{name: edit.name, tokens: edit.value}
	if later := arrivedAfter(deliveries, edit.at); len(later) > 0 {
		// The edit has not changed the name, which goes to the last of these and of whichever events its row had.
		last = event{name: anyName, tokens: merged(later).tokens}
	}
	return columns{name: last.name, trace: t.id, tokens: last.tokens, author: editor}
}

// expectCopies adds a span for each trace and each observation, with the fields of its trace.
func expectCopies(expected rows) {
	add := func(project, spanID string, c columns) {
		t := expected[row.Traces][rowID{project: project, id: c.trace}]
		c.kind = ""
		c.user, c.traceName, c.public = t.user, t.name, t.public
		expected[row.EventsFull][rowID{project, c.trace, spanID}] = c
	}
	for id, c := range expected[row.Traces] {
		add(id.project, "t-"+id.id, c)
	}
	for id, c := range expected[row.Observations] {
		add(id.project, id.id, c)
	}
}

func columnsOf(s *storedRow) columns {
	c := columns{name: s.name, trace: s.trace, start: clock(s.dated), user: s.userID, session: s.sessionID}
	var usage row.Usage
	switch r := s.value.(type) {
	case *row.Trace:
		c.public = r.Public
	case *row.Observation:
		c.kind, usage = r.Type, r.Usage
	case *row.Event:
		c.public, c.traceName, usage = r.Public, r.TraceName, r.Usage
	case *row.Score:
		c.tokens, c.author = int(r.Value), textOf(r.AuthorUserID)
		if c.author != "" {
			c.start = ""
		}
	}
	for _, entry := range usage.UsageDetails {
		if entry.Key == "total" {
			c.tokens = int(entry.Value)
		}
	}
	for _, entry := range usage.CostDetails {
		if entry.Key == "total" {
			c.cost = entry.Value
		}
	}
	return c
}
