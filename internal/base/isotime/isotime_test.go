package isotime

import (
	"errors"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
)

func TestSpellingsOfOneMoment(t *testing.T) {
	minute := row.TimeOf(time.Date(2024, 2, 29, 23, 45, 0, 0, time.UTC))
	for text, milli := range map[string]row.Time{
		"2024-02-29T23:45Z":                  0,
		"2024-02-29t23:45:07z":               7000,
		"2024-02-29 23:45:07.5+00:00":        7500,
		"2024-02-29T23:45:07,25Z":            7250,
		"2024-02-29T23:45:07.1239999999999Z": 7123,
		"2024-03-01T05:15:00+05:30":          0,
		"2024-03-01T05:15:00+0530":           0,
		"2024-02-29 15:45:00-08":             0,
		"2024-02-29 15:45:00 -0800":          0,
		"2024-02-29 23:45:00 UTC":            0,
		"20240229T234507.001Z":               7001,
		" 2024-02-29T23:45:00Z\r\n":          0,
	} {
		var adj row.Adjustments
		if got, err := Parse(text, &adj); err != nil || got != minute+milli*row.Millisecond || adj != 0 {
			t.Errorf("Parse(%q) = %v, %v with adjustments %b", text, got.Std(), err, adj)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for text, want := range map[string]error{
		"":                           ErrFormat,
		"03/04/2024 10:00Z":          ErrFormat,
		"1709250300000":              ErrFormat,
		"2024-2-9T10:00Z":            ErrFormat,
		"2024-02-09T10:00:00.Z":      ErrFormat,
		"2024-02-09":                 ErrNoClock,
		"2024-02-09T10:00:00.123":    ErrNoZone,
		"2024-02-09 10:00:00 CST":    ErrZone,
		"2024-02-09T10:00:00+24:00":  ErrZone,
		"2024-02-09T10:00:00+530":    ErrZone,
		"2024-02-09T10:00:00+01:00Z": ErrZone,
		"2023-02-29T10:00Z":          ErrNoSuchDay,
		"2024-13-01T10:00Z":          ErrNoSuchDay,
		"2024-01-00T10:00Z":          ErrNoSuchDay,
		"2024-02-09T24:00Z":          ErrClock,
	} {
		if _, err := Parse(text, new(row.Adjustments)); !errors.Is(err, want) {
			t.Errorf("Parse(%q): got %v, want %v", text, err, want)
		}
	}
}

func TestClamps(t *testing.T) {
	for text, want := range map[string]row.Time{
		"0001-01-01T00:00:00Z": row.MinTime, "9999-12-31T23:59:59Z": row.MaxTime,
	} {
		var adj row.Adjustments
		if got, err := Parse(text, &adj); err != nil || got != want || adj != row.TimeClamped {
			t.Errorf("Parse(%q) = %v, %v with adjustments %b", text, got.Std(), err, adj)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("1969-12-31T23:59:59.9999-03:30")
	f.Add("20240229 2345 +01")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Parse(text, new(row.Adjustments))
		if err != nil {
			return
		}
		if got%row.Millisecond != 0 || got < row.MinTime || got > row.MaxTime {
			t.Fatalf("%d does not fit a column", got)
		}
		if std, err := time.Parse(time.RFC3339, text); err == nil {
			if want := row.TimeOf(std).Floor(row.Millisecond).Clamp(new(row.Adjustments)); got != want {
				t.Fatalf("got %v, but the standard library reads %v", got.Std(), std)
			}
		}
	})
}
