package fence

import (
	"math"
	"testing"

	"github.com/tracefold/tracefold/avro"
)

func TestTheLastBarrierDecidesAcrossCommits(t *testing.T) {
	current := Parse("consumer-1-abc")
	for i, step := range []struct {
		change avro.Change
		counts bool
	}{
		{avro.Change{Owner: 7, PartitionCount: 4}, true},
		{avro.Change{Owner: math.MaxUint64, PartitionCount: 4, Barrier: true}, true},
		{avro.Change{Owner: 7, PartitionCount: 4}, false},
		{avro.Change{PartitionCount: 4, Barrier: true}, true},
		{avro.Change{Owner: math.MaxUint64, PartitionCount: 4}, true},
		{avro.Change{PartitionCount: 8, Barrier: true}, true},
		{avro.Change{Owner: math.MaxUint64, PartitionCount: 4}, false},
		{avro.Change{Owner: 3, PartitionCount: 8, Barrier: true}, true},
		{avro.Change{Owner: 9, PartitionCount: 4, Barrier: true}, false},
		{avro.Change{Owner: 3, PartitionCount: 8}, true},
	} {
		if got := current.Admit(&step.change); got != step.counts {
			t.Errorf("step %d: admitted is %v", i, got)
		}
		current = Parse(current.String())
	}
}
