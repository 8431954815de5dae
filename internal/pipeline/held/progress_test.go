package held

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

func TestACommitNeverCallsAWaitingPointerReleased(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const base, span = math.MaxInt64 - 1000, 1000
	for range 50 {
		firsts := map[Line]int64{}
		for i := range random.IntN(2 * maxListedLines) {
			firsts[Line{ProjectID: fmt.Sprint(i / 2), Forced: i%2 == 0}] = base + random.Int64N(span)
		}
		commit := NewProgress(base+span, firsts).Commit()
		if len(commit.Metadata) > 4096 {
			t.Fatalf("the metadata has %d bytes", len(commit.Metadata))
		}
		read := ProgressOf(commit)
		isWhole := len(firsts) <= maxListedLines
		for line, first := range firsts {
			if commit.Offset > first || read.IsReleased(line, first) {
				t.Fatalf("%v waits from %d on, and the commit is %v", line, first, commit)
			}
			if isWhole && !read.IsReleased(line, first-1) {
				t.Fatalf("the commit %v would release %v again before %d", commit, line, first)
			}
		}
	}
}

func FuzzAMovedCommitSaysOnlyItsOffset(f *testing.F) {
	f.Add("")
	f.Add(NewProgress(50, map[Line]int64{{ProjectID: "p"}: 20}).Commit().Metadata)
	f.Add("from=7 known=50 counted=50 held=1 forced=0 lines=zz")
	f.Fuzz(func(t *testing.T, metadata string) {
		progress := ProgressOf(kafka.Commit{Offset: 7, Metadata: metadata})
		if progress.Commit().Offset != 7 {
			t.Errorf("the offset has become %d", progress.Commit().Offset)
		}
	})
}
