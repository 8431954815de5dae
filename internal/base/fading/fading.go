// Package fading keeps sums in which older amounts count for less.
package fading

import (
	"math"
	"time"
)

// Sum shrinks by the factor e within a time, its memory, which all its calls must agree on. The zero value is empty.
type Sum struct {
	value     float64
	updatedAt time.Time
}

// At returns what is left of the sum.
func (s *Sum) At(now time.Time, memory time.Duration) float64 {
	return s.value * math.Exp(-max(now.Sub(s.updatedAt), 0).Seconds()/memory.Seconds())
}

// PerSecond returns the steady rate that would lead to the sum.
func (s *Sum) PerSecond(now time.Time, memory time.Duration) float64 {
	return s.At(now, memory) / memory.Seconds()
}

// Add adds an amount.
func (s *Sum) Add(amount float64, now time.Time, memory time.Duration) {
	s.value = s.At(now, memory) + amount
	s.updatedAt = now
}
