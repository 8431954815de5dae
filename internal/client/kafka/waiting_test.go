package kafka

import (
	"testing"
	"time"
)

func TestACommitStopsAtTheFirstWaitingRecord(t *testing.T) {
	waiting := Waiting{Records: 3, First: 10, Next: 50, Until: time.UnixMilli(1234)}
	commit := waiting.Commit(50, "own")
	if commit.Offset != 10 || commit.Waiting() != waiting || commit.Untaken() != 50 {
		t.Errorf("the commit %+v says %+v", commit, commit.Waiting())
	}
	position := Position{Committed: 10, End: 60, Waiting: waiting}
	if position.Untaken() != 50 || position.Unfinished() != 13 {
		t.Errorf("%d records are unfinished, and %d is the first untaken", position.Unfinished(), position.Untaken())
	}

	commit.Offset = 4
	if commit.Waiting() != (Waiting{}) || commit.Untaken() != 4 {
		t.Errorf("after a rewind, the commit says %+v", commit.Waiting())
	}
	if got := (Waiting{}).Commit(50, "own"); got != (Commit{50, "own"}) {
		t.Errorf("without waiting records, the commit is %+v", got)
	}
}
