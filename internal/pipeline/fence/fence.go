// Package fence keeps a processor that has lost a key from burying its successor's rows.
//
// A row partition takes the changes of the pointer partition with its number, and itself decides who owns that:
// whoever sent the last barrier. A writer drops the changes of anyone else, and commits the fence along with its
// offset, where the processors read it.
package fence

import (
	"fmt"
	"math"

	"github.com/tracefold/tracefold/avro"
)

// format is stored in the writers' commits, so it must not change.
const format = "owner=%x layout=%d"

// Fence is who may write to one row partition. The zero Fence, which is what a reset of the offsets leaves,
// admits anyone until the next barrier.
type Fence struct {
	Owner uint64
	// PartitionCount is the highest number of partitions that a barrier has named. With fewer partitions, keys had
	// other homes.
	PartitionCount int32
}

// Parse reads what String wrote. Anything else, such as what another tool commits, is the zero Fence.
func Parse(metadata string) (f Fence) {
	if _, err := fmt.Sscanf(metadata, format, &f.Owner, &f.PartitionCount); err != nil {
		return Fence{}
	}
	return f
}

// String is the metadata of a commit.
func (f *Fence) String() string { return fmt.Sprintf(format, f.Owner, f.PartitionCount) }

// Admit takes the changes of the partition in order, and reports whether this one's writes count.
func (f *Fence) Admit(change *avro.Change) bool {
	if change.Barrier && change.PartitionCount >= f.PartitionCount {
		f.PartitionCount = change.PartitionCount
		if change.Owner != 0 {
			f.Owner = change.Owner
		}
	}
	return !f.Shuts(change.Owner, change.PartitionCount)
}

// Unowned returns a change with the given writes that every fence admits. It has no owner, and the highest partition
// count.
func Unowned(writes ...avro.Write) *avro.Change {
	return &avro.Change{PartitionCount: math.MaxInt32, Writes: writes}
}

// Shuts reports whether the changes of an owner, sent with that partition count, are dropped.
func (f *Fence) Shuts(owner uint64, partitionCount int32) bool {
	return partitionCount < f.PartitionCount || (owner != 0 && f.Owner != 0 && owner != f.Owner)
}
