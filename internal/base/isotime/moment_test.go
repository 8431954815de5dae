package isotime

import (
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2025, 3, 10, 12, 0, 0, 0, time.UTC)

func TestMoment(t *testing.T) {
	for text, want := range map[string]string{
		"now": "2025-03-10T12:00:00Z", " NOW ": "2025-03-10T12:00:00Z", "2h": "2025-03-10T10:00:00Z",
		"-2H":        "2025-03-10T10:00:00Z",
		"1d 12h ago": "2025-03-09T00:00:00Z", "1.5h": "2025-03-10T10:30:00Z", "2025-01-31": "2025-01-31T00:00:00Z",
		"20250131": "2025-01-31T00:00:00Z", "2025-01-31 09:30 +02:00": "2025-01-31T07:30:00Z",
	} {
		if got, err := Moment(text, noon); err != nil || got.Format(time.RFC3339) != want {
			t.Errorf("Moment(%q) = %v, %v, want %s", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"2025-01-31T09:30:00": "without a zone", "2025-02-30": "not in the calendar", "": "such as", "ago": "such as",
		"2":          "such as",
		"01/02/2025": "such as", "99999d2000000h": "such as",
	} {
		if got, err := Moment(text, noon); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Moment(%q) = %v, %v, want an error with %q", text, got, err, want)
		}
	}
}

func FuzzMoment(f *testing.F) {
	f.Add("1d12h ago")
	f.Fuzz(func(t *testing.T, text string) {
		at, err := Moment(text, noon)
		if _, relative := duration(text); relative && (err != nil || at.After(noon)) {
			t.Errorf("Moment(%q) = %v, %v", text, at, err)
		}
	})
}
