//go:build !quick

package main

import (
	"errors"
	"slices"
	"testing"
	"time"
)

func TestPercentiles(t *testing.T) {
	var times timings
	for ms := 150; ms > 0; ms-- {
		times.add(time.Duration(ms) * time.Millisecond)
	}
	for percent, want := range map[int]float64{50: 75, 99: 149, 100: 150} {
		if got := times.millis(percent); got != want {
			t.Errorf("p%d is %v, want %v", percent, got, want)
		}
	}
}

func TestPeaks(t *testing.T) {
	for _, c := range []struct{ series, want []int }{
		{[]int{1, 5, 2, 3, 9, 4}, []int{5, 3, 9}},
		{[]int{1, 2}, []int{1, 1, 2}},
		{nil, []int{0, 0, 0}},
	} {
		if got := peaks(c.series, 3); !slices.Equal(got, c.want) {
			t.Errorf("peaks of %v are %v, want %v", c.series, got, c.want)
		}
	}
}

func TestMarksApplyToTheMedian(t *testing.T) {
	for _, c := range []struct {
		mark    mark
		values  []float64
		failure error
		passes  bool
	}{
		{atLeast("x", 30), []float64{90, 1, 30}, nil, true},
		{atLeast("x", 30), []float64{90, 1, 29}, nil, false},
		{atLeast("x", 30), []float64{20, 39}, nil, false},
		{under("x", 3), []float64{3}, nil, false},
		{none("x"), []float64{0}, nil, true},
		{none("x"), []float64{1}, nil, false},
		{none("x"), []float64{0}, errors.New("a span is missing"), false},
		{none("x"), nil, errors.New("a span is missing"), false},
	} {
		runs := make([]figures, len(c.values))
		for i, value := range c.values {
			runs[i].add("x", "", value)
		}
		out := report{Scenarios: []result{summarize(scenario{marks: []mark{c.mark}}, runs, c.failure)}}
		if err := out.problems(); (err == nil) != c.passes {
			t.Errorf("%s of %v: %v", c.mark.text, c.values, err)
		}
	}
}

func TestAudit(t *testing.T) {
	acked := ledger{Spans: 3, IDSum: 6}
	for name, a := range map[string]audit{
		"missing":    {ledger{2, 3}, 2, 2},
		"repeated":   {ledger{4, 9}, 3, 4},
		"exchanged":  {ledger{3, 7}, 3, 3},
		"one thrice": {ledger{3, 6}, 1, 3},
		"incomplete": {ledger{3, 6}, 3, 2},
	} {
		if a.against(acked) == nil {
			t.Errorf("%s passes", name)
		}
	}
	if err := (audit{acked, 3, 3}).against(acked); err != nil {
		t.Error(err)
	}
}
