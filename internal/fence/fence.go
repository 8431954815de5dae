// Package fence keeps a processor that has lost a partition from burying its successor's rows.
//
// The row topic itself decides who owns a pointer partition: whoever sent the last barrier. A writer drops the
// changes of anyone else, and commits who the owners are along with its offset, where the processors read it.
package fence

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/avro"
)

// Owners gives, for one row partition, the owner of each pointer partition that feeds it.
type Owners map[int32]uint64

// Parse reads what String wrote. It ignores anything else, such as what another tool commits.
func Parse(metadata string) Owners {
	owners := Owners{}
	for pair := range strings.SplitSeq(metadata, ",") {
		source, owner, _ := strings.Cut(pair, "=")
		partition, badSource := strconv.ParseInt(source, 10, 32)
		token, badOwner := strconv.ParseUint(owner, 36, 64)
		if badSource == nil && badOwner == nil {
			owners[int32(partition)] = token
		}
	}
	return owners
}

// String is the metadata of a commit: "source=owner" pairs, with each owner in base 36.
func (o Owners) String() string {
	var pairs []string
	for _, source := range slices.Sorted(maps.Keys(o)) {
		pairs = append(pairs, strconv.Itoa(int(source))+"="+strconv.FormatUint(o[source], 36))
	}
	return strings.Join(pairs, ",")
}

// Admit takes the changes of a row partition in order, and reports whether this one's writes count.
// Where no owner is known, because the offsets were reset, it admits all until the next barrier.
func (o Owners) Admit(change *avro.Change) bool {
	if change.Barrier {
		o[change.Source] = change.Owner
	}
	return !o.Displaced(change.Source, change.Owner)
}

// Displaced reports whether source is known to belong to someone other than owner.
func (o Owners) Displaced(source int32, owner uint64) bool {
	current, known := o[source]
	return known && current != owner
}
