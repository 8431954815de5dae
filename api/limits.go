package api

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// Limits bound what clients can make the API hold.
type Limits struct {
	// RequestBytes bounds a body, before and after decompression.
	RequestBytes int
	// MemoryBytes bounds the memory of all requests that are under way.
	MemoryBytes int
	// InFlightBytes, unless it is 0, bounds their bodies.
	InFlightBytes int
	// PointerWeight bounds what one span or event may weigh.
	PointerWeight int
	// Nesting bounds the levels of a JSON body, and those of an OTLP attribute if it is below otlp.MaxDepth.
	Nesting int
	// ReadTimeout is how long a client may take to send a request.
	ReadTimeout time.Duration
}

// DefaultLimits are those of a process with a gigabyte of memory.
var DefaultLimits = Limits{
	RequestBytes:  64 << 20,
	MemoryBytes:   430 << 20,
	PointerWeight: 68 << 20,
	Nesting:       jsonv.MaxDepth,
	ReadTimeout:   time.Minute,
}

// allowance is what the requests of one kind of caller may hold in memory.
type allowance struct {
	budget *budget
	// bodies is nil unless the bodies have a limit of their own.
	bodies *budget
	// maxBytes bounds one body.
	maxBytes int
	// firstRead is the most that is set aside for a body before the client has sent any of it.
	firstRead int
}

const secretFirstRead = 512 << 10

// A public key is in every visitor's browser, so a request with that key alone gets less.
const (
	publicRequestBytes = 1 << 20
	publicFirstRead    = 2 << 10
	// Together they have Limits.MemoryBytes divided by this, in addition.
	publicMemoryDivisor = 8
)

// leastNesting leaves room for a batch, an event, its body and a chat message.
const leastNesting = 8

// Validate refuses limits under which a request of the largest size could never be taken.
func (l Limits) Validate() error {
	if l.RequestBytes <= 0 || l.ReadTimeout <= 0 {
		return errors.New("the limits on a request's size and time must be above zero")
	}
	if l.Nesting < leastNesting || l.Nesting > jsonv.MaxDepth {
		return fmt.Errorf("the limit on nesting must be from %d to %d", leastNesting, jsonv.MaxDepth)
	}
	if l.InFlightBytes != 0 && l.InFlightBytes < 3*l.RequestBytes {
		return fmt.Errorf("the bytes in flight (%d) must be at least three times those of a request (%d)",
			l.InFlightBytes, l.RequestBytes)
	}
	return nil
}

// checkWeight refuses an event, or a piece of a trace, that would take a processor more memory than it has.
func (l Limits) checkWeight(weight int) error {
	if weight <= l.PointerWeight {
		return nil
	}
	return refuse(http.StatusRequestEntityTooLarge, "A span or event of the request has too many attributes, keys or "+
		"bytes for Tracefold's memory: it weighs %d bytes, and the limit is %d.", weight, l.PointerWeight)
}

// checkDisk refuses a request that would write into the disk's reserve.
func (g *gate) checkDisk() error {
	if g.diskFull == nil || !g.diskFull() {
		return nil
	}
	return refuse(http.StatusServiceUnavailable, "Tracefold's disk is nearly full. Send the request again later.").
		retryIn(5 * time.Second)
}

var errTooManyValues = refuse(http.StatusRequestEntityTooLarge,
	"The request has more than the limit of %d JSON values.", jsonv.MaxValues)

func (l Limits) tooDeep() error {
	return refuse(http.StatusBadRequest,
		"The request is nested more than %d levels deep, which is the limit.", l.Nesting)
}

// expandedBytes bounds a request's spans once each trace has its own copy of their resources and scopes.
func (l Limits) expandedBytes() int { return 2 * l.RequestBytes }

// explainExpansion turns otlp.ErrTooLarge into a refusal, and returns any other error as it is.
func (l Limits) explainExpansion(err error) error {
	if errors.Is(err, otlp.ErrTooLarge) {
		return refuse(http.StatusRequestEntityTooLarge, "%v (the limit is %d bytes)", err, l.expandedBytes())
	}
	return err
}
