package kafka

import (
	"fmt"
	"strings"
	"time"
)

const (
	waitingMark   = " waiting="
	waitingFormat = "%d from=%d to=%d until=%d"
)

// Waiting describes the records of a partition that a stage has taken, and lets wait on purpose. The stage cannot
// commit past the first of them, although it goes on with later records. So its commit says how far it has really come.
type Waiting struct {
	// Records counts the waiting records. If it is 0, the other fields are zero too.
	Records int64
	// First is the offset of the first waiting record. Every record before Next is either finished or waiting.
	First, Next int64
	// Until is when the first wait ends.
	Until time.Time
}

// Commit returns what to commit once all records before next are finished or waiting.
func (w Waiting) Commit(next int64, metadata string) Commit {
	if w.Records == 0 {
		return Commit{next, metadata}
	}
	described := fmt.Sprintf(waitingFormat, w.Records, w.First, next, w.Until.UnixMilli())
	return Commit{w.First, metadata + waitingMark + described}
}

// Waiting returns what the commit says of waiting records. That is void if someone has moved the offset since.
func (c Commit) Waiting() Waiting {
	_, described, _ := strings.Cut(c.Metadata, waitingMark)
	var w Waiting
	var until int64
	_, err := fmt.Sscanf(described, waitingFormat, &w.Records, &w.First, &w.Next, &until)
	if err != nil || w.First != c.Offset {
		return Waiting{}
	}
	w.Until = time.UnixMilli(until)
	return w
}

// Untaken returns the offset from which on the stage has neither finished a record nor chosen to let it wait.
func (c Commit) Untaken() int64 { return max(c.Offset, c.Waiting().Next) }
