//go:build !quick

package e2e

import (
	"testing"

	"github.com/tracefold/tracefold/testenv"
)

// awaitWork waits until a node commits more records of a stage, so that a kill finds it busy.
func awaitWork(t *testing.T, node *testenv.Node, stage string) {
	t.Helper()
	const name = "tracefold_stage_records_total"
	alone := &installation{nodes: []*testenv.Node{node}}
	label := `stage="` + stage + `"`
	alone.awaitMetric(t, alone.metric(t, name, label)+20, name, label)
}

func TestKillingUpUnderLoad(t *testing.T) {
	t.Parallel()
	inst := startUp(t, brisk...)
	node := inst.nodes[0]
	traffic := startLoad(inst.as(t, inst.Project))
	for _, kill := range []func(){func() { node.Kill() }, func() { killAlone(t, node) }, func() { node.Kill() }} {
		traffic.awaitMore(20)
		awaitWork(t, node, "propagation")
		kill()
		node.Start()
	}
	traffic.awaitMore(20)
	traffic.stopAndCheck()
}

func TestKillingAProcessorAndAWriterUnderLoad(t *testing.T) {
	t.Parallel()
	inst := deploy(t, sharedServers())
	inst.serve(t, "api,propagation", brisk...)
	inst.serve(t, "processor,writer", brisk...)
	processor := inst.serve(t, "processor", brisk...)
	writer := inst.serve(t, "writer", brisk...)
	traffic := startLoad(inst.as(t, inst.Project))

	awaitWork(t, processor, "processor")
	processor.Kill()
	processor.Start()
	awaitWork(t, processor, "processor")
	awaitWork(t, writer, "writer-events_full")
	writer.Kill()
	traffic.awaitMore(40)
	traffic.stopAndCheck()
}
