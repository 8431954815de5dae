package query

import (
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

const hour = 3_600_000 * row.Millisecond

// The lookback windows. A list with a range of time looks for related rows only so far beyond it.
const (
	// observationToTrace is how long before one of its observations a trace may begin.
	observationToTrace = 48 * hour
	// traceToObservations is how long before its trace's timestamp an observation may start.
	traceToObservations = hour
	// scoreToTrace is how long before the trace or observation that it is about a score may be dated.
	scoreToTrace = hour
)

// period is a range of time. Both ends belong to it.
type period struct{ from, to row.Time }

var always = period{row.MinTime, row.MaxTime}

// periodOf returns the range that a filter leaves for a column.
func periodOf(f filter.Filter, column string) period {
	p := always
	for _, c := range f {
		switch {
		case c.Column != column:
		case c.Operator == filter.AtLeast || c.Operator == filter.Greater:
			p.from = max(p.from, c.Time)
		case c.Operator == filter.AtMost:
			p.to = min(p.to, c.Time)
		case c.Operator == filter.Less:
			p.to = min(p.to, c.Time-1)
		}
	}
	return p
}

// never is the period to start from when one is built up with including.
var never = period{row.MaxTime, row.MinTime}

func (p period) including(first, last row.Time) period {
	return period{min(p.from, first), max(p.to, last)}
}

func (p period) widen(before, after row.Time) period {
	return period{max(p.from-before, row.MinTime), min(p.to+after, row.MaxTime)}
}

// countOutside counts the spans and scores that a list would miss if its range began or ended at the trace's timestamp.
func (s *Service) countOutside(t *trace) {
	count := func(window string, outside bool) {
		if outside {
			s.outsideLookback.WithLabelValues(window).Inc()
		}
	}
	for i := range t.spans {
		count("observation_to_trace", t.spans[i].StartTime > t.Timestamp+observationToTrace)
		count("trace_to_observations", t.spans[i].StartTime < t.Timestamp-traceToObservations)
	}
	for i := range t.scores {
		count("score_to_trace", t.scores[i].Timestamp < t.Timestamp-scoreToTrace)
	}
}
