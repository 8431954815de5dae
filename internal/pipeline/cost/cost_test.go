package cost

import (
	"testing"
	"time"
)

var start = time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)

func TestOnlyACostOutOfProportionIsAnExcess(t *testing.T) {
	for name, c := range map[string]struct {
		eachSecond Cost
		isAlone    bool
		want       Reason
	}{
		"much ordinary traffic":    {Cost{Weight: 50 << 20, CPU: 2 * time.Second}, false, ""},
		"a little slow work":       {Cost{Weight: 1000, CPU: 100 * time.Millisecond}, false, ""},
		"much slow work":           {Cost{Weight: 1000, CPU: 500 * time.Millisecond}, false, CPU},
		"much slow work, alone":    {Cost{Weight: 1000, CPU: 500 * time.Millisecond}, true, ""},
		"a stream into two months": {Cost{Parts: 4}, false, ""},
		"many months, even alone":  {Cost{Parts: 12}, true, Parts},
	} {
		var ledger Ledger
		now := start
		for range 30 {
			now = now.Add(time.Second)
			if !c.isAlone {
				ledger.Charge("quiet", Cost{Weight: 1000}, now)
			}
			ledger.Charge("p", c.eachSecond, now)
		}
		if got := ledger.Excess("p", now); got != c.want {
			t.Errorf("%s: the excess is %q, want %q", name, got, c.want)
		}
		if got := ledger.Excess("quiet", now) + ledger.Excess("p", now.Add(activeFor)); got != "" {
			t.Errorf("%s: %q is blamed on another tenant, or does not fade", name, got)
		}
	}
}

func TestTheCostliestComeFirstAndAreForgotten(t *testing.T) {
	var ledger Ledger
	ledger.Charge("light", Cost{CPU: time.Millisecond}, start)
	ledger.Charge("heavy", Cost{CPU: 400 * time.Millisecond}, start)
	ledger.Blame("blamed", Memory, start)
	got := ledger.Costliest(2, start)
	want := []Statement{{ProjectID: "blamed", Reason: Memory}, {ProjectID: "heavy", Rates: Rates{Cores: 0.1}}}
	if len(got) != 2 || got[0] != want[0] || got[1] != want[1] {
		t.Errorf("the statements are %+v", got)
	}
	if ledger.Excess("blamed", start) != "" {
		t.Error("blame for one piece of work has moved the whole tenant")
	}
	later := start.Add(2 * forgetAfter)
	ledger.Charge("new", Cost{}, later)
	if len(ledger.accounts) != 1 || len(ledger.Costliest(5, later)) != 1 {
		t.Errorf("%d accounts are left", len(ledger.accounts))
	}
}
