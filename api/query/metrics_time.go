package query

import (
	"iter"
	"time"
)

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

// bucket returns the SQL for the start of a column's bucket, in seconds since the epoch.
func (g granularity) bucket(column string) string {
	return "toUnixTimestamp(toDateTime(" + g.function + "(" + column + ", 'UTC'), 'UTC'))"
}

func (g granularity) name(bucket uint32) string {
	return time.Unix(int64(bucket), 0).UTC().Format(g.format)
}

// quoted is name in SQL, as a JSON string.
func (g granularity) quoted(bucket string) string {
	sqlFormat := map[string]string{time.RFC3339: "%FT%TZ", time.DateOnly: "%F"}[g.format]
	return "formatDateTime(toDateTime(" + bucket + ", 'UTC'), '\"" + sqlFormat + "\"', 'UTC')"
}

// fill yields the rows, which must be sorted by time, and an empty row for each bucket that has none. It fills up to
// the bucket in which the period ends.
func (g granularity) fill(rows []metricsRow, p period, empty func(bucket uint32) metricsRow) iter.Seq[metricsRow] {
	return func(yield func(metricsRow) bool) {
		at := g.floor(p.from.Std())
		fillUpTo := func(end int64) bool {
			for ; at.Unix() < end; at = g.next(at) {
				// The week of the epoch began before it, and ClickHouse moves that start to the epoch too.
				if !yield(empty(uint32(max(at.Unix(), 0)))) {
					return false
				}
			}
			return true
		}
		for _, found := range rows {
			if !fillUpTo(int64(found.Bucket)) || !yield(found) {
				return
			}
			if at.Unix() == int64(found.Bucket) {
				at = g.next(at)
			}
		}
		fillUpTo(g.floor(p.to.Std()).Unix())
	}
}
