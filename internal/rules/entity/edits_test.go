package entity

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// beside is an owner whose rows Langfuse can edit.
type beside struct {
	*owner
	t     *testing.T
	flags FlagEdits
}

func newBeside(t *testing.T, kind string) *beside {
	return &beside{owner: newDatabase(t, Key{"project", kind, "e"}).takeOver(1), t: t}
}

// send returns the changes of a batch without storing them, so that the entity stays pinned.
func (b *beside) send(batch ...delivery) []avro.Change {
	b.edits = &b.flags
	return b.handle(batch)
}

// land stores changes. Like ClickHouse, it lets a row that an edit outranks have no effect.
func (b *beside) land(changes []avro.Change) {
	for _, change := range changes {
		for i, write := range change.Writes {
			if write.Row == nil {
				continue
			}
			label, at, stamps := describe(b.db.decode(write.Row))
			if stored := b.db.rows[fmt.Sprint(label, "@", at)]; stored != nil {
				if _, _, old := describe(b.db.decode(stored)); old.EventTS > stamps.EventTS {
					change.Writes[i].Row = nil
				}
			}
		}
		b.db.write(change)
	}
	if !b.state.Settle() {
		b.state = nil
	}
}

func (b *beside) store(batch ...delivery) { b.land(b.send(batch...)) }

func (b *beside) replay(batch ...delivery) {
	for _, d := range batch {
		d.Force = true
		b.store(d)
	}
}

func (b *beside) recheck() {
	for _, p := range RecheckPointers("project", "e", moment(999)) {
		if p.Kind == b.db.key.Kind {
			b.store(delivery{Pointer: p})
		}
	}
}

// apart puts the arrivals far enough apart for each to give its row's version.
const apart = 1000

// moment is the time of the deliveries with that arrival.
func moment(arrival int) row.Time { return newDelivery(spansKey, arrival*apart, "").Arrival }

// edit changes every stored row, as Langfuse does.
func edit[R any](b *beside, codec *avro.Codec[R], change func(*R)) {
	for key, data := range b.db.rows {
		r := decoded(b.t, codec, data)
		change(r)
		b.db.rows[key] = codec.Append(nil, r)
	}
}

func (b *beside) event(arrival int, kind, fields string) delivery {
	const envelope = `{"id":"1","type":%q,"timestamp":"2025-02-01T00:00:%02dZ",
		"body":{"id":"e",%s}}`
	return eventDelivery(b.t, b.db.key, arrival*apart, fmt.Sprintf(envelope, kind, arrival, fields))
}

// spanEvent is the trace event that is made of a span.
func (b *beside) spanEvent(arrival int, fields string) delivery {
	const envelope = `{"id":"otel-trace-1","type":"trace-create","timestamp":"2025-02-01T00:00:%02dZ",
		"body":{"id":"e",%s}}`
	return eventDelivery(b.t, b.db.key, arrival*apart, fmt.Sprintf(envelope, arrival, fields))
}

func (b *beside) span(arrival int, id, parent string, attributes ...string) delivery {
	return spanDelivery(b.t, b.db.key, arrival*apart, spanJSON(id, parent, 1, attributes...))
}

// want compares a description of each live row.
func (b *beside) want(rows ...string) {
	b.t.Helper()
	text := func(s *string) string {
		if s == nil {
			return "-"
		}
		return *s
	}
	var got []string
	for _, stored := range b.db.live() {
		switch r := stored.(type) {
		case *row.Event:
			got = append(got, fmt.Sprint(r.SpanID, " public=", r.Public, " bookmarked=", r.Bookmarked))
		case *row.Trace:
			got = append(got, fmt.Sprint("public=", r.Public, " bookmarked=", r.Bookmarked, " ", r.Tags))
		case *row.Observation:
			got = append(got, fmt.Sprint(r.Name, " ", text(r.Input), " ", text(r.Output), " ", r.Metadata))
		case *row.Score:
			got = append(got, fmt.Sprint(r.Value, " ", text(r.Comment), " ", text(r.AuthorUserID)))
		}
	}
	if !slices.Equal(got, rows) {
		b.t.Errorf("got %q, want %q", got, rows)
	}
}

const publicKey = "langfuse.trace.public"

func TestSpansThatRepeatPublicLeaveATracePrivate(t *testing.T) {
	for _, recorded := range []bool{true, false} {
		t.Run(fmt.Sprint("on record: ", recorded), func(t *testing.T) {
			b := newBeside(t, avro.KindSpans)
			child, root := b.span(1, "c", "r", publicKey, "true"), b.span(3, "r", "", publicKey,
				"true", "user.id", "ann")
			b.store(child)
			edit(b, avro.Events, func(e *row.Event) { e.Public = false })
			if recorded {
				b.flags.Public = FlagEdit{false, moment(2)}
			}
			b.store(root)
			b.store(b.span(4, "d", "r", publicKey, "true"))
			edit(b, avro.Events, func(e *row.Event) { e.Bookmarked = e.SpanID == "r" })
			b.replay(child, root)
			b.store(b.span(5, "r", "", publicKey, "true", "user.id", "bob"))
			b.want("c public=false bookmarked=false", "d public=false bookmarked=false",
				"r public=false bookmarked=true")
		})
	}
}

func TestTheFirstSpanThatSaysPublicOverrulesAnEarlierEdit(t *testing.T) {
	b := newBeside(t, avro.KindSpans)
	b.store(b.span(1, "c", "r"))
	b.flags.Public = FlagEdit{false, moment(3)}
	b.store(b.span(4, "r", "", publicKey, "true"))
	b.want("c public=false bookmarked=false", "r public=true bookmarked=false")
}

func TestARecheckMendsSpansThatWereOnTheirWay(t *testing.T) {
	b := newBeside(t, avro.KindSpans)
	onTheirWay := b.send(b.span(1, "c", "r", publicKey, "true"), b.span(1, "r", "", publicKey, "true"))
	b.flags = FlagEdits{Public: FlagEdit{false, moment(2)}, Bookmarked: FlagEdit{true, moment(2)}}
	b.land(onTheirWay)
	b.recheck()
	b.want("c public=false bookmarked=false", "r public=false bookmarked=true")
	if again := b.send(delivery{Pointer: RecheckPointers("project", "e", moment(9))[1]}); len(again) > 0 {
		t.Errorf("a second recheck writes %d changes", len(again))
	}
}

func TestATraceKeepsItsFlagsAndTagsUntilAnEventSetsThem(t *testing.T) {
	b := newBeside(t, avro.KindTrace)
	first := b.spanEvent(1, `"public":true,"tags":["a","b"]`)
	b.store(first)
	edit(b, avro.Traces, func(r *row.Trace) {
		r.Public, r.Bookmarked, r.Tags, r.EventTS = false, true, []string{"b"}, moment(5)
	})
	b.replay(first)
	b.store(b.event(4, "trace-create", `"public":true,"tags":["queued"]`))
	b.store(b.spanEvent(6, `"public":true,"tags":["c"]`))
	b.want("public=false bookmarked=true [b c]")
	b.store(b.event(7, "trace-create", `"public":true`))
	b.want("public=true bookmarked=true [b c]")
}

func TestRecordedEditsOutlastTheLossOfRowAndSummary(t *testing.T) {
	b := newBeside(t, avro.KindTrace)
	b.flags = FlagEdits{Public: FlagEdit{false, moment(2)}, Bookmarked: FlagEdit{true, moment(2)}}
	b.recheck()
	if len(b.db.summaries) > 0 {
		t.Error("a recheck has stored a summary of an unknown trace")
	}
	b.replay(b.event(1, "trace-create", `"public":true`), b.spanEvent(3, `"public":true`))
	b.want("public=false bookmarked=true []")
}

func TestAnEditedScoreOutranksEarlierEvents(t *testing.T) {
	b := newBeside(t, avro.KindScore)
	score := func(arrival int, fields string) delivery {
		return b.event(arrival, "score-create", `"traceId":"t","name":"n",`+fields)
	}
	first := score(1, `"value":1,"comment":"sent"`)
	b.store(first)
	onItsWay := b.send(score(2, `"value":2`))
	edit(b, avro.Scores, func(r *row.Score) { r.Comment, r.AuthorUserID, r.EventTS = nil, new("ann"), moment(5) })
	b.land(append(onItsWay, b.send(score(3, `"value":3,"comment":"queued"`))...))
	b.replay(first)
	b.want("1 - ann")
	b.store(score(6, `"value":6`))
	b.replay(first)
	b.want("6 - ann")
}

// An update through Langfuse at arrival 10 sets the output and one key. Whichever of the earlier events are stored,
// on their way or queued by then, the row comes out the same, also after crashes and replays.
func TestAnEditOutranksEarlierEventsInItsOwnColumns(t *testing.T) {
	for seed := range seeds(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := newBeside(t, avro.KindObservation)
		create := b.event(1, "span-create", `"traceId":"t","name":"one","input":"in","metadata":{"a":"1","b":"1"}`)
		earlier := []delivery{
			b.event(2, "span-update", `"output":"two","metadata":{"a":"2"}`),
			b.event(3, "span-update", `"input":"in3","metadata":{"b":"3"}`),
			b.event(4, "span-update", `"output":"four","name":"four"`),
		}
		random.Shuffle(len(earlier), func(i, j int) { earlier[i], earlier[j] = earlier[j], earlier[i] })
		stored := random.IntN(len(earlier) + 1)
		sent := stored + random.IntN(len(earlier)-stored+1)
		b.store(append([]delivery{create}, earlier[:stored]...)...)
		var onTheirWay []avro.Change
		if sent > stored {
			onTheirWay = b.send(earlier[stored:sent]...)
		}
		edit(b, avro.Observations, func(r *row.Observation) {
			r.Output, r.EventTS, r.UpdatedAt = new("edited"), moment(10), moment(10)
			r.Metadata[slices.IndexFunc(r.Metadata, func(e row.Entry[string]) bool {
				return e.Key == "a"
			})].Value = "edited"
		})
		rest := append(slices.Clone(earlier[sent:]), b.event(11, "span-update", `"name":"later"`))
		changes := slices.Concat(onTheirWay, b.send(rest...))
		if random.IntN(2) == 0 {
			// The process dies between the rows and their summaries, and the next one gets the events again.
			for i := range changes {
				changes[i].Writes[0].Summaries = nil
			}
			b.land(changes)
			changes = b.send(slices.Concat(earlier[stored:sent], rest)...)
		}
		b.land(changes)
		b.want("later in3 edited [{a edited} {b 3}]")
		b.replay(append(earlier, create)...)
		b.want("later in3 edited [{a edited} {b 3}]")
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func TestARowThatHasGoneReturnsOnlyByARebuildOrALaterEvent(t *testing.T) {
	for kind, send := range map[string]func(*beside, int) delivery{
		avro.KindSpans: func(b *beside, arrival int) delivery { return b.span(arrival, "s", "") },
		avro.KindTrace: func(b *beside, arrival int) delivery {
			return b.event(arrival, "trace-create", `"name":"n"`)
		},
		avro.KindObservation: func(b *beside, arrival int) delivery {
			return b.event(arrival, "span-create", `"traceId":"t"`)
		},
		avro.KindScore: func(b *beside, arrival int) delivery {
			return b.event(arrival, "score-create", `"traceId":"t","name":"n","value":1`)
		},
	} {
		b := newBeside(t, kind)
		first := send(b, 1)
		forced, rebuilt := first, first
		forced.Force, rebuilt.Force, rebuilt.Rebuild = true, true, true
		// A row that is not there yet has not gone.
		b.land(append(b.send(first), b.send(forced)...))
		got := []int{len(b.db.live())}
		for _, d := range []delivery{first, forced, rebuilt, send(b, 2)} {
			clear(b.db.rows)
			b.store(d)
			got = append(got, len(b.db.live()))
		}
		if !slices.Equal(got, []int{1, 0, 0, 1, 1}) {
			t.Errorf("%s: live rows %v", kind, got)
		}
	}
}

func TestALateRootBringsBackNoChildThatHasGone(t *testing.T) {
	b := newBeside(t, avro.KindSpans)
	b.store(b.span(1, "c", "r"))
	clear(b.db.rows)
	b.store(b.span(2, "r", "", "user.id", "ann"))
	b.want("r public=false bookmarked=false")
}
