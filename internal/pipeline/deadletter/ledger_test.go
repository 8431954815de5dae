package deadletter

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

func ledgerOf(t *testing.T, topic []*kgo.Record) *ledger {
	t.Helper()
	l := &ledger{open: map[origin][]letterRecord{}}
	for _, record := range topic {
		if err := l.apply(record); err != nil {
			t.Fatal(err)
		}
		l.next = record.Offset + 1
	}
	return l
}

// Letters are written, repeated and resolved from views that are out of date, and the topic is cut in between.
func TestALetterIsOpenUntilItsLastRecordIsResolved(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var topic []*kgo.Record
		var view []Entry
		// open holds the offsets of each item's records that no resolution has covered.
		open := map[int][]int64{}
		for next := range int64(80) {
			record := &kgo.Record{Offset: next}
			if len(view) > 0 && random.IntN(2) == 0 {
				e := view[random.IntN(len(view))]
				record.Key = e.origin.resolution(e.lastOffset)
				isCovered := func(offset int64) bool { return offset <= e.lastOffset }
				open[e.Item] = slices.DeleteFunc(open[e.Item], isCovered)
			} else {
				letter := avro.DeadLetter{Stage: "processor", Topic: `a "topic"`, Item: random.IntN(4)}
				record.Value = avro.DeadLetters.Append(nil, &letter)
				open[letter.Item] = append(open[letter.Item], next)
			}
			topic = append(topic, record)
			cut := ledgerOf(t, topic).firstNeeded()
			topic = slices.DeleteFunc(topic, func(r *kgo.Record) bool { return r.Offset < cut })
			if len(topic) == 0 {
				t.Fatalf("seed %d: the topic was emptied", seed)
			}
			entries := ledgerOf(t, topic).entries()
			var got, want []int64
			for _, e := range entries {
				got = append(got, e.ID)
			}
			for _, offsets := range open {
				want = append(want, offsets[:min(len(offsets), 1)]...)
			}
			slices.Sort(want)
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, offset %d: the open letters are %v, want %v", seed, next, got, want)
			}
			if random.IntN(3) == 0 {
				view = entries
			}
		}
	}
}

func TestTheRecordsOfALetterGiveEachSourceOnce(t *testing.T) {
	var topic []*kgo.Record
	// A letter of two records is written twice, each time with copies of its own.
	for i, object := range []string{"a", "b", "c", "d"} {
		source := avro.Pointer{EntityID: "e", Object: object, Arrival: row.Time(i % 2), Events: 3}
		letter := avro.DeadLetter{Sources: []avro.Pointer{source}}
		topic = append(topic, &kgo.Record{Offset: int64(i), Value: avro.DeadLetters.Append(nil, &letter)})
	}
	entries := ledgerOf(t, append(topic, &kgo.Record{Offset: 4, Value: []byte("a stray line")})).entries()
	if len(entries) != 2 || entries[1].Stage != unknownStage {
		t.Fatalf("the letters are %+v", entries)
	}
	if len(entries[0].Sources) != 2 || entries[0].Events != 6 || entries[0].lastOffset != 3 {
		t.Errorf("the letters are %+v", entries)
	}
}
