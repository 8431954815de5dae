package api

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// Limits bound what clients can make the API hold.
type Limits struct {
	// RequestBytes bounds a body, before and after decompression.
	RequestBytes int
	// InFlightBytes bounds the bodies of all requests that are under way.
	InFlightBytes int
	// Nesting bounds the levels of a JSON body, and those of an OTLP attribute if it is below otlp.MaxDepth.
	Nesting int
	// ReadTimeout is how long a client may take to send a request.
	ReadTimeout time.Duration
}

// DefaultLimits are safe with a gigabyte of memory.
var DefaultLimits = Limits{
	RequestBytes:  64 << 20,
	InFlightBytes: 256 << 20,
	Nesting:       jsonv.MaxDepth,
	ReadTimeout:   time.Minute,
}

// allowance is what the requests of one kind of caller may hold in memory.
type allowance struct {
	budget *budget
	// maxBytes bounds one body.
	maxBytes int
	// firstRead is the most that is set aside for a body before the client has sent any of it.
	firstRead int
}

const secretFirstRead = 512 << 10

// A public key is in every visitor's browser, so a request with that key alone gets less.
const (
	publicRequestBytes  = 1 << 20
	publicInFlightBytes = 64 << 20
	publicFirstRead     = 2 << 10
)

// leastNesting leaves room for a batch, an event, its body and a chat message.
const leastNesting = 8

// shareOfFree is how many times the free bytes one project may hold. A project that is alone gets four fifths of
// the budget, and however many are busy, there is room for one that is not.
const shareOfFree = 4

// Validate refuses limits under which a request of the largest size could never be taken.
func (l Limits) Validate() error {
	if l.RequestBytes <= 0 || l.ReadTimeout <= 0 {
		return errors.New("the limits on a request's size and time must be above zero")
	}
	if l.Nesting < leastNesting || l.Nesting > jsonv.MaxDepth {
		return fmt.Errorf("the limit on nesting must be from %d to %d", leastNesting, jsonv.MaxDepth)
	}
	if l.InFlightBytes < 3*l.RequestBytes {
		return fmt.Errorf("the bytes in flight (%d) must be at least three times those of a request (%d)",
			l.InFlightBytes, l.RequestBytes)
	}
	return nil
}

// budget shares the bytes in flight between projects.
type budget struct {
	limit int

	// mu guards used and byProject.
	mu        sync.Mutex
	used      int
	byProject map[string]int
}

func newBudget(limit int) *budget { return &budget{limit: limit, byProject: map[string]int{}} }

// take refuses at once instead of waiting: requests that each hold some bytes and wait for more would deadlock.
func (b *budget) take(projectID string, bytes int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byProject[projectID]+bytes > shareOfFree*(b.limit-b.used-bytes) {
		return refuse(http.StatusTooManyRequests,
			"The project has used its share of the limit of %d bytes in flight. Send the request again.", b.limit)
	}
	b.used += bytes
	b.byProject[projectID] += bytes
	return nil
}

func (b *budget) release(projectID string, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= bytes
	b.byProject[projectID] -= bytes
	if b.byProject[projectID] == 0 {
		delete(b.byProject, projectID)
	}
}

func (b *budget) total() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// hold counts bytes against the call's project until the call ends.
func (c *call) hold(bytes int) error {
	if err := c.budget.take(c.project.ID, bytes); err != nil {
		return err
	}
	c.heldBytes += bytes
	return nil
}

func (c *call) release() { c.budget.release(c.project.ID, c.heldBytes) }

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
