//go:build !quick

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/testenv"
)

// deleteVia sends a DELETE, and returns the id of the deletion.
func (c *tenant) deleteVia(path string, body any, status int) string {
	c.t.Helper()
	var reply struct{ DeletionID string }
	c.do(http.MethodDelete, "/api/public"+path, body).expect(status).decode(&reply)
	return reply.DeletionID
}

func (c *tenant) awaitDeletion(id string, states ...string) (status deletion.Status) {
	c.t.Helper()
	testenv.Eventually(c.t, patience, func() error {
		c.read("/deletions/" + id).expect(http.StatusOK).decode(&status)
		if !slices.Contains(states, status.State) {
			return fmt.Errorf("the deletion is %+v, want one of %q", status, states)
		}
		return nil
	})
	return status
}

func TestADeletionOutlastsWhatIsInFlight(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		c.sendSecret(9, "ann", "stays", 0)
		c.sendSecret(1, "ann", "stored", 0)
		c.settle(t)

		// The writer of spans retries an insert, and propagation has yet to copy what the others have stored.
		c.Run(t, "connectors", "pause", "propagation")
		noError(t, c.DB.Exec(t.Context(), "ALTER TABLE events_full MODIFY SETTING parts_to_throw_insert = 1"))
		c.sendSecret(2, "ann", "retried", 0)
		c.sendSecret(3, "bob", "retried", 0)
		c.awaitMetric(t, 1, "tracefold_stage_retrying", `stage="writer-events_full"`)
		c.awaitRows("SELECT id FROM traces WHERE user_id = 'bob'", "batch-3")
		c.Run(t, "connectors", "stop", "processor")
		ids := []string{traceID(1), "batch-1", traceID(2), "batch-2"}
		traces := c.deleteVia("/traces", obj{"traceIds": ids}, http.StatusOK)
		user := c.deleteVia("/users/bob/traces", nil, http.StatusAccepted)
		c.awaitDeletion(user, deletion.StateRemoved)
		if status := c.awaitDeletion(traces, deletion.StateRemoved); status.Matched.Traces != 3 {
			t.Errorf("three of the traces were stored, and the deletion reports %+v", status)
		}
		c.wantOnly(9)

		noError(t, c.DB.Exec(t.Context(), "ALTER TABLE events_full RESET SETTING parts_to_throw_insert"))
		c.Run(t, "connectors", "resume", "propagation")
		c.awaitDeletion(traces, deletion.StateChecked)
		c.awaitDeletion(user, deletion.StateChecked)
		c.wantRows("SELECT DISTINCT trace_id FROM events_full", traceID(9), "batch-9")
		c.tenant(t).read("/deletions/" + user).expect(http.StatusNotFound)
		c.read("/deletions/not-an-id").expect(http.StatusNotFound)

		// A request that fails is shown everywhere, and only operators are told the cause.
		noError(t, c.DB.Exec(t.Context(), "RENAME TABLE dataset_run_items_rmt TO hidden"))
		var started struct{ DeletionID string }
		printed := c.Run(t, "delete", "traces", "any", "--json", "--project", c.project.ID)
		noError(t, json.Unmarshal([]byte(printed), &started))
		if status := c.awaitDeletion(started.DeletionID, deletion.StateFailing); status.Error != "" {
			t.Errorf("a tenant is told %q", status.Error)
		}
		printed = c.Run(t, "delete", "status", started.DeletionID, "--project", c.project.ID)
		wantPhrases(t, printed, "failing", "dataset_run_items_rmt")
		c.awaitMetric(t, 1, "tracefold_deletions_failing")
		wantPhrases(t, c.Run(t, "status"), "Deletions that are failing")
		noError(t, c.DB.Exec(t.Context(), "RENAME TABLE hidden TO dataset_run_items_rmt"))
		c.awaitDeletion(started.DeletionID, deletion.StateChecked)
	})
}

func TestARestoreAndARewindBringNothingBack(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		c.sendSecret(9, "ann", "stays", 0)
		c.sendSecret(1, "ann", "in the backup", 0)
		c.settle(t)
		backedUp := []string{
			"tracefold_deletions", "tracefold_summaries", "events_full", "traces", "observations", "scores",
		}
		for _, table := range backedUp {
			noError(t, c.DB.Exec(t.Context(), "CREATE TABLE backup_"+table+" ENGINE = Memory AS SELECT * FROM "+table))
		}
		c.sendSecret(2, "bob", "after the backup", 0)
		c.settle(t)
		c.deletePlanted(1)
		c.awaitDeletion(c.deleteVia("/users/bob/traces", nil, http.StatusAccepted), deletion.StateChecked)

		// The markers go back last, as they would if the server were unavailable until all is restored.
		for _, table := range slices.Backward(backedUp) {
			noError(t, c.DB.Exec(t.Context(), "TRUNCATE TABLE "+table))
			noError(t, c.DB.Exec(t.Context(), "INSERT INTO "+table+" SELECT * FROM backup_"+table))
		}
		c.Run(t, "offsets", "reset", "processor", "--to-earliest", "--execute")
		c.settle(t)
		c.wantRows("SELECT id FROM traces WHERE user_id = 'bob'")
		c.wantOnly(9)
	})
}
