package sim

import (
	"fmt"
	"slices"
	"time"
)

// faultRates are the chances that a fault strikes one call. Each schedule draws its own and leaves some at zero,
// because a fault that needs a quiet moment is never found in a storm.
type faultRates struct {
	// slow calls take up to a second, and stalled ones up to 15 seconds.
	slow, stall float64
	// A failure strikes one call, and an outage all calls to its store for some seconds.
	failure, outage float64
	// A crash comes right after a write. A freeze comes right before one, and costs the process its partitions.
	crash, freeze float64
}

func (w *world) drawFaultRates() faultRates {
	rate := func(high float64) float64 { return pick(w.scheduler, 0, high/4, high) }
	return faultRates{
		slow:    rate(0.2),
		stall:   rate(0.02),
		failure: rate(0.08),
		outage:  rate(0.004),
		crash:   rate(0.04),
		freeze:  rate(0.06),
	}
}

func (w *world) latency() time.Duration {
	switch {
	case w.chance(w.rates.stall):
		return w.upTo(15 * time.Second)
	case w.chance(w.rates.slow):
		return w.upTo(time.Second)
	default:
		return w.upTo(5 * time.Millisecond)
	}
}

// scheduleCalls draws the time at which some identical calls of one process reach their store.
func (w *world) scheduleCalls(calls []*call) {
	p := calls[0].process
	if calls[0].write && w.chance(w.rates.freeze) {
		w.freeze(p)
	}
	p.after(w.latency(), func() {
		calls = slices.DeleteFunc(calls, (*call).abandoned)
		if len(calls) > 0 {
			w.answer(calls)
		}
	})
}

// outcome is what becomes of a call.
type outcome string

const (
	succeeds     outcome = ""
	failsBefore  outcome = " FAILS"
	failsHalfway outcome = " FAILS HALFWAY"
	failsAfter   outcome = " TAKES EFFECT BUT FAILS"
)

func (w *world) drawOutcome(c *call) outcome {
	if w.chance(w.rates.outage) {
		w.downUntil[c.store] = time.Now().Add(w.upTo(6 * time.Second))
	}
	switch {
	case time.Now().Before(w.downUntil[c.store]):
		return failsBefore
	case !w.chance(w.rates.failure):
		return succeeds
	case c.applyPartly != nil:
		return pick(w.scheduler, failsBefore, failsHalfway, failsAfter)
	case c.write:
		return pick(w.scheduler, failsBefore, failsAfter)
	default:
		return failsBefore
	}
}

func (w *world) answer(calls []*call) {
	first := calls[0]
	result := w.drawOutcome(first)
	w.note(first.process.name, first.name+string(result))
	answers := make([]error, len(calls))
	for i, c := range calls {
		answers[i] = errInjected
		switch result {
		case succeeds:
			answers[i] = c.apply()
		case failsHalfway:
			c.applyPartly()
		case failsAfter:
			_ = c.apply()
		case failsBefore:
		}
	}
	if first.write && w.chance(w.rates.crash) && w.crash(first.process) {
		return
	}
	for i, c := range calls {
		c.answer <- answers[i]
	}
}

// crash kills a process, and has another take its place. It reports whether it has.
func (w *world) crash(p *process) bool {
	// A writer or a propagator that stores rows after it has lost its partition must live to report that.
	// docs/guarantees.md states this limit.
	if p.restart == nil || p.dead() || (p.member != nil && p.member.hasLateWork()) {
		return false
	}
	w.note(p.name, "CRASHES")
	p.kill()
	w.after(w.upTo(2*time.Second), p.restart)
	return true
}

// freeze stops a consumer for a while. Meanwhile its partitions go to another, and it learns that only some time after
// it has woken.
func (w *world) freeze(p *process) {
	if p.member == nil || p.isStopping() || time.Now().Before(p.frozenUntil) {
		return
	}
	duration := w.upTo(12 * time.Second)
	w.note(p.name, fmt.Sprint("FREEZES for ", duration))
	p.frozenUntil = time.Now().Add(duration)
	w.after(duration, p.member.group.rebalanceSoon)
	p.member.expel(duration + w.upTo(time.Second))
}
