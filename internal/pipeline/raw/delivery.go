package raw

import (
	"strings"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Delivery identifies one request's events among the pointers of one entity. It stays the same when a pointer is
// forwarded or forced, and when its events are copied to another object.
type Delivery struct {
	arrival      row.Time
	length, size int64
	reprice      string
}

// DeliveryOf returns the identity of p.
func DeliveryOf(p *avro.Pointer) Delivery {
	return Delivery{p.Arrival, p.Length, p.Size, strings.Join(p.Reprice, "\x00")}
}
