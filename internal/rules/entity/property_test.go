package entity

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	gocmp "github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/fence"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

// delivery is a pointer with its payload.
type delivery struct {
	avro.Pointer
	payload string
}

// database is what a writer would have stored of one entity: the highest version at each sort key, as FINAL shows it.
type database struct {
	t         *testing.T
	key       Key
	rows      map[string][]byte
	summaries map[string]row.Summary
	// logIndexes and logRecords are the summaries of log events.
	logIndexes map[string]row.Summary
	logRecords map[SummaryKey]row.Summary
	overflowed map[string]string
	fence      fence.Fence
	// allowsOutranked says that a write may have a lower version than a stored row, which then stays.
	allowsOutranked bool
}

func newDatabase(t *testing.T, key Key) *database {
	return &database{
		t: t, key: key, rows: map[string][]byte{}, summaries: map[string]row.Summary{},
		logIndexes: map[string]row.Summary{}, logRecords: map[SummaryKey]row.Summary{}, overflowed: map[string]string{},
	}
}

func decoded[R any](t *testing.T, codec *avro.Codec[R], data []byte) *R {
	r := new(R)
	if err := codec.Decode(data, r); err != nil {
		t.Fatal(err)
	}
	return r
}

const day = 24 * 3600 * 1000 * row.Millisecond

// serverDay is the day of a time on a server whose zone is three and a half hours behind UTC.
func serverDay(t row.Time) row.Time { return (t - 14*quarterHour).Floor(day) }

// describe returns a row's place, as precise as its table's sort key, and its stamps.
func describe(r any) (label string, at row.Time, stamps *row.Stamps) {
	switch r := r.(type) {
	case *row.Trace:
		return "", serverDay(r.Timestamp), &r.Stamps
	case *row.Observation:
		return r.Type, serverDay(r.StartTime), &r.Stamps
	case *row.Score:
		return r.Name, serverDay(r.Timestamp), &r.Stamps
	default:
		e := r.(*row.Event)
		return e.SpanID, e.StartTime, &e.Stamps
	}
}

func (db *database) decode(data []byte) any {
	switch db.key.Kind {
	case avro.KindTrace:
		return decoded(db.t, avro.Traces, data)
	case avro.KindObservation:
		return decoded(db.t, avro.Observations, data)
	case avro.KindScore:
		return decoded(db.t, avro.Scores, data)
	default:
		return decoded(db.t, avro.Events, data)
	}
}

func (db *database) write(change avro.Change) {
	if !db.fence.Admit(&change) {
		return
	}
	for _, write := range change.Writes {
		for _, data := range append(slices.Clone(write.Tombstones), write.Row) {
			if len(data) == 0 {
				continue
			}
			label, at, stamps := describe(db.decode(data))
			key := fmt.Sprint(label, "@", at)
			if before, exists := db.rows[key]; exists {
				// Two tombstones of one write may share a key.
				_, _, old := describe(db.decode(before))
				if db.allowsOutranked && old.EventTS > stamps.EventTS {
					continue
				}
				if twins := *old == *stamps && old.IsDeleted != 0; old.EventTS >= stamps.EventTS && !twins &&
					!db.allowsOutranked {
					db.t.Fatalf("version %d at %s does not outrank %d", stamps.EventTS, key, old.EventTS)
				}
			}
			db.rows[key] = data
		}
		for _, summary := range write.Summaries {
			switch summary.Kind {
			case db.key.Kind:
				keepLive(db.summaries, summary.SubKey, summary)
			case LogsOf(db.key).Kind:
				keepLive(db.logIndexes, summary.SubKey, summary)
			case KindLogRecords:
				place := SummaryKeyOf(&summary)
				keepLive(db.logRecords, place, summary)
			}
		}
	}
}

func keepLive[K comparable](live map[K]row.Summary, key K, summary row.Summary) {
	if summary.Sequence > live[key].Sequence {
		live[key] = summary
	}
}

func (db *database) live() (rows []any) {
	for _, key := range slices.Sorted(maps.Keys(db.rows)) {
		if r := db.decode(db.rows[key]); !isDeleted(r) {
			rows = append(rows, r)
		}
	}
	return rows
}

func isDeleted(r any) bool {
	_, _, stamps := describe(r)
	return stamps.IsDeleted != 0
}

// rowsFor returns the live rows at the sort keys that are needed.
func (db *database) rowsFor(needs *Needs) Rows {
	var rows Rows
	for _, live := range db.live() {
		label, day, _ := describe(live)
		switch r := live.(type) {
		case *row.Trace:
			if slices.ContainsFunc(needs.Traces, func(k row.TraceKey) bool { return serverDay(k.Timestamp) == day }) {
				rows.Traces = append(rows.Traces, *r)
			}
		case *row.Observation:
			isAt := func(k row.ObservationKey) bool { return k.Type == label && serverDay(k.StartTime) == day }
			if slices.ContainsFunc(needs.Observations, isAt) {
				rows.Observations = append(rows.Observations, *r)
			}
		case *row.Score:
			isAt := func(k row.ScoreKey) bool { return k.Name == label && serverDay(k.Timestamp) == day }
			if slices.ContainsFunc(needs.Scores, isAt) {
				rows.Scores = append(rows.Scores, *r)
			}
		case *row.Event:
			if slices.Contains(needs.Spans, r.Key()) {
				rows.Spans = append(rows.Spans, *r)
			}
		}
	}
	for _, key := range needs.Summaries {
		if summary, exists := db.logRecords[key]; exists {
			rows.Summaries = append(rows.Summaries, summary)
		}
	}
	return rows
}

func (db *database) read(needs *Needs) *Stored {
	stored, err := NewStored(db.rowsFor(needs))
	if err != nil {
		db.t.Fatal(err)
	}
	return stored
}

// result is the live rows without the columns that say when and from which request a row was written.
func (db *database) result() []any {
	rows := db.live()
	for _, r := range rows {
		_, _, stamps := describe(r)
		stamps.UpdatedAt, stamps.EventTS = 0, 0
		if e, isSpan := r.(*row.Event); isSpan {
			e.CreatedAt, e.BlobStorageFilePath = 0, ""
		}
	}
	return rows
}

// owner is a processor that has the entity's partition.
type owner struct {
	db    *database
	token uint64
	state State
	// edits is nil unless the owner runs beside Langfuse.
	edits *FlagEdits
	// found is the result of a search for unknown rows, if there was one.
	found []Found
}

func (db *database) takeOver(token uint64) *owner {
	db.write(avro.Change{Owner: token, Barrier: true})
	return &owner{db: db, token: token}
}

// finish lets a text of more than fieldLimit bytes overflow into db.
func (db *database) finish(draft *Draft) avro.Write {
	const fieldLimit = 8 << 10
	if draft.NeedsWholeText() {
		draft.ReplaceTexts(func(_, text string) string { return cmp.Or(db.overflowed[text], text) })
	}
	draft.Price(pricing.Default(), nil)
	if draft.MayOverflow(fieldLimit) {
		draft.ReplaceTexts(func(_, text string) string {
			if len(text) <= fieldLimit {
				return text
			}
			token := fmt.Sprint("overflowed-", xxhash.Sum64String(text))
			db.overflowed[token] = text
			return token
		})
	}
	return draft.Encode()
}

// apply restores the state if need be, and gives it a batch with the lowest read limit.
func (o *owner) apply(deliveries ...delivery) (*Needs, map[int]error) {
	t := o.db.t
	if o.state == nil {
		var err error
		o.state, err = Restore(o.db.key, map[Key][]row.Summary{
			o.db.key:         slices.Collect(maps.Values(o.db.summaries)),
			LogsOf(o.db.key): slices.Collect(maps.Values(o.db.logIndexes)),
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	batch := Batch{Edits: o.edits, Found: o.found}
	for _, d := range deliveries {
		input, err := Read(&d.Pointer, []byte(d.payload), func(row.Adjustments) {})
		if err != nil {
			t.Fatal(err)
		}
		batch.Inputs = append(batch.Inputs, input)
	}
	return o.state.Apply(batch)
}

// handle returns one change for each write, as if each had filled a record.
func (o *owner) handle(batch []delivery) []avro.Change {
	needs, refusals := o.apply(batch...)
	if refusals != nil {
		o.db.t.Fatal(refusals)
	}
	return o.fold(needs)
}

func (o *owner) fold(needs *Needs) (changes []avro.Change) {
	for needs != nil {
		var drafts []Draft
		drafts, needs = o.state.Fold(o.db.read(needs))
		for _, draft := range drafts {
			changes = append(changes, avro.Change{Owner: o.token, Writes: []avro.Write{o.db.finish(&draft)}})
		}
	}
	return changes
}

func (o *owner) store(batch ...delivery) (writes []avro.Write) {
	for _, change := range o.handle(batch) {
		o.db.write(change)
		writes = append(writes, change.Writes...)
	}
	o.state.Settle()
	return writes
}

// stormy stores deliveries in any order and batches, with repeats, evictions, and takeovers in the middle of a
// batch, after which the old owner goes on sending.
func stormy(db *database, random *rand.Rand, deliveries []delivery) {
	log := slices.Clone(deliveries)
	for range random.IntN(len(deliveries) + 1) {
		repeat := deliveries[random.IntN(len(deliveries))]
		repeat.Force = random.IntN(3) == 0
		log = append(log, repeat)
	}
	random.Shuffle(len(log), func(a, b int) { log[a], log[b] = log[b], log[a] })
	current := db.takeOver(1)
	var unstored []avro.Change
	for committed, read := 0, 0; committed < len(log); {
		end := min(read+1+random.IntN(3), len(log))
		unstored, read = append(unstored, current.handle(log[read:end])...), end
		switch fate := random.IntN(6); {
		case fate == 0:
			cut := random.IntN(len(unstored) + 1)
			for _, change := range unstored[:cut] {
				db.write(change)
			}
			current = db.takeOver(current.token + 1)
			for _, change := range unstored[cut:] {
				db.write(change)
			}
			unstored, read = nil, committed
		case fate > 1 || read == len(log):
			for _, change := range unstored {
				db.write(change)
			}
			current.state.Settle()
			if unstored, committed = nil, read; fate > 3 {
				current.state = nil
			}
		}
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// some joins each of the fields with a chance of one half.
func some(random *rand.Rand, fields ...string) (text string) {
	for _, field := range fields {
		if random.IntN(2) == 0 {
			text += "," + field
		}
	}
	return text
}

func newDelivery(key Key, arrival int, payload string) delivery {
	return delivery{avro.Pointer{
		ProjectID: key.ProjectID, Kind: key.Kind, EntityID: key.ID, Object: fmt.Sprint("object-", arrival),
		Staged:  true,
		Arrival: 1_800_000_000_000_000 + row.Time(arrival)*300, Attribution: row.Attribution{APIKey: "pk"},
	}, payload}
}

func eventDelivery(t *testing.T, key Key, arrival int, event string) delivery {
	value, err := jsonv.Parse(event)
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := batch.Accept(value, batch.Rules{})
	if err != nil {
		t.Fatalf("%s: %v", event, err)
	}
	return newDelivery(key, arrival, "["+accepted.JSON+"]")
}

func spanDelivery(t *testing.T, key Key, arrival int, spans ...string) delivery {
	export, err := otlp.SplitJSON(
		[]byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[`+strings.Join(spans, ",")+`]}]}]}`), 1<<30)
	if err != nil || export.Rejected > 0 {
		t.Fatalf("%v: %v", spans, err)
	}
	return newDelivery(key, arrival, string(export.Traces[0].Payload))
}

func spanJSON(id, parent string, start int, attributes ...string) string {
	var list []string
	for pair := range slices.Chunk(attributes, 2) {
		list = append(list, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, pair[0], pair[1]))
	}
	return fmt.Sprintf(
		`{"traceId":"e","spanId":%q,"parentSpanId":%q,"startTimeUnixNano":"%d000000000","attributes":[%s]}`,
		id, parent, 1_700_000_000+start, strings.Join(list, ","))
}

func randomDelivery(t *testing.T, random *rand.Rand, key Key, arrival int) delivery {
	word := func() string { return pick(random, "a", "b", "c") }
	moment := func() string {
		return pick(random,
			"2025-01-31T23:59:59Z", "2025-02-01T03:29:59Z", "2025-02-01T03:30:00Z", "2025-02-01T03:30:01Z")
	}
	shared := some(random, `"environment":"`+word()+`"`,
		`"metadata":{"`+word()+`":`+pick(random, `1`, `{"`+word()+`":2}`, `null`)+`}`)
	content := some(random, `"name":"`+word()+`"`, `"input":["`+word()+`"]`,
		`"output":"`+strings.Repeat(word(), 200)+`"`)
	var kind, body string
	switch key.Kind {
	case avro.KindTrace:
		kind, body = "trace-create", content+some(random, `"timestamp":"`+moment()+`"`,
			`"userId":`+pick(random, `null`, `"u"`), `"tags":["`+word()+`"]`)
	case avro.KindObservation:
		kind = pick(random, "span-create", "span-update", "generation-create", "generation-update", "tool-create")
		body = content + some(random, `"traceId":"`+word()+`"`, `"startTime":"`+moment()+`"`,
			`"endTime":"`+moment()+`"`,
			`"model":"gpt-4o"`, fmt.Sprintf(`"usageDetails":{"input":%d}`, random.IntN(9)))
	case avro.KindScore:
		kind, body = "score-create", fmt.Sprintf(`,"traceId":%q,"name":%q,"value":%d`,
			word(), word(), random.IntN(3))+some(random, `"comment":"`+word()+`"`)
	default:
		var spans []string
		for range 1 + random.IntN(3) {
			attributes := []string{"input", word()}
			for _, name := range []string{
				"user.id", "langfuse.trace.name", "langfuse.trace.tags", "session.id", "gen_ai.conversation.id",
			} {
				if random.IntN(4) == 0 {
					attributes = append(attributes, name, pick(random, "x", "gpt-4o"))
				}
			}
			for _, choices := range [][]string{
				{"gen_ai.request.model", "gpt-4o", "x"},
				{"gen_ai.usage.input_tokens", "5", "7"},
				{"output", "text", `{"tool_calls":[{"function":{"name":"f","arguments":"{}"}}]}`},
			} {
				if random.IntN(3) > 0 {
					attributes = append(attributes, choices[0], pick(random, choices[1:]...))
				}
			}
			spans = append(spans, spanJSON(pick(random, "s", "t", "u", "v"), pick(random, "", "s", "s", "t"),
				random.IntN(3), attributes...))
		}
		return spanDelivery(t, key, arrival, spans...)
	}
	return eventDelivery(t, key, arrival,
		fmt.Sprintf(`{"id":"1","type":%q,"timestamp":%q,"body":{"id":"e"%s%s}}`, kind, moment(), body, shared))
}

func TestRowsAreAFunctionOfTheSetOfEvents(t *testing.T) {
	for _, kind := range []string{avro.KindTrace, avro.KindObservation, avro.KindScore, avro.KindSpans} {
		t.Run(kind, func(t *testing.T) {
			for seed := range seeds(250) {
				random, key := rand.New(rand.NewPCG(seed, 0)), Key{"project", kind, "e"}
				var deliveries []delivery
				for arrival := range 1 + random.IntN(8) {
					next := randomDelivery(t, random, key, arrival)
					if arrival > 0 && random.IntN(5) == 0 { // a client's retry
						next.payload = pick(random, deliveries...).payload
					}
					deliveries = append(deliveries, next)
				}
				calm := newDatabase(t, key)
				calm.takeOver(1).store(deliveries...)
				want := calm.result()
				if count := cmp.Or(len(calm.summaries), 1); len(want) != count {
					t.Fatalf("seed %d: %d live rows for %d entities", seed, len(want), count)
				}
				for range 4 {
					db := newDatabase(t, key)
					stormy(db, random, deliveries)
					if difference := gocmp.Diff(want, db.result()); difference != "" {
						t.Fatalf("seed %d (-in one batch +in a storm):\n%s", seed, difference)
					}
				}
			}
		})
	}
}

// seeds returns how many seeds a property test tries: all, or a few in a short run.
func seeds(all uint64) uint64 {
	if testing.Short() {
		return all / 30
	}
	return all
}
