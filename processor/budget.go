package processor

// Budget bounds, in bytes, what a processor holds in memory.
type Budget struct {
	// Batch bounds the events of one batch.
	Batch int
	// InFlight bounds each lane's events whose rows are not stored yet.
	InFlight int
	// Decode bounds the events that a lane decodes at once. Waits that end can make a batch far larger.
	Decode int
	// ReadBack bounds the rows that a lane reads back at once. A few small events can touch many large rows.
	ReadBack int
	// Cache bounds the state that is kept between batches.
	Cache int
	// Pinned is how far state that cannot be evicted may take the cache past its limit before the processor waits for
	// the writers.
	Pinned int
	// Waiting bounds each lane's spans that wait for their root.
	Waiting int
}

// DefaultBudget has enough in flight for a writer to insert two full blocks while it gathers a third.
var DefaultBudget = Budget{
	Batch:    12 << 20,
	InFlight: 192 << 20,
	Decode:   24 << 20,
	ReadBack: 32 << 20,
	Cache:    64 << 20,
	Pinned:   192 << 20,
	Waiting:  128 << 20,
}

// Scaled returns a budget whose bounds are a part of those of b.
func (b Budget) Scaled(part float64) Budget {
	for _, bound := range []*int{&b.Batch, &b.InFlight, &b.Decode, &b.ReadBack, &b.Cache, &b.Pinned, &b.Waiting} {
		*bound = int(part * float64(*bound))
	}
	return b
}
