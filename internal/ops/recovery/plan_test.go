package recovery

import (
	"fmt"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

func TestWhatARecoverySends(t *testing.T) {
	names, now := kafka.Names("t."), time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)
	gap := func(topic, cause string, fromHour, toHour int) catalog.Gap {
		at := func(hour int) time.Time { return now.Add(time.Duration(hour-12) * time.Hour) }
		return catalog.Gap{Topic: topic, Cause: cause, From: at(fromHour), To: at(toHour)}
	}
	early, late := gap(names.Pointers(), catalog.GapTrimmed, 1, 2), gap(names.Held(), catalog.GapRemade, 8, 9)
	restored := gap("", catalog.GapRestored, 5, 11)
	for name, c := range map[string]struct {
		request Request
		open    []catalog.Gap
		want    string
	}{
		"nothing":   {Request{}, nil, "fills 0"},
		"far apart": {Request{}, []catalog.Gap{late, early}, "fills 2, 00:50-02:10 false, 07:50-09:10 false"},
		"overlapping": {
			Request{}, []catalog.Gap{early, gap(names.Notices(), "", 2, 3)}, "fills 2, 00:50-03:10 false",
		},
		"a restore":       {Request{}, []catalog.Gap{restored, late}, "fills 2, 04:50-11:10 true, 07:50-09:10 false"},
		"dead letters":    {Request{}, []catalog.Gap{gap(names.DeadLetters(), "", 1, 2)}, "fills 1"},
		"overruled":       {Request{From: "6h"}, []catalog.Gap{early, late}, "fills 1, 06:00-12:00 false"},
		"cut short":       {Request{To: "2h"}, []catalog.Gap{restored}, "fills 0, 04:50-10:00 true"},
		"without any gap": {Request{From: "3h", To: "1h", Rebuild: true}, nil, "fills 0, 09:00-11:00 true"},
	} {
		plan, err := newPlan(names, c.request, c.open, now)
		got := fmt.Sprint("fills ", len(plan.Gaps))
		for _, w := range plan.Windows {
			got += fmt.Sprintf(", %s-%s %v", w.From.Format("15:04"), w.To.Format("15:04"), w.Rebuild)
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %q, %v, want %q", name, got, err, c.want)
		}
		if later, _ := newPlan(names, c.request, c.open, now.Add(time.Hour)); later.ID != plan.ID {
			t.Errorf("%s: an hour later it is another recovery", name)
		}
	}
	for _, request := range []Request{{From: "soon"}, {From: "1h", To: "2h"}, {To: "1h"}, {Rebuild: true}} {
		if _, err := newPlan(names, request, nil, now); err == nil {
			t.Errorf("%+v is accepted", request)
		}
	}
}
