package fence

import (
	"maps"
	"math"
	"testing"

	"github.com/tracefold/tracefold/avro"
)

func TestTheLastBarrierDecidesAcrossCommits(t *testing.T) {
	owners := Parse("")
	for i, step := range []struct {
		change avro.Change
		counts bool
	}{
		{avro.Change{Source: 1, Owner: 7}, true},
		{avro.Change{Source: 1, Owner: math.MaxUint64, Barrier: true}, true},
		{avro.Change{Source: 1, Owner: 7}, false},
		{avro.Change{Source: 13, Owner: 7}, true},
		{avro.Change{Source: 1, Owner: math.MaxUint64}, true},
		{avro.Change{Source: 1, Owner: 3, Barrier: true}, true},
		{avro.Change{Source: 1, Owner: math.MaxUint64}, false},
	} {
		if got := owners.Admit(&step.change); got != step.counts {
			t.Errorf("step %d: admitted is %v", i, got)
		}
		owners = Parse(owners.String())
	}
}

func FuzzParse(f *testing.F) {
	f.Add("0=zz,12=1")
	f.Add("consumer-1-abc=,=,")
	f.Fuzz(func(t *testing.T, metadata string) {
		if owners := Parse(metadata); !maps.Equal(owners, Parse(owners.String())) {
			t.Fatalf("%q does not survive a commit", metadata)
		}
	})
}
