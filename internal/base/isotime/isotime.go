// Package isotime reads the ISO 8601 times that clients send.
package isotime

import (
	"errors"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
)

// The causes for which Parse refuses a text. None quotes it.
var (
	ErrFormat    = errors.New("not an ISO 8601 time such as 2025-01-31T09:30:00.000Z")
	ErrNoClock   = errors.New("a date without a time of day; add one with its zone, such as T00:00:00Z")
	ErrNoZone    = errors.New("a time without a zone; add Z or an offset such as +02:00")
	ErrZone      = errors.New("a time whose zone is not Z, UTC, GMT or an offset such as +02:00")
	ErrNoSuchDay = errors.New("a date that is not in the calendar")
	ErrClock     = errors.New("a time of day beyond 23:59:59")
)

// Parse reads a date, a time of day and a zone. The result is cut to milliseconds and clamped to what a column holds.
//
// It takes the extended and the basic form, either letter case, a space for the T or before the zone, a comma for the
// decimal point, and offsets with or without a colon or minutes. It never guesses a zone.
func Parse(s string, adj *row.Adjustments) (row.Time, error) {
	c := cursor{rest: strings.TrimSpace(s)}
	year := c.number(4)
	extended := c.skip("-")
	month := c.number(2)
	c.separator(extended, "-")
	day := c.number(2)
	if !c.failed && c.rest == "" {
		return 0, ErrNoClock
	}
	c.separator(true, "Tt ")
	hour := c.number(2)
	extended = c.skip(":")
	minute, second, milli := c.number(2), 0, 0
	if (extended && c.skip(":")) || (!extended && c.atDigit()) {
		second = c.number(2)
		if c.skip(".,") {
			milli = c.milliseconds()
		}
	}
	if c.failed {
		return 0, ErrFormat
	}
	offset, err := zone(c.rest)
	if err != nil {
		return 0, err
	}
	if hour > 23 || minute > 59 || second > 59 {
		return 0, ErrClock
	}
	t := time.Date(year, time.Month(month), day, hour, minute, second, milli*int(time.Millisecond), time.UTC)
	if month < 1 || month > 12 || t.Day() != day {
		return 0, ErrNoSuchDay
	}
	return row.TimeOf(t.Add(-offset)).Clamp(adj), nil
}

// zone returns how far east of UTC the zone s lies.
func zone(s string) (time.Duration, error) {
	s = strings.TrimPrefix(s, " ")
	switch {
	case s == "":
		return 0, ErrNoZone
	case s == "Z" || s == "z" || strings.EqualFold(s, "UTC") || strings.EqualFold(s, "GMT"):
		return 0, nil
	}
	c := cursor{rest: s}
	c.separator(true, "+-")
	hours, minutes := c.number(2), 0
	if c.skip(":") || c.atDigit() {
		minutes = c.number(2)
	}
	if c.failed || c.rest != "" || hours > 23 || minutes > 59 {
		return 0, ErrZone
	}
	offset := time.Duration(hours)*time.Hour + time.Duration(minutes)*time.Minute
	if s[0] == '-' {
		return -offset, nil
	}
	return offset, nil
}

// cursor reads from the front of a text, and remembers whether something that it needed was missing.
type cursor struct {
	rest   string
	failed bool
}

func (c *cursor) atDigit() bool { return c.rest != "" && c.rest[0]-'0' < 10 }

// skip passes the next byte if it is one of choices.
func (c *cursor) skip(choices string) bool {
	found := c.rest != "" && strings.IndexByte(choices, c.rest[0]) >= 0
	if found {
		c.rest = c.rest[1:]
	}
	return found
}

func (c *cursor) separator(needed bool, choices string) {
	if needed && !c.skip(choices) {
		c.failed = true
	}
}

func (c *cursor) number(digits int) (n int) {
	for range digits {
		if !c.atDigit() {
			c.failed = true
			return 0
		}
		n, c.rest = n*10+int(c.rest[0]-'0'), c.rest[1:]
	}
	return n
}

// milliseconds reads a fraction of any length.
func (c *cursor) milliseconds() int {
	milli := c.number(1) * 100
	for scale := 10; c.atDigit(); scale /= 10 {
		milli += c.number(1) * scale
	}
	return milli
}
