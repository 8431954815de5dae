//go:build !quick

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"
)

const runItemsPath = "/api/public/dataset-run-items"

func (n neighbour) addDataset() {
	n.write(`INSERT INTO datasets (id, project_id, name) VALUES ('set', $project, 'questions');
		INSERT INTO dataset_items (id, project_id, dataset_id, input, expected_output, metadata, valid_from, valid_to)
		VALUES
			('item', $project, 'set', '{"q": 1}', '"earlier"', NULL, '2024-01-01', '2025-01-01'),
			('item', $project, 'set', '{"q": 2}', '"four"', '{"hard": true}', '2025-01-01', NULL)`)
}

func (n neighbour) postRunItem(body obj) (runID string) {
	n.t.Helper()
	var reply struct{ DatasetRunID string }
	body["runName"] = "nightly"
	body["datasetItemId"] = "item"
	n.do(http.MethodPost, runItemsPath, body).expect(http.StatusOK).decode(&reply)
	return reply.DatasetRunID
}

func TestDatasetRunItems(t *testing.T) {
	n := besideLangfuse(t, nil)
	n.addDataset()
	sendTraces := func(i int) {
		trace := fmt.Sprint("trace-", i)
		n.sendSpans(
			span{trace: traceID(i), id: spanID(1), name: "root"},
			span{trace: traceID(i), id: spanID(2), parent: spanID(1), name: "task"},
			span{trace: traceID(i), id: spanID(3), parent: spanID(2), name: "call"},
		)
		n.sendEvents(
			event("trace-create", 0, obj{"id": trace, "name": "root"}),
			event("span-create", 0, obj{"id": trace + "-a", "traceId": trace, "name": "task"}),
		)
		n.settle(t)
	}
	postItems := func(i int) (runID string) {
		n.postRunItem(obj{
			"traceId":        traceID(i),
			"observationId":  spanID(2),
			"runDescription": "every night",
			"metadata":       obj{"model": "house"},
		})
		runID = n.postRunItem(obj{"traceId": fmt.Sprint("trace-", i), "datasetVersion": "2024-06-01T00:00:00Z"})
		n.settle(t)
		return runID
	}
	run := postItems(1)
	sendTraces(1)
	sendTraces(2)
	postItems(2)
	// A span that changes later keeps its experiment.
	n.sendSpans(span{trace: traceID(2), id: spanID(3), parent: spanID(2), name: "call", attributes: obj{"more": 1}})
	n.sendEvents(event("span-update", time.Second, obj{"id": "trace-2-a", "output": "more"}))
	n.settle(t)

	n.awaitPostgres("SELECT id, name, description FROM dataset_runs", run+"|nightly|every night")
	n.wantRows(`SELECT count(), dataset_run_name, dataset_run_metadata, dataset_item_input,
		dataset_item_expected_output, dataset_item_metadata
		FROM dataset_run_items_rmt FINAL GROUP BY ALL`,
		`2|nightly|{'model':'house'}|{"q":2}|four|{'hard':'true'}`, `2|nightly|{'model':'house'}|{"q":1}|earlier|{}`)
	for _, table := range eventTables {
		for i := 1; i <= 2; i++ {
			const columns = `SELECT name, experiment_id, experiment_name, experiment_item_expected_output,
					experiment_item_root_span_id
				FROM %s WHERE trace_id = '%s'`
			below := "|" + run + "|nightly|four|" + spanID(2)
			whole := fmt.Sprintf("|%s|nightly|earlier|t-trace-%d", run, i)
			n.wantRows(fmt.Sprintf(columns, table, traceID(i)), "root||||", "task"+below, "call"+below)
			n.wantRows(fmt.Sprintf(columns, table, fmt.Sprint("trace-", i)), "root"+whole, "task"+whole)
		}
	}

	n.postRunItem(obj{"observationId": "trace-1-a"})
	n.awaitRows("SELECT trace_id FROM dataset_run_items_rmt WHERE observation_id = 'trace-1-a'", "trace-1")
	n.do(http.MethodPost, runItemsPath, obj{"runName": "r", "datasetItemId": "item"}).
		expect(http.StatusBadRequest, "traceId or observationId")
	n.as(t, n.postgres.NewProject(t)).
		do(http.MethodPost, runItemsPath, obj{"runName": "r", "datasetItemId": "item", "traceId": "t"}).
		expect(http.StatusNotFound)
}

func TestRunItemsAreMasked(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "rules")
	noError(t, os.WriteFile(rules, []byte("pattern four|sk-\\w+\nname hard\nname token\n"), 0o600))
	n := besideLangfuse(t, nil, "--masking-rules", rules)
	n.addDataset()
	n.postRunItem(obj{"traceId": "trace", "runDescription": "with sk-one", "metadata": obj{"token": "two", "tries": 3}})
	n.awaitPostgres("SELECT description, metadata::text FROM dataset_runs",
		`with [REDACTED]|{"token": "[REDACTED]", "tries": 3}`)
	n.awaitRows(`SELECT dataset_run_description, dataset_run_metadata, dataset_item_input,
		dataset_item_expected_output, dataset_item_metadata
		FROM dataset_run_items_rmt`,
		`with [REDACTED]|{'token':'[REDACTED]','tries':'3'}|{"q":2}|[REDACTED]|{'hard':'[REDACTED]'}`)
}
