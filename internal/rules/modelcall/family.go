package modelcall

// repeatsOfParent returns what a call repeats of its parent's.
func (c *Call) repeatsOfParent(parent *Call) Repeats {
	if parent.knowsMoreThan(c) && c.sameAsRelative(parent) {
		return c.yieldTo(parent)
	}
	return Repeats{}
}

// tally is how a span's children compare with its call. It holds only sums, so one child can join or leave without a
// look at the others.
type tally struct {
	// Same counts the children that are charged in place of the parent, and SameWithTools those with tool calls.
	Same          int `col:"same"`
	SameWithTools int `col:"same_with_tools"`
	// Input and Output sum the children that report counts of the parent's model.
	// SummedWithTools counts those of them with tool calls.
	Input           uint64 `col:"input"`
	Output          uint64 `col:"output"`
	SummedWithTools int    `col:"summed_with_tools"`
}

func (t *tally) add(parent, child *Call)    { t.count(parent, child, 1) }
func (t *tally) remove(parent, child *Call) { t.count(parent, child, -1) }

func (t *tally) count(parent, child *Call, times int) {
	withTools := 0
	if child.HasToolCalls {
		withTools = times
	}
	if parent.sameAsRelative(child) {
		if parent.knowsMoreThan(child) {
			return
		}
		t.Same += times
		t.SameWithTools += withTools
	}
	if child.Evidence >= Reported && parent.sameModel(child) {
		t.Input += uint64(times) * child.Input
		t.Output += uint64(times) * child.Output
		t.SummedWithTools += withTools
	}
}

// repeatsOf returns what the parent repeats of its children.
func (t *tally) repeatsOf(parent *Call) Repeats {
	// A span around a loop of calls reports their sum.
	isSum := parent.hasCounts() && t.Input == parent.Input && t.Output == parent.Output
	childHasTools := t.SameWithTools > 0 || (isSum && t.SummedWithTools > 0)
	return Repeats{Usage: t.Same > 0 || isSum, ToolCalls: parent.HasToolCalls && childHasTools}
}
