//go:build !quick

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/testenv"
)

// nextRelease builds the program as a release would be whose pointers have one more field, in the middle.
func nextRelease(t *testing.T) (program string) {
	t.Helper()
	source, err := filepath.Abs("../../avro/records.go")
	noError(t, err)
	changes := []string{"type Pointer struct {", "type Pointer struct {\nRegion string `col:\"region\"`"}
	variables := map[string]string{
		"pointer": "pointerSchema", "change": "changeSchema", "dead_letter": "deadLetterSchema",
	}
	for file, variable := range variables {
		const anchor = `{"name": "entity_id",`
		const newField = `{"name": "region", "type": "string", "default": ""}, `
		schema := strings.Replace(textOf(t, "../../avro/"+file+".avsc"), anchor, newField+anchor, 1)
		changes = append(changes, "("+variable+",", fmt.Sprintf("(%q, %s,", schema, variable))
	}
	changed := strings.NewReplacer(changes...).Replace(textOf(t, source))
	dir := t.TempDir()
	overlay := asJSON(obj{"Replace": obj{source: testenv.WriteFile(t, filepath.Join(dir, "records.go"), changed)}})
	program = filepath.Join(dir, "tracefold")
	// Nearly all of our packages are compiled again, which is quicker without optimization.
	testenv.Run(t, exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s",
		"-gcflags=github.com/tracefold/tracefold/...=-N -l -dwarf=false",
		"-overlay", testenv.WriteFile(t, filepath.Join(dir, "overlay.json"), overlay),
		"-o", program, "../../cmd/tracefold"))
	return program
}

func TestRollingUpgradeAndRollback(t *testing.T) {
	t.Parallel()
	current := testenv.Binary(t)
	next := nextRelease(t)
	inst := deploy(t, sharedServers())
	api := inst.serve(t, "api")
	processors := []*testenv.Node{inst.serve(t, "processor"), inst.serve(t, "processor")}
	writer := inst.serve(t, "writer,propagation", brisk...)
	c := inst.as(t, inst.Project)
	load := startLoadAt(c, 500*time.Millisecond)
	roll := func(program string, nodes ...*testenv.Node) {
		for _, node := range nodes {
			load.awaitMore(6)
			noError(t, node.Stop())
			node.Program = program
			node.Start()
		}
		load.awaitMore(6)
	}

	// In the wrong order, an old processor meets new records. It waits for its upgrade, and drops nothing.
	roll(next, api)
	c.awaitMetric(t, 1, "tracefold_stage_retrying", `stage="processor"`)
	wantPhrases(t, processors[0].Log()+processors[1].Log(), "upgrade this process")
	roll(next, writer, processors[0], processors[1])

	// On the way back, each role waits until the last new record for it has been processed.
	for _, nodes := range [][]*testenv.Node{{api}, processors, {writer}} {
		c.settle(t)
		roll(current, nodes...)
	}
	load.stopAndCheck()

	schemas := map[string]bool{}
	for _, record := range inst.records(t, kafka.Names.Pointers) {
		schemas[string(record.Value[:10])] = true
	}
	if len(schemas) != 2 {
		t.Errorf("the pointers have %d schemas, want 2", len(schemas))
	}
}
