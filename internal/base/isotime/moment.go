package isotime

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
)

var (
	// Days lead, because Go's durations have no unit for them.
	elapsed   = regexp.MustCompile(`^-?(?:(\d{1,5})d)?((?:\d+(?:\.\d+)?(?:h|m|s|ms))*)(?:ago)?$`)
	errMoment = errors.New("not a time such as 2025-01-31T09:30:00Z, a date such as 2025-01-31, " +
		"a duration before now such as 2h or 1d12h, or now")
)

// Moment reads a time as an operator writes it: all that Parse takes, a bare date, which begins at midnight UTC,
// "now", or a duration before now such as 90m, 1d12h or "2h ago". Its errors quote the text.
func Moment(s string, now time.Time) (time.Time, error) {
	if ago, ok := duration(s); ok {
		return now.Add(-ago).UTC(), nil
	}
	var adjusted row.Adjustments
	at, err := Parse(s, &adjusted)
	if errors.Is(err, ErrNoClock) {
		at, err = Parse(strings.TrimSpace(s)+"T00:00Z", &adjusted)
	}
	if errors.Is(err, ErrFormat) {
		err = errMoment
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("%q is %w", s, err)
	}
	return at.Std().UTC(), nil
}

// Duration reads a length of time such as 90m or 1d12h.
func Duration(s string) (time.Duration, error) {
	length, ok := duration(s)
	if !ok || strings.Contains(s, "-") {
		return 0, fmt.Errorf("%q is not a length of time such as 90m, 36h or 7d", s)
	}
	return length, nil
}

func duration(s string) (time.Duration, bool) {
	s = strings.Join(strings.Fields(strings.ToLower(s)), "")
	parts := elapsed.FindStringSubmatch(s)
	if parts == nil || parts[1]+parts[2] == "" {
		return 0, s == "now"
	}
	days, _ := strconv.Atoi(parts[1])
	rest, err := time.ParseDuration("0s" + parts[2])
	total := time.Duration(days)*24*time.Hour + rest
	return total, err == nil && total >= 0
}
