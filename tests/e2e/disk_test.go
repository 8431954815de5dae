//go:build !quick

package e2e

import (
	"net/http"
	"os"
	"testing"
)

func TestADiskBelowItsReserveTakesNoEvents(t *testing.T) {
	onOwnUp(t, []string{"--disk-reserve", "100PB"}, func(t *testing.T, c *tenant) {
		batch := obj{"batch": []obj{event("trace-create", 0, obj{"id": "t"})}}
		refused := c.do(http.MethodPost, "/api/public/ingestion", batch)
		refused.expect(http.StatusServiceUnavailable, "disk is nearly full")
		if refused.header.Get("Retry-After") == "" {
			t.Error("the answer has no Retry-After")
		}
		c.do(http.MethodGet, "/api/public/traces", nil).expect(http.StatusOK)
		c.do(http.MethodDelete, "/api/public/traces/t", nil).expect(http.StatusOK)
		wantPhrases(t, c.Run(t, "status"), "DISK FULL")
		c.wantFindings(nil, "failure Disk")
	})
}

func TestDamagedPartsAreReported(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		const health = "/api/public/health?failIfDataDamaged=true"
		c.do(http.MethodGet, health, nil).expect(http.StatusOK)
		c.exec("INSERT INTO scores (project_id, id, timestamp) VALUES ('p', 's', now())")
		part := c.sql("SELECT path FROM system.parts WHERE table = 'scores' AND active")[0]
		noError(t, os.Truncate(part+"data.bin", 0))
		c.restart(t)

		c.do(http.MethodGet, health, nil).expect(http.StatusServiceUnavailable, "damaged parts")
		c.do(http.MethodGet, "/api/public/health", nil).expect(http.StatusOK, `"damagedParts":1`)
		wantPhrases(t, c.wantFindings(nil, "failure ClickHouse parts"), "of scores")
	})
}
