package modelcall

import (
	"maps"
	"math/rand/v2"
	"testing"
)

// storedIndex is an Index with what a caller would have stored of it.
type storedIndex struct {
	*Index
	t        *testing.T
	stored   map[string][]byte
	backlog  Backlog
	verdicts map[string]Repeats
	// lookups counts the entries that were asked for, and mostHeld is the most that were in memory.
	lookups, mostHeld int
}

func newStoredIndex(t *testing.T, sheetSize int) *storedIndex {
	s := &storedIndex{Index: NewIndex(), t: t, stored: map[string][]byte{}, verdicts: map[string]Repeats{}}
	s.sheetSize = sheetSize
	return s
}

// step advances the index as far as its memory allows, and stores the changes.
func (s *storedIndex) step(room int) {
	for names := s.Advance(room); len(names) > 0; names = s.Advance(room) {
		found := map[string]*Entry{}
		for _, name := range names {
			if data := s.stored[name]; data != nil {
				found[name] = new(Entry)
				if err := Entries.Decode(data, found[name]); err != nil {
					s.t.Fatal(err)
				}
			}
		}
		s.Load(names, found)
		s.lookups += len(names)
		s.mostHeld = max(s.mostHeld, s.Len())
	}
	maps.Copy(s.verdicts, s.TakeVerdicts())
	s.TakeChanges(func(name string, entry *Entry) { s.stored[name] = Entries.Append(nil, entry) })
	s.backlog = s.Backlog()
}

func (s *storedIndex) settle(room int) {
	for s.step(room); !s.Settled(); s.step(room) {
		s.Forget()
	}
}

func (s *storedIndex) restart() {
	sheetSize := s.sheetSize
	s.Index = RestoreIndex(s.backlog)
	s.sheetSize = sheetSize
}

func TestAnIndexAgreesWithATraceInMemory(t *testing.T) {
	rounds := 240
	if testing.Short() {
		rounds = 30
	}
	for seed := range uint64(rounds) {
		random := rand.New(rand.NewPCG(seed, 1))
		size := []int{3, 8, 3 * maxPeers}[seed%3]
		room := []int{0, 4, 1000}[random.IntN(3)]
		index := newStoredIndex(t, 1+random.IntN(3))
		var trace Trace
		ids := map[string]bool{}
		for range 2 * size {
			r := randomReport(random, size)
			ids[r.id] = true
			trace.Set(r.id, r.call())
			index.Set(r.id, r.call())
			switch random.IntN(4) {
			case 0:
				index.step(room)
				index.Forget()
			case 1:
				index.settle(room)
			case 2:
				// A crash comes in the middle of the work that a settled index has taken on.
				index.settle(room)
				trace.Set(r.parent, nil)
				index.Set(r.parent, nil)
				index.step(room)
				index.restart()
			}
		}
		index.settle(room)
		trace.Settle()
		for id := range ids {
			if got, want := index.verdicts[id], trace.Repeats(id); got != want {
				t.Fatalf("seed %d: span %s repeats %+v, want %+v", seed, id, got, want)
			}
		}
	}
}

func TestAnIndexComparesALargeFamilyInBoundedMemory(t *testing.T) {
	const children, room = 5000, 256
	index := newStoredIndex(t, sheetSize)
	addChild := func(n uint64) {
		id := hex(n)
		index.Set(id, report{id: id, parent: "loop", model: "m", response: id, input: 3, output: 2}.call())
		index.settle(room)
		index.Forget()
	}
	for n := range uint64(children) {
		addChild(n)
	}
	index.Set("loop", report{id: "loop", model: "m", input: 3 * (children + 1), output: 2 * (children + 1)}.call())
	if index.settle(room); index.verdicts["loop"].Usage || index.mostHeld > 6*room {
		t.Fatalf("the parent repeats %+v, and %d entries were in memory", index.verdicts["loop"], index.mostHeld)
	}
	index.Forget()
	index.lookups = 0
	if addChild(children); !index.verdicts["loop"].Usage || index.lookups > 5 {
		t.Errorf("the parent repeats %+v after %d lookups", index.verdicts["loop"], index.lookups)
	}
}
