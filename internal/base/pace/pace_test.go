package pace

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitsEndWithTheirContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 7500*time.Millisecond)
		defer cancel()
		if !Sleep(ctx, time.Second) {
			t.Error("a sleep ended before its context")
		}
		var turns []time.Duration
		for at := range Every(ctx, 2*time.Second) {
			turns = append(turns, at.Sub(began))
		}
		if want := []time.Duration{3 * time.Second, 5 * time.Second, 7 * time.Second}; !slices.Equal(turns, want) {
			t.Errorf("turns at %v, want %v", turns, want)
		}
		if Sleep(ctx, time.Hour) || time.Since(began) != 7500*time.Millisecond {
			t.Error("a sleep outlasted its context")
		}
	})
}
