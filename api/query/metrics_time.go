package query

import (
	"slices"
	"time"
)

// maxBuckets bounds the rows of a time series that sets no limit of its inBucket. A longer one is refused, never cut.
const maxBuckets = 10_000

const timeDimension = "time_dimension"

// granularity cuts time into buckets, in UTC.
type granularity struct {
	// function is ClickHouse's for the start of a bucket, and floor the same in Go.
	function string
	floor    func(time.Time) time.Time
	next     func(time.Time) time.Time
	format   string
	// auto chooses the first granularity whose bound the range is below.
	bound time.Duration
}

const day = 24 * time.Hour

func every(function string, length time.Duration, format string, bound time.Duration) granularity {
	// Go's time begins on a Monday, so this also suits weeks.
	return granularity{
		function: function, format: format, bound: bound,
		floor: func(t time.Time) time.Time { return t.Truncate(length) },
		next:  func(t time.Time) time.Time { return t.Add(length) },
	}
}

var granularities = map[string]granularity{
	"minute": every("toStartOfMinute", time.Minute, time.RFC3339, 2*time.Hour),
	"hour":   every("toStartOfHour", time.Hour, time.RFC3339, 3*day),
	"day":    every("toStartOfDay", day, time.DateOnly, 60*day),
	"week":   every("toMonday", 7*day, time.DateOnly, 365*day),
	"month": {
		function: "toStartOfMonth", format: time.DateOnly,
		floor: func(t time.Time) time.Time { return time.Date(t.Year(), t.Month(), 1, 0, 0, 0, 0, time.UTC) },
		next:  func(t time.Time) time.Time { return t.AddDate(0, 1, 0) },
	},
}

func autoGranularity(p period) granularity {
	for _, name := range []string{"minute", "hour", "day", "week"} {
		if p.to.Std().Sub(p.from.Std()) < granularities[name].bound {
			return granularities[name]
		}
	}
	return granularities["month"]
}

// bucket spells the start of a column's bucket as the format does.
func (g granularity) bucket(column string) string {
	sqlFormat := map[string]string{time.RFC3339: "%FT%TZ", time.DateOnly: "%F"}[g.format]
	return "formatDateTime(" + g.function + "(" + column + ", 'UTC'), '" + sqlFormat + "', 'UTC')"
}

// fill adds an empty row for each bucket without rows, up to the bucket in which the period ends. The rows must be
// sorted by time. It stops adding once there are more than limit.
func (g granularity) fill(rows []object, p period, limit int, empty func() object) (filled []object) {
	end := g.floor(p.to.Std())
	for at := g.floor(p.from.Std()); at.Before(end) && len(filled) <= limit; at = g.next(at) {
		name := at.Format(g.format)
		inBucket := slices.IndexFunc(rows, func(r object) bool { return r[timeDimension].(string) > name })
		if inBucket < 0 {
			inBucket = len(rows)
		}
		filled = append(filled, rows[:inBucket]...)
		rows = rows[inBucket:]
		if inBucket == 0 {
			filled = append(filled, empty())
			filled[len(filled)-1][timeDimension] = name
		}
	}
	return append(filled, rows...)
}
