package merge

import (
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

// publicFlag says whether anyone may read a trace.
//
// An SDK copies the flag onto every span, so a span that repeats the value of earlier events is no new decision.
// Compared with an edit, such a span counts as having arrived with the first event that had that value.
type publicFlag struct {
	number
	// firstArrival holds the arrival of the first event with false, and of the first with true. It is 0 without one.
	firstArrival [2]number
}

// longAgo stands for the arrival of events of which only the row is known.
const longAgo = 1

func (c *publicFlag) apply(event *stamp, e *batch.Event) {
	value := bit(e.Trace.Public.Truthy())
	first := &c.firstArrival[value].value
	if *first == 0 || int64(event.Arrival) < *first {
		*first = int64(event.Arrival)
	}
	repeatsValueBeforeEdit := e.FromSpan && c.setBy != nil && row.Time(*first) <= c.setBy.Edited
	if !repeatsValueBeforeEdit {
		c.keepLast(event, value)
	}
}

// fillUnknownArrivals handles a flag that was set by events that we do not know. Any later span may be repeating
// those events, so both values count as having arrived long ago.
func (c *publicFlag) fillUnknownArrivals() {
	unknown := c.firstArrival[0].value == 0 && c.firstArrival[1].value == 0
	if unknown && c.setBy != nil && c.setBy.Edited == 0 {
		c.firstArrival[0].value = longAgo
		c.firstArrival[1].value = longAgo
	}
}

// Publish notes that a person has made the trace public or private. Repeating an edit changes nothing.
func (t *Trace) Publish(public bool, editedAt row.Time) {
	flag := &t.public
	if flag.setBy != nil && flag.setBy.Edited >= editedAt {
		return
	}
	// An event that arrived after the edit, but was merged before we knew of the edit, may only have repeated an
	// earlier "public". In doubt the trace is private.
	firstPublic := row.Time(flag.firstArrival[1].value)
	if !public && firstPublic != 0 && firstPublic <= editedAt {
		flag.setBy = nil
	}
	flag.takeEdit(bit(public), editedAt, false)
}

// Bookmark notes what a person has done to the trace's bookmark. No event sets the bookmark.
func (t *Trace) Bookmark(bookmarked bool) { t.bookmarked = bookmarked }
