package replay

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

func TestARepricingNeedsCallsAndAPeriod(t *testing.T) {
	day := Period{From: "1d", To: "now"}
	for name, c := range map[string]struct {
		request RepriceRequest
		valid   bool
	}{
		"a model":                 {RepriceRequest{Model: "m", Period: day}, true},
		"all":                     {RepriceRequest{All: true, Period: day}, true},
		"unpriced at any time":    {RepriceRequest{Unpriced: true}, true},
		"no calls":                {RepriceRequest{Period: day}, false},
		"a model and all":         {RepriceRequest{Model: "m", All: true, Period: day}, false},
		"no end":                  {RepriceRequest{All: true, Period: Period{From: "1d"}}, false},
		"an end before the start": {RepriceRequest{All: true, Period: Period{From: "1d", To: "2d"}}, false},
	} {
		from, to, err := c.request.Check(time.Now())
		if c.valid && (err != nil || !from.Before(to)) || !c.valid && !errors.Is(err, ErrInvalid) {
			t.Errorf("%s gives %v to %v, and %v", name, from, to, err)
		}
	}
}

func TestWindowsAreAboutAPageAndLeaveNoTimeOut(t *testing.T) {
	minutes := []minute{{10, 5}, {20, 5}, {30, pageRows - 10}, {40, 2 * pageRows}, {50, 1}}
	at := time.UnixMicro
	want := []window{
		{at(10), at(30), 10}, {at(30), at(40), pageRows - 10}, {at(40), at(50), 2 * pageRows}, {at(50), at(99), 1},
	}
	if got := windowsOf(minutes, at(99)); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAPointerNamesABoundedNumberOfSpansOfOneTrace(t *testing.T) {
	var calls []call
	for i := range spansPerPointer + 1 {
		calls = append(calls, call{"long", fmt.Sprint(i)})
	}
	calls = append(calls, call{"short", "a"})
	var got []string
	for len(calls) > 0 {
		p, count := selection{priced: priced{kind: avro.KindSpans}}.firstPointer(calls)
		got = append(got, fmt.Sprint(p.EntityID, " ", len(p.Reprice)))
		calls = calls[count:]
	}
	if want := []string{"long 500", "long 1", "short 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAReplayTakesTheOriginalPointersOfItsProjectAndPeriod(t *testing.T) {
	replay := catalog.Replay{ProjectID: "p", From: row.Time(10).Std(), To: row.Time(20).Std()}
	for _, c := range []struct {
		pointer avro.Pointer
		want    bool
	}{
		{avro.Pointer{ProjectID: "p", Arrival: 10}, true},
		{avro.Pointer{ProjectID: "p", Arrival: 9}, false},
		{avro.Pointer{ProjectID: "p", Arrival: 20}, false},
		{avro.Pointer{ProjectID: "p-2", Arrival: 15}, false},
		{avro.Pointer{ProjectID: "p", Arrival: 15, Force: true}, false},
	} {
		if isWanted(replay, c.pointer) != c.want {
			t.Errorf("%+v: want %v", c.pointer, c.want)
		}
	}
}
