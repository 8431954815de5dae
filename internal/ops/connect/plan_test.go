package connect

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestPlans(t *testing.T) {
	main, overflow := Partition{"main", 0}, Partition{"overflow", 0}
	offsets := []Offset{{main, 10, 50, 60, 10}, {overflow, 0, 5, 5, 0}}
	dated := map[string]map[int32]int64{"main": {0: 20}, "overflow": {0: 5}}
	for name, test := range map[string]struct {
		to                Target
		repeated, skipped int64
		phrase            string
	}{
		"earliest":         {Target{Earliest: true}, 45, 0, "expired"},
		"a time":           {Target{Datetime: new(time.Now())}, 30, 0, ""},
		"one lane":         {Target{Earliest: true, Topic: "overflow"}, 5, 0, ""},
		"an offset":        {Target{Offset: new(int64(55))}, 0, 5, "skips 5"},
		"the least shift":  {Target{Shift: new(int64(math.MinInt64))}, 45, 0, "expired"},
		"the most shift":   {Target{Shift: new(int64(math.MaxInt64))}, 0, 10, "skips 10"},
		"back and forward": {Target{Exact: map[Partition]int64{main: 51, overflow: 2}}, 3, 1, "skips 1"},
	} {
		plan := test.to.plan("processor", offsets, dated)
		warnings := strings.Join(plan.Warnings, " ")
		err := test.to.check("processor", offsets)
		rightCounts := plan.Repeated == test.repeated && plan.Skipped == test.skipped
		rightWarnings := strings.Contains(warnings, test.phrase) && (test.phrase == "") == (warnings == "")
		refused := plan.permit(false) != nil
		if err != nil || !rightCounts || !rightWarnings || refused != (test.skipped > 0) {
			t.Errorf("%s: %+v (%v)", name, plan, err)
		}
	}
	for _, to := range []Target{
		{}, {Earliest: true, Shift: new(int64(0))}, {Offset: new(int64(-1))}, {Earliest: true, Topic: "other"},
		{Earliest: true, Partitions: []int32{1}},
		{Exact: map[Partition]int64{main: 61}}, {Exact: map[Partition]int64{main: -1}},
		{Exact: map[Partition]int64{{"main", 1}: 0}},
	} {
		if to.check("processor", offsets) == nil {
			t.Errorf("%+v was accepted", to)
		}
	}
}

func TestPlansStayWithinTheirPartitions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		at := Offset{Start: random.Int64N(50)}
		at.Offset = at.Start + random.Int64N(50)
		at.End = at.Offset + random.Int64N(50)
		shift := int64(random.Uint64()) >> random.IntN(64)
		plan := Target{Shift: &shift}.plan("processor", []Offset{at}, nil)
		to := plan.Moves[0].To
		if to < at.Start || to > at.End || (shift <= 0 && plan.Skipped > 0) || (shift >= 0 && plan.Repeated > 0) {
			t.Fatalf("%+v shifted by %d gives %+v", at, shift, plan)
		}
	}
}
