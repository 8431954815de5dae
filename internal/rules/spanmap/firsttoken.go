package spanmap

import (
	"math"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// waited is the completionStart rule for attributes that give the time from the span's start to the first token.
// Frameworks send 0 or less for a call that did not stream.
func waited(unit time.Duration, keys ...string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value {
		sent := s.firstSet(keys...)
		if !sent.Present() {
			return sent
		}
		number, _ := otlp.Number(sent)
		wait, _ := number.Float()
		if wait <= 0 {
			return jsonv.Value{}
		}
		// Rounding comes before the cut to milliseconds, because 1.001 * 1000 is just below 1001 in floating point.
		micros := math.Round(wait * float64(unit.Microseconds()))
		return jsonv.NewFloat(float64(s.start/row.Millisecond) + math.Floor(micros/1000))
	}
}

// firstEvent is the completionStart rule for span events that mark the first token, or each token.
func firstEvent(names ...string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value {
		for i := range s.Events {
			event := &s.Events[i]
			if event.Time >= s.start && slices.Contains(names, event.Name) {
				return jsonv.NewInt(int64(event.Time / row.Millisecond))
			}
		}
		return jsonv.Value{}
	}
}
