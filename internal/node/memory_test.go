package node

import (
	"testing"

	"github.com/tracefold/tracefold/api"
	"github.com/tracefold/tracefold/internal/base/role"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/processor"
	"github.com/tracefold/tracefold/writer"
)

func divided(config Config, containerLimit int, roles ...string) *node {
	config.Limits.RequestBytes = api.DefaultLimits.RequestBytes
	n := &node{Config: config, roles: roles, kafka: new(kafka.Cluster)}
	n.Memory = n.memoryWithin(containerLimit)
	n.divideMemory()
	return n
}

func TestBudgetsFollowTheMemoryAndTheRoles(t *testing.T) {
	free := divided(Config{}, 0, role.All()...)
	if free.processorBudget != processor.DefaultBudget || free.Flush.Bytes != writer.DefaultFlush.Bytes {
		t.Errorf("without a limit, the budgets are %+v and %+v", free.processorBudget, free.Flush)
	}
	small := divided(Config{}, 1<<30, role.All()...)
	if small.processorBudget != processor.DefaultBudget.Scaled(0.5) || 2*small.Flush.Bytes != free.Flush.Bytes {
		t.Errorf("with a gigabyte, the budgets are %+v and %+v", small.processorBudget, small.Flush)
	}
	if small.Limits.PointerWeight <= small.Limits.RequestBytes {
		t.Errorf("with a gigabyte, a pointer may weigh only %d", small.Limits.PointerWeight)
	}
	if alone := divided(Config{}, 1<<30, role.API); alone.Limits.MemoryBytes <= small.Limits.MemoryBytes {
		t.Errorf("an API that is alone has only %d bytes", alone.Limits.MemoryBytes)
	}
}

func TestASettingOutranksTheMemory(t *testing.T) {
	config := Config{CacheBytes: 1, Flush: stage.Tuning{Bytes: 2, Items: 3}, Limits: api.Limits{InFlightBytes: 4 << 30}}
	n := divided(config, 1<<30, role.All()...)
	if n.processorBudget.Cache != 1 || n.Flush != config.Flush || n.Limits.MemoryBytes != 4<<30 {
		t.Errorf("got %+v, %+v and %+v", n.processorBudget, n.Flush, n.Limits)
	}
}
