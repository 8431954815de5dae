package api

import (
	"context"
	"net/http"
	"time"

	"github.com/tracefold/tracefold/internal/rules/batch"
)

// Each step of a request holds the memory that it is about to take. These are its estimates beside the copies of the
// body. `make bench ARGS=memory` shows whether they still hold.
const (
	// eventMemory is for an event that is accepted, with its line in the reply.
	eventMemory = 200
	// scoreMemory is the same for a bare score, which gets an event around it.
	scoreMemory = 400
	// pointerMemory is for a pointer, with its entry in the object's index.
	pointerMemory = 450
	// decodedSpanMemory is for a span that is decoded, and mappedSpanMemory for one that also becomes batch events.
	decodedSpanMemory = 300
	mappedSpanMemory  = 4000
	// memoryPerWeight is the memory that rewriting takes for each byte of the weight of attributes and keys.
	memoryPerWeight = 5
)

// maxWait is how long a request may wait for cores and memory in all. A refusal after that leaves an SDK time to try
// again.
const maxWait = 2 * time.Second

var errNoCore = refuse(http.StatusServiceUnavailable, "Tracefold has no free core. Send the request again.")

// usage is what a call has taken.
type usage struct {
	// neededBytes is the memory that the call's steps have asked for, and peakBytes the most that this has been.
	neededBytes, peakBytes int
	// expectedBytes is what the steps are known to need in the end.
	expectedBytes int
	// heldBytes is what the call has of the budget, which is at least what it needs and expects.
	heldBytes int
	// bodyBytes counts the body as it was sent and decompressed. bufferBytes is how much of that is still needed.
	bodyBytes, bufferBytes int

	// admitted says that the call's work has begun, so that it may wait for further memory.
	admitted bool

	computed, waited time.Duration
}

// hold counts memory against the call's project, until it is freed or the call ends.
func (c *call) hold(bytes int) error {
	needed := c.neededBytes + bytes
	largest := c.budget.largest()
	if needed > largest {
		return refuse(http.StatusRequestEntityTooLarge, "The request needs more than the %d bytes of memory that one "+
			"request may have. Send fewer events or values in a request.", largest)
	}
	if needed > c.heldBytes {
		// A little more is taken, so that many small steps need not each take the budget's lock.
		if err := c.holdUpTo(needed + min(needed/16, 1<<20)); err != nil {
			return err
		}
	}
	c.neededBytes = needed
	c.peakBytes = max(c.peakBytes, needed)
	return nil
}

// expect sets memory aside that later steps will hold. If a request is to be refused, that then happens before its work
// is done.
func (c *call) expect(bytes int) error {
	c.expectedBytes += bytes
	return c.holdUpTo(c.expectedBytes)
}

// admitBody expects a body and two copies of it, which is all that most requests need.
func (c *call) admitBody(body []byte) error {
	err := c.expect(c.bufferBytes + 2*len(body))
	c.admitted = err == nil
	return err
}

func (c *call) holdUpTo(bytes int) error {
	more := min(bytes, c.budget.largest()) - c.heldBytes
	if more <= 0 {
		return nil
	}
	err := c.budget.take(c.project.ID, more)
	if err != nil && c.admitted {
		err = c.awaitMemory(more)
	}
	if err == nil {
		c.heldBytes += more
	}
	return err
}

func (c *call) awaitMemory(bytes int) error {
	began := time.Now()
	waiting, cancel := c.remainingWait()
	defer cancel()
	defer func() { c.waited += time.Since(began) }()
	return c.budget.await(waiting, c.project.ID, bytes)
}

// remainingWait returns a context that ends when the call has waited long enough.
func (c *call) remainingWait() (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.ctx, maxWait+extraTime(c.bodyBytes)-c.waited)
}

// free gives back memory that a step no longer needs.
func (c *call) free(bytes int) {
	c.neededBytes -= bytes
	if spare := c.heldBytes - max(c.neededBytes, c.expectedBytes); spare > 0 {
		c.budget.release(c.project.ID, spare)
		c.heldBytes -= spare
	}
}

// borrow holds memory while work runs, and afterwards also frees whatever work has held.
func (c *call) borrow(bytes int, work func() error) error {
	before := c.neededBytes
	if err := c.hold(bytes); err != nil {
		return err
	}
	defer func() { c.free(c.neededBytes - before) }()
	return work()
}

// holdBody is hold for bytes of the body, which may have a limit of their own.
func (c *call) holdBody(bytes int) error {
	if c.bodies != nil {
		if err := c.bodies.take(c.project.ID, bytes); err != nil {
			return err
		}
	}
	c.bodyBytes += bytes
	c.bufferBytes += bytes
	return c.hold(bytes)
}

// freeBuffer gives back the memory of a form of the body that is no longer used.
func (c *call) freeBuffer(bytes int) {
	c.bufferBytes -= bytes
	c.free(bytes)
}

// release gives back all that the call holds.
func (c *call) release() {
	c.expectedBytes = 0
	c.free(c.neededBytes)
	if c.bodies != nil {
		c.bodies.release(c.project.ID, c.bodyBytes)
	}
	c.bodyBytes, c.bufferBytes = 0, 0
}

// holdList holds the memory of each element in a list of events, and expects their pointers.
func (c *call) holdList(count, each int) error {
	if err := c.expect(count * (each + pointerMemory)); err != nil {
		return err
	}
	return c.hold(count * each)
}

// holdEvents holds what it takes to store events, and refuses any that a processor could not take.
func (c *call) holdEvents(events []batch.Accepted) error {
	memory := 0
	for i := range events {
		if err := c.gate.limits.checkWeight(events[i].Weight); err != nil {
			return err
		}
		// The text is copied into a payload, which is compressed into the object. Only one payload exists at a time.
		memory += pointerMemory + len(events[i].JSON)
		if wrapper := events[i].Wrapper; wrapper != nil {
			memory += pointerMemory + len(wrapper.JSON)
		}
	}
	return c.hold(memory)
}

// rejectionMemory is for the reason why an event is rejected, which is kept and then printed into a growing reply.
func rejectionMemory(reason string) int { return eventMemory + 3*len(reason) }

// compute runs work once a core is free for it. The work must not wait for the client or for a store.
func (c *call) compute(work func() error) error {
	asked := time.Now()
	waiting, cancel := c.remainingWait()
	defer cancel()
	ran := false
	err := c.gate.computeSlots.Do(waiting, c.slotOwner(), func() error {
		ran = true
		began := time.Now()
		c.waited += began.Sub(asked)
		waitedBefore := c.waited
		defer func() { c.computed += time.Since(began) - (c.waited - waitedBefore) }()
		return work()
	})
	if ran || c.ctx.Err() != nil {
		return err
	}
	// No later step of the call gets a core either.
	c.waited += time.Since(asked)
	return errNoCore
}

// slotOwner keeps those who have only a project's public key from making its own servers wait.
func (c *call) slotOwner() string {
	if c.publicOnly {
		return c.project.ID + " public"
	}
	return c.project.ID
}
