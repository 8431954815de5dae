package row

import "iter"

// Adjustments is the set of ways in which a client's values were changed so that they could be stored.
// The rules collect it and the pipeline counts it.
type Adjustments uint16

// The adjustments. Each is a value of the "reason" label of a metric.
const (
	EnvironmentDefaulted Adjustments = 1 << iota // an environment that is not a valid name became "default"
	UsageFractionDropped                         // a count with a fraction was left out
	UsageDropped                                 // a negative or non-numeric count was left out
	UsageClamped                                 // a count was beyond its column
	CostDropped                                  // a negative or non-numeric cost was left out
	CostClamped                                  // a cost was beyond its column
	TimeClamped                                  // a time was beyond its column
	TimeDropped                                  // a time that could not be read was left out
	NumberDropped                                // another number, such as a prompt version, did not fit its column
)

var adjustmentNames = [...]string{
	"environment_defaulted", "usage_fraction_dropped", "usage_dropped", "usage_clamped",
	"cost_dropped", "cost_clamped", "time_clamped", "time_dropped", "number_dropped",
}

// Add puts more into the set.
func (a *Adjustments) Add(more Adjustments) { *a |= more }

// Names yields the name of each adjustment in the set.
func (a *Adjustments) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for bit, name := range adjustmentNames {
			if *a&(1<<bit) != 0 && !yield(name) {
				return
			}
		}
	}
}
