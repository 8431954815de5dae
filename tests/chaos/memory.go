package main

import (
	"context"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
)

// sample is the memory of one node at one time, in MiB.
type sample struct {
	at             time.Time
	resident, peak int
}

// sampleMemory watches the nodes until ctx ends, and returns the samples by node.
func sampleMemory(ctx context.Context, nodes map[string]*node) map[string][]sample {
	samples := map[string][]sample{}
	for pace.Sleep(ctx, 500*time.Millisecond) {
		for roles, n := range nodes {
			resident, peak := n.memory()
			samples[roles] = append(samples[roles], sample{time.Now(), resident, peak})
		}
	}
	return samples
}

func peakOf(samples []sample) (peak int) {
	for _, s := range samples {
		peak = max(peak, s.peak)
	}
	return peak
}

// largestByPart returns the largest resident set in each of some equal parts of a period.
func largestByPart(samples []sample, during period, parts int) []int {
	largest := make([]int, parts)
	for _, s := range samples {
		if s.at.After(during.from) && s.at.Before(during.to) {
			part := s.at.Sub(during.from) * time.Duration(parts) / during.to.Sub(during.from)
			largest[part] = max(largest[part], s.resident)
		}
	}
	return largest
}

// grows reports whether memory rose from the middle third of a period to the last by more than garbage explains.
// The first third is left for the buffers to fill.
func grows(samples []sample, during period) bool {
	thirds := largestByPart(samples, during, 3)
	return thirds[2] > thirds[1]*5/4+16
}
