package node

import (
	"cmp"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/tracefold/tracefold/internal/base/role"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/processor"
	"github.com/tracefold/tracefold/writer"
)

const (
	// LeastMemory is the least that a process runs in.
	LeastMemory = 128 << 20
	// defaultMemory is for a process outside any container. It gives every stage its largest budget beside an API.
	defaultMemory = 2 << 30
	// heapGrowthPercent lets the heap triple between two garbage collections, as long as Go's limit has room for that.
	heapGrowthPercent = 200
	// headroom makes garbage collections rarer. A block that is never touched counts as heap and takes no memory, so a
	// small heap with much traffic is not collected many times a second.
	headroom = 12 << 20
	// requestsInMemory is how many of the largest bodies a process's memory must hold for the API to take one.
	requestsInMemory = 16
)

// boundMemory sets Go's limit, and each budget that has no setting of its own.
func (n *node) boundMemory() {
	if n.Memory == 0 {
		// Without a limit, or where there are no cgroups, there is an error and the limit is 0.
		containerLimit, _ := memlimit.FromCgroup()
		if n.kafka.Embedded() {
			// The embedded ClickHouse runs in the same container, and takes the other half.
			containerLimit /= 2
		}
		n.Memory = n.memoryWithin(int(containerLimit))
	}
	n.divideMemory()
	block := make([]byte, min(headroom, n.Memory/20))
	n.onStop(func() { runtime.KeepAlive(block) })
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(heapGrowthPercent)
	}
	// Go's limit is soft. The last third is for what is allocated while the collector runs, and for the program's code.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(n.Memory / 3 * 2))
	}
}

// memoryWithin returns the default of Config.Memory, given the container's limit or 0.
func (n *node) memoryWithin(containerLimit int) int {
	if containerLimit > 0 {
		return max(containerLimit, LeastMemory)
	}
	return max(defaultMemory, 2*requestsInMemory*n.Limits.RequestBytes)
}

// divideMemory gives the API a part of the memory, and shrinks the stages' budgets if the rest is too little for them.
// More memory does not enlarge those, because larger batches and blocks gain nothing.
func (n *node) divideMemory() {
	hasStages := n.has(role.Processor) || n.has(role.Writer)
	requestMemory := n.Memory / 100 * 55
	if hasStages {
		requestMemory = n.Memory / 100 * 42
	}
	n.Limits.MemoryBytes = max(requestMemory, n.Limits.InFlightBytes)
	n.Limits.PointerWeight = n.Memory / (requestsInMemory - 1)

	enough := defaultMemory
	if !n.has(role.API) {
		enough = defaultMemory / 4 * 3
	}
	part := min(float64(n.Memory)/float64(enough), 1)
	n.processorBudget = processor.DefaultBudget.Scaled(part)
	n.processorBudget.Cache = cmp.Or(n.CacheBytes, n.processorBudget.Cache)
	n.Flush.Bytes = cmp.Or(n.Flush.Bytes, int(part*float64(writer.DefaultFlush.Bytes)))
	n.Flush.Items = cmp.Or(n.Flush.Items, int(part*float64(writer.DefaultFlush.Items)))
	n.kafka.FetchBytes = int(part * kafka.DefaultFetchBytes)
}
