package raw

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tracefold/tracefold/avro"
)

func TestCoverageSpansAnObjectOnlyWithEveryRange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var pointers []*avro.Pointer
		var end int64
		for range 1 + random.IntN(6) {
			// With so few lengths, a repeated range is often as long as a missing one.
			p := &avro.Pointer{Offset: end, Length: 10 + random.Int64N(2)}
			pointers = append(pointers, p)
			end += p.Length
		}
		var coverage Coverage
		eachOnce := true
		for _, i := range random.Perm(len(pointers)) {
			copies := []int{0, 1, 1, 1, 1, 2}[random.IntN(6)]
			eachOnce = eachOnce && copies == 1
			for range copies {
				coverage = coverage.With(pointers[i])
			}
			coverage = coverage.With(&avro.Pointer{Offset: pointers[i].Offset, Length: pointers[i].Length, Force: true})
		}
		if got := coverage.Spans(fmt.Sprint("events/object.", end)); got != eachOnce {
			t.Fatalf("Spans is %v where each range once is %v", got, eachOnce)
		}
		if coverage.Spans("events/without-index") {
			t.Fatal("an object of format 1 counts as covered")
		}
	}
}
