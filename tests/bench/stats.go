package main

import (
	"slices"
	"sync"
	"time"
)

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// ratio is 0 where the divisor was too small to measure, because JSON has no infinity.
func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

func perSecond(count int, took time.Duration) float64 { return ratio(float64(count), took.Seconds()) }

func microsEach(total time.Duration, count int) float64 {
	return ratio(float64(total.Microseconds()), float64(count))
}

// timings collects durations from any goroutine.
type timings struct {
	mu  sync.Mutex
	all []time.Duration
}

func (t *timings) add(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all = append(t.all, d)
}

// millis returns a percentile by nearest rank, or 0 if there are no durations.
func (t *timings) millis(percent int) float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.all) == 0 {
		return 0
	}
	slices.Sort(t.all)
	return float64(t.all[(len(t.all)*percent+99)/100-1]) / float64(time.Millisecond)
}

// peaks returns the largest sample in each of some equal periods of a series.
// Periods share samples if there are too few.
func peaks(series []int, periods int) []int {
	largest := make([]int, periods)
	for i := range min(periods, periods*len(series)) {
		from := i * len(series) / periods
		largest[i] = slices.Max(series[from:max(from+1, (i+1)*len(series)/periods)])
	}
	return largest
}
