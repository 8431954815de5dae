package pricing

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
)

// Hours is a part of the day, in minutes after midnight UTC. It runs over midnight unless Until is later than From.
type Hours struct {
	From  int `json:"from"`
	Until int `json:"until"`
	// Days, if set, are the only days on which it holds.
	Days []time.Weekday `json:"days,omitempty"`
}

var dayNames = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}

// ParseHours reads text like "16:30-00:30" or "00:00-24:00 sat sun".
func ParseHours(text string) (Hours, error) {
	errForm := errors.New(`must be two times in UTC and perhaps days, like "16:30-00:30" or "00:00-24:00 sat sun"`)
	times, days := cutWord(strings.ToLower(text))
	first, second, _ := strings.Cut(times, "-")
	from, fromErr := time.Parse("15:04", first)
	until, untilErr := time.Parse("15:04", strings.Replace(second, "24:00", "00:00", 1))
	if fromErr != nil || untilErr != nil {
		return Hours{}, errForm
	}
	h := Hours{From: minuteOfDay(from), Until: minuteOfDay(until)}
	for name := range strings.FieldsSeq(days) {
		day := slices.Index(dayNames, name)
		if day < 0 {
			return Hours{}, errForm
		}
		h.Days = append(h.Days, time.Weekday(day))
	}
	return h, nil
}

// String writes h as ParseHours reads it.
func (h Hours) String() string {
	text := fmt.Sprintf("%02d:%02d-%02d:%02d", h.From/60, h.From%60, h.Until/60, h.Until%60)
	for _, day := range h.Days {
		text += " " + dayNames[day]
	}
	return text
}

func (h Hours) include(t row.Time) bool {
	utc := t.Std().UTC()
	if h.Days != nil && !slices.Contains(h.Days, utc.Weekday()) {
		return false
	}
	minute := minuteOfDay(utc)
	if h.From >= h.Until {
		return minute >= h.From || minute < h.Until
	}
	return minute >= h.From && minute < h.Until
}

func minuteOfDay(t time.Time) int { return t.Hour()*60 + t.Minute() }
