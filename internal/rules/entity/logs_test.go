package entity

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// logJSON is a log record whose body is text. A time of 0 is none.
func logJSON(spanID, name string, time int, body string) string {
	if time > 0 {
		time += 1_700_000_000_000_000_000
	}
	const format = `{"traceId":"e","spanId":%q,"eventName":"gen_ai.%s","timeUnixNano":"%d","body":{"stringValue":%q}}`
	return fmt.Sprintf(format, spanID, name, time, body)
}

func logDelivery(t *testing.T, key Key, arrival int, records ...string) delivery {
	body := `{"resourceLogs":[{"scopeLogs":[{"logRecords":[` + strings.Join(records, ",") + `]}]}]}`
	export, err := otlp.SplitLogs([]byte(body), true, 1<<30, spanmap.IsContentEvent)
	if err != nil || export.Rejected+export.Discarded > 0 {
		t.Fatalf("%v: %v", records, err)
	}
	export.IdentifyLogs()
	d := newDelivery(LogsOf(key), arrival, string(export.Traces[0].Payload))
	d.Staged = false
	return d
}

// spanOf is the span e with a model, as an entity of either kind gets it.
func spanOf(t *testing.T, key Key, arrival int) delivery {
	if key.Kind == avro.KindObservation {
		return observation(t, arrival, "generation-create", `"traceId":"e","model":"gpt-4o"`)
	}
	return spanDelivery(t, key, arrival, spanJSON("e", "", 1, "gen_ai.request.model", "gpt-4o"))
}

// filled returns the input, the output and the total of tokens of the only row.
func filled(t *testing.T, db *database) (input, output string, tokens uint64) {
	t.Helper()
	rows := db.live()
	if len(rows) != 1 {
		t.Fatalf("%d rows", len(rows))
	}
	if o, isObservation := rows[0].(*row.Observation); isObservation {
		tokens, _ = o.UsageDetails.Get("total")
		return row.Text(o.Input), row.Text(o.Output), tokens
	}
	e := rows[0].(*row.Event)
	tokens, _ = e.UsageDetails.Get("total")
	return e.Input, e.Output, tokens
}

// A conversation is cut into requests anywhere, with times that are distinct, all equal or missing.
func TestAConversationKeepsItsOrderAndItsEqualMessages(t *testing.T) {
	for seed := range seeds(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		key, clock := pick(random, spansKey, observationKey), random.IntN(3)
		deliveries := []delivery{spanOf(t, key, random.IntN(20))}
		var want []string
		for request := range 1 + random.IntN(4) {
			texts := []string{"yes", pick(random, "yes", "no"), fmt.Sprint("part ", request)}
			random.Shuffle(len(texts), func(a, b int) { texts[a], texts[b] = texts[b], texts[a] })
			var records []string
			for _, text := range texts {
				want = append(want, fmt.Sprintf(`{"role":"user","content":%q}`, text))
				records = append(records, logJSON("e", "user.message", []int{len(want), 1, 0}[clock], text))
			}
			deliveries = append(deliveries, logDelivery(t, key, request, records...))
			if random.IntN(2) == 0 {
				deliveries = append(deliveries, logDelivery(t, key, request+1+random.IntN(9), records...))
			}
		}
		db := newDatabase(t, key)
		stormy(db, random, deliveries)
		if input, _, tokens := filled(t, db); input != "["+strings.Join(want, ",")+"]" || tokens == 0 {
			t.Fatalf("seed %d: %d tokens in %s, want %s", seed, tokens, input, want)
		}
	}
}

func randomLogs(t *testing.T, random *rand.Rand, key Key, arrival int) delivery {
	const toolCall = `{"message":{"tool_calls":[{"id":"1","function":{"name":"weigh","arguments":"{}"}}]}}`
	var records []string
	for range 1 + random.IntN(3) {
		spanID, text := key.ID, pick(random, "a", "b", toolCall)
		if key.Kind == avro.KindSpans {
			spanID = pick(random, "s", "t", "u", "never")
		}
		name := pick(random, "user.message", "system.message", "choice", "client.inference.operation.details")
		if strings.HasSuffix(name, "details") {
			attribute := pick(random, "input.messages", "output.messages", "tool.definitions")
			text = fmt.Sprintf(`{"gen_ai.%s":[{"name":%q}]}`, attribute, pick(random, "a", "b"))
		}
		records = append(records, logJSON(spanID, name, random.IntN(3), text))
	}
	return logDelivery(t, key, arrival, records...)
}

// randomCallSpan is a model call that may repeat its parent's, and may leave either side to its logs.
func randomCallSpan(t *testing.T, random *rand.Rand, key Key, arrival int) delivery {
	attributes := []string{"gen_ai.request.model", "gpt-4o"}
	for _, pair := range [][]string{
		{"gen_ai.input.messages", "own"}, {"gen_ai.output.messages", "own"},
		{"gen_ai.response.id", "1"}, {"gen_ai.usage.input_tokens", "7"},
		{"gen_ai.tool.definitions", `[{"name":"own"}]`}, {"gen_ai.system_instructions", "own"}, {"user.id", "u"},
	} {
		if random.IntN(3) == 0 {
			attributes = append(attributes, pair...)
		}
	}
	ids := pick(random, [2]string{"s", ""}, [2]string{"t", "s"}, [2]string{"u", "t"})
	return spanDelivery(t, key, arrival, spanJSON(ids[0], ids[1], random.IntN(2), attributes...))
}

func TestRowsAreAFunctionOfTheSetOfSpansAndLogs(t *testing.T) {
	for seed := range seeds(600) {
		random := rand.New(rand.NewPCG(seed, 2))
		key := pick(random, spansKey, spansKey, observationKey)
		var deliveries []delivery
		for arrival := range 2 + random.IntN(9) {
			next := pick(random, randomLogs, randomDelivery)
			if key == spansKey {
				next = pick(random, randomLogs, randomCallSpan)
			}
			deliveries = append(deliveries, next(t, random, key, arrival))
		}
		calm := newDatabase(t, key)
		calm.takeOver(1).store(deliveries...)
		if key == spansKey {
			reprice := newDelivery(key, 20, "")
			reprice.Object, reprice.Force, reprice.Reprice = "", true, []string{"s", "t", "u", "never"}
			deliveries = append(deliveries, reprice)
		}
		for range 3 {
			db := newDatabase(t, key)
			stormy(db, random, deliveries)
			if difference := cmp.Diff(calm.result(), db.result()); difference != "" {
				t.Fatalf("seed %d (-in one batch +in a storm):\n%s", seed, difference)
			}
		}
	}
}

func TestLogsWaitWithoutARowAndThenExpireWithTheirSpan(t *testing.T) {
	for _, key := range []Key{spansKey, observationKey} {
		db := newDatabase(t, key)
		logs := logDelivery(t, key, 1, logJSON("e", "choice", 0, "answer"))
		db.takeOver(1).store(logs)
		if len(db.rows)+len(db.summaries) > 0 || db.logIndexes["e"].Time != logs.Arrival {
			t.Errorf("%s: logs alone gave %v, %v and %v", key.Kind, db.rows, db.summaries, db.logIndexes)
		}
		db.takeOver(2).store(spanOf(t, key, 2))
		for _, own := range db.summaries {
			for _, records := range db.logRecords {
				if records.Time != own.Time || db.logIndexes["e"].Time != own.Time {
					t.Errorf("%s: the logs expire at %d, and their span at %d", key.Kind, records.Time, own.Time)
				}
			}
		}
		logs.Arrival += 1000
		if writes := db.takeOver(3).store(logs); len(writes) > 0 {
			t.Errorf("%s: a repeat gave %d writes", key.Kind, len(writes))
		}
	}
}

func TestTokensAreCountedFromTextThatHasOverflowed(t *testing.T) {
	long := strings.Repeat("a long question ", 1000)
	call := spanJSON("e", "", 1, "gen_ai.request.model", "gpt-4o", "gen_ai.input.messages", long)
	span := spanDelivery(t, spansKey, 1, call)
	logs := logDelivery(t, spansKey, 2, logJSON("e", "user.message", 1, "outranked"), logJSON("e", "choice", 2, long))
	together, apart := newDatabase(t, spansKey), newDatabase(t, spansKey)
	together.takeOver(1).store(span, logs)
	apart.takeOver(1).store(span)
	apart.takeOver(2).store(logs)
	if difference := cmp.Diff(together.result(), apart.result()); difference != "" {
		t.Error(difference)
	}
	if input, output, tokens := filled(t, apart); apart.overflowed[input] != long ||
		len(output) > 100 || tokens < 6000 {
		t.Errorf("%d tokens in %.100s and %.100s", tokens, input, output)
	}
}

func TestASpanOfTheFirstReleaseIsFilled(t *testing.T) {
	db := newDatabase(t, spansKey)
	db.takeOver(1).store(spanDelivery(t, spansKey, 1, spanJSON("e", "", 1, "gen_ai.input.messages", "own")))
	summary := db.summaries["e"]
	state := decoded(t, SpanSummaries, summary.Data)
	state.Gaps = 0 // The first schema has no such field.
	summary.Data = SpanSummaries.Append(nil, state)
	db.summaries["e"] = summary
	for i, text := range []string{"one", "two"} {
		logs := logDelivery(t, spansKey, 2+i, logJSON("e", "user.message", 1, text), logJSON("e", "choice", 1, text))
		db.takeOver(uint64(2 + i)).store(logs)
	}
	if input, output, _ := filled(t, db); input != "own" || output != `[{"content":"one"},{"content":"two"}]` {
		t.Errorf("got %s and %s", input, output)
	}
}

func TestAFullSpanRefusesOnlyItsOwnFurtherRecords(t *testing.T) {
	db := newDatabase(t, spansKey)
	o := db.takeOver(1)
	records := slices.Repeat([]string{logJSON("e", "user.message", 1, "again")}, spanlogs.MaxRecords)
	full := logDelivery(t, spansKey, 1, records...)
	o.store(full)
	o.store(full)
	more := logDelivery(t, spansKey, 2, logJSON("e", "choice", 2, "too many"), logJSON("other", "choice", 2, "fits"))
	needs, refusals := o.apply(more)
	if !errors.Is(refusals[0], spanlogs.ErrFull) {
		t.Fatalf("it was taken (%v)", refusals)
	}
	for _, change := range o.fold(needs) {
		db.write(change)
	}
	o.store(spanDelivery(t, spansKey, 3, spanJSON("e", "", 1), spanJSON("other", "e", 1)))
	if rows := db.live(); rows[0].(*row.Event).Output != "" || rows[1].(*row.Event).Output != `{"content":"fits"}` {
		t.Errorf("the outputs are %s and %s", rows[0].(*row.Event).Output, rows[1].(*row.Event).Output)
	}
}

// BenchmarkConversation takes a call from its requests to its writes, with the messages on the span or in logs.
func BenchmarkConversation(b *testing.B) {
	t := new(testing.T)
	for _, messages := range []int{4, 400} {
		text := strings.Repeat("a few words ", 40)
		message := `{"role":"user","content":"` + text + `"}`
		list := "[" + strings.Repeat(message+",", messages-1) + message + "]"
		records := slices.Repeat([]string{logJSON("e", "user.message", 1, text)}, messages)
		call := []string{"gen_ai.request.model", "gpt-4o", "gen_ai.usage.input_tokens", "900"}
		span := func(more ...string) delivery {
			return spanDelivery(t, spansKey, 2, spanJSON("e", "", 1, slices.Concat(call, more)...))
		}
		for name, deliveries := range map[string][]delivery{
			"attributes": {span("gen_ai.input.messages", list)},
			"logs first": {logDelivery(t, spansKey, 1, records...), span()},
			"span first": {span(), logDelivery(t, spansKey, 3, records...)},
		} {
			b.Run(fmt.Sprint(messages, " messages, ", name), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					o := newDatabase(t, spansKey).takeOver(1)
					for _, d := range deliveries {
						o.store(d)
					}
				}
			})
		}
	}
}
