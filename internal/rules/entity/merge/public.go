package merge

import (
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

// publicFlag says whether anyone may read a trace.
//
// An SDK copies the flag onto every span, so a span that repeats what earlier events said is no new decision.
// Against an edit, it counts as having arrived with the first event that said so.
type publicFlag struct {
	number
	// firstSaid holds the first arrival of an event that said false, and of one that said true, or 0 if none has.
	firstSaid [2]number
}

// longAgo stands for the arrival of events of which only the row is known.
const longAgo = 1

func (p *publicFlag) apply(at *stamp, e *batch.Event) {
	value := bit(e.Trace.Public.Truthy())
	first := &p.firstSaid[value].value
	if *first == 0 || int64(at.Arrival) < *first {
		*first = int64(at.Arrival)
	}
	if e.FromSpan && p.at != nil && row.Time(*first) <= p.at.Edited {
		return
	}
	p.keepLast(at, value)
}

// assumeSaid is for a flag whose events are not known. Any span may be repeating them.
func (p *publicFlag) assumeSaid() {
	if p.at != nil && p.at.Edited == 0 && p.firstSaid[0].value == 0 && p.firstSaid[1].value == 0 {
		p.firstSaid[0].value, p.firstSaid[1].value = longAgo, longAgo
	}
}

// Publish notes that a person has made the trace public or private. It may be told of the same edit again.
func (t *Trace) Publish(public bool, at row.Time) {
	p := &t.public
	if p.at != nil && p.at.Edited >= at {
		return
	}
	// An event that was merged before the edit became known may be such a repeat. In doubt the trace is private.
	if first := row.Time(p.firstSaid[1].value); !public && first != 0 && first <= at {
		p.at = nil
	}
	p.take(bit(public), at, false)
}

// Bookmark notes what a person has done to the trace's bookmark. No event sets that.
func (t *Trace) Bookmark(bookmarked bool) { t.bookmarked = bookmarked }
