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
	alone, label := &site{nodes: []*testenv.Node{node}}, `stage="`+stage+`"`
	alone.awaitMetric(t, alone.metric(t, name, label)+20, name, label)
}

func TestKillingUpUnderLoad(t *testing.T) {
	t.Parallel()
	s := startUp(t, brisk...)
	node, traffic := s.nodes[0], startLoad(s.as(t, s.Project))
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
	s := deploy(t, sharedServers())
	s.serve(t, "api,propagation", brisk...)
	s.serve(t, "processor,writer", brisk...)
	processor, writer := s.serve(t, "processor", brisk...), s.serve(t, "writer", brisk...)
	traffic := startLoad(s.as(t, s.Project))

	awaitWork(t, processor, "processor")
	processor.Kill()
	processor.Start()
	awaitWork(t, processor, "processor")
	awaitWork(t, writer, "writer-events_full")
	writer.Kill()
	traffic.awaitMore(40)
	traffic.stopAndCheck()
}
