package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tracefold/tracefold/internal/base/jsonv"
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
var DefaultLimits = Limits{RequestBytes: 64 << 20, InFlightBytes: 256 << 20, Nesting: jsonv.MaxDepth, ReadTimeout: time.Minute}

// A public key is in every visitor's browser. What is sent with it alone has limits and a budget of its own.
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
		return fmt.Errorf("the bytes in flight (%d) must be at least three times those of a request (%d)", l.InFlightBytes, l.RequestBytes)
	}
	return nil
}

// budget shares the bytes in flight between projects.
type budget struct {
	limit int

	mu        sync.Mutex
	used      int
	byProject map[string]int
}

func newBudget(limit int) *budget { return &budget{limit: limit, byProject: map[string]int{}} }

// take refuses at once instead of waiting: requests that each hold a part and wait for more would never end.
func (b *budget) take(projectID string, bytes int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byProject[projectID]+bytes > shareOfFree*(b.limit-b.used-bytes) {
		return refuse(http.StatusTooManyRequests, "The project has used its share of the limit of %d bytes in flight. Send the request again.", b.limit)
	}
	b.used += bytes
	b.byProject[projectID] += bytes
	return nil
}

func (b *budget) release(projectID string, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= bytes
	if b.byProject[projectID] -= bytes; b.byProject[projectID] == 0 {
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
	err := c.budget.take(c.project.ID, bytes)
	if err == nil {
		c.held += bytes
	}
	return err
}

// decoding runs f when a core is free for it.
func (s *Server) decoding(c *call, f func() error) error {
	select {
	case s.decoders <- struct{}{}:
		defer func() { <-s.decoders }()
		return f()
	case <-c.Request.Context().Done():
		return c.Request.Context().Err()
	}
}

var errTooManyValues = refuse(http.StatusRequestEntityTooLarge, "The request has more than the limit of %d JSON values.", jsonv.MaxValues)

func (s *Server) tooDeep() error {
	return refuse(http.StatusBadRequest, "The request is nested more than %d levels deep, which is the limit.", s.Limits.Nesting)
}

func (c *call) tooLarge(what string) error {
	return refuse(http.StatusRequestEntityTooLarge, "The request is larger than the limit of %d bytes%s.", c.maxBytes, what)
}

// withinQuota refuses the request of a tenant that is over its quota, before any work is spent on it.
func (s *Server) withinQuota(handle func(*call) error) func(*call) error {
	return func(c *call) error {
		if err := s.checkDisk(); err != nil {
			s.discardBody(c)
			return err
		}
		wait := s.Lanes.Admit(c.project.ID, time.Now())
		if wait == 0 {
			return handle(c)
		}
		// A client that is still sending when the connection closes sees a broken pipe instead of the answer.
		s.discardBody(c)
		refused := refuse(http.StatusTooManyRequests, "The project is over its quota of %g events a second.", s.Catalog.Tenant(c.project.ID).Quota)
		refused.retryAfter = wait
		return refused
	}
}

// checkDisk refuses what would take the disk's reserve.
func (s *Server) checkDisk() error {
	if s.DiskFull == nil || !s.DiskFull() {
		return nil
	}
	refused := refuse(http.StatusServiceUnavailable, "Tracefold's disk is nearly full. Send the request again later.")
	refused.retryAfter = 5 * time.Second
	return refused
}

// allowWrite limits what a project adds to the catalog, which keeps every entry and which every process reads.
func (s *Server) allowWrite(c *call, item any) error {
	const itemBytes, hourlyBytes = 64 << 10, 2 << 20
	entry, err := json.Marshal(item)
	if err != nil || len(entry) > itemBytes {
		return refuse(http.StatusRequestEntityTooLarge, "It is larger than the limit of %d bytes.", itemBytes)
	}
	limiter, _ := s.writeLimits.LoadOrStore(c.project.ID, rate.NewLimiter(hourlyBytes/3600, hourlyBytes))
	if !limiter.(*rate.Limiter).AllowN(time.Now(), len(entry)) {
		refused := refuse(http.StatusTooManyRequests, "The project has written its limit of %d bytes of models and score configs an hour.", hourlyBytes)
		refused.retryAfter = 2 * time.Minute
		return refused
	}
	return nil
}
