package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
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
	// overtake is the chance that a trace is deleted while an insert of its rows is held up.
	overtake float64
	// sluggish is a role of which many writes are slow, so that the other roles overtake it.
	sluggish string
}

func (w *world) drawFaultRates() faultRates {
	rate := func(high float64) float64 { return pick(w.scheduler, 0, high/4, high) }
	sluggishRoles := []string{"", clientRole, kafka.Processor, kafka.Processor, kafka.Writer(""), kafka.Propagation}
	return faultRates{
		slow:     rate(0.2),
		stall:    rate(0.02),
		failure:  rate(0.08),
		outage:   rate(0.004),
		crash:    rate(0.04),
		freeze:   rate(0.06),
		overtake: rate(1),
		sluggish: pick(w.scheduler, sluggishRoles...),
	}
}

func (w *world) latency(role string, isWrite bool) time.Duration {
	isSluggish := w.rates.sluggish != "" && strings.HasPrefix(role, w.rates.sluggish)
	switch {
	case isSluggish && isWrite && w.chance(0.25):
		return w.upTo(6 * time.Second)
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
	first := calls[0]
	p := first.process
	if first.write && w.chance(w.rates.freeze) {
		w.freeze(p)
	}
	latency := w.latency(p.name, first.write)
	isHeldUp := max(latency, time.Until(p.frozenUntil)) > 2*time.Second
	if isHeldUp && len(calls) == 1 && w.chance(w.rates.overtake) {
		w.asClient(w.upTo(time.Millisecond), func() { w.deleteTrace(first.inserts) })
	}
	p.after(latency, func() {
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
	// docs/reference/guarantees.md states this limit.
	if p.restart == nil || p.dead() || (p.member != nil && p.member.hasLateWork()) {
		return false
	}
	w.note(p.name, "CRASHES")
	p.kill()
	w.after(w.upTo(2*time.Second), p.restart)
	return true
}

// freeze stops a process for a while. Meanwhile another takes over its partitions or its leadership, and the process
// learns that only some time after it has woken.
func (w *world) freeze(p *process) {
	if p.restart == nil || p.isStopping() || time.Now().Before(p.frozenUntil) {
		return
	}
	duration := w.upTo(12 * time.Second)
	w.note(p.name, fmt.Sprint("FREEZES for ", duration))
	p.frozenUntil = time.Now().Add(duration)
	learnsAfter := duration + w.upTo(time.Second)
	if p.member != nil {
		w.after(duration, p.member.group.rebalanceSoon)
		p.member.expel(learnsAfter)
		return
	}
	w.after(w.upTo(duration), p.restart)
	p.restart = nil
	w.asClient(learnsAfter, p.cancel)
}
