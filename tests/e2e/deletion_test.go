//go:build !quick

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/testenv"
)

// sendSecret sends a trace through each protocol with a secret in every kind of field. Their ids come from n.
func (c *tenant) sendSecret(n int, user, secret string, start time.Duration) {
	c.t.Helper()
	batch := fmt.Sprint("batch-", n)
	c.sendSpans(span{trace: traceID(n), id: spanID(1), name: secret, start: start, attributes: obj{
		"user.id": user, "langfuse.observation.input": secret, "langfuse.observation.metadata.note": secret,
		// This overflows.
		"langfuse.observation.output": strings.Repeat(secret+" ", 200),
	}})
	c.sendEvents(
		event("trace-create", start, obj{
			"id": batch, "name": secret, "userId": user, "input": secret, "tags": []string{secret},
		}),
		event("span-create", start, obj{
			"id": batch + "-span", "traceId": batch, "name": secret, "startTime": iso(start),
		}),
		event("score-create", start, obj{
			"id": batch + "-score", "traceId": batch, "name": secret, "value": 1, "comment": secret,
		}))
	c.sendEvents(event("span-update", start, obj{"id": batch + "-span", "output": secret}))
}

func (c *tenant) deletePlanted(n int) {
	c.t.Helper()
	c.do(http.MethodDelete, "/api/public/traces", obj{"traceIds": []string{traceID(n), fmt.Sprint("batch-", n)}}).
		expect(http.StatusOK)
}

// wantOnly waits until the tables hold nothing but what was planted under n.
func (c *tenant) wantOnly(n int) {
	c.t.Helper()
	batch := fmt.Sprint("batch-", n)
	for _, table := range eventTables {
		c.awaitRows("SELECT DISTINCT trace_id FROM "+table+" WHERE $mine", traceID(n), batch)
	}
	for _, table := range []string{"observations", "tracefold_staging", "scores"} {
		c.awaitRows("SELECT DISTINCT trace_id FROM "+table+" WHERE $mine", batch)
	}
	c.awaitRows("SELECT DISTINCT id FROM traces WHERE $mine", batch)
	c.awaitRows("SELECT DISTINCT id FROM tracefold_summaries WHERE $mine",
		traceID(n), batch, batch+"-span", batch+"-score")
}

func (c *tenant) awaitNowhere(secrets ...string) {
	c.t.Helper()
	for _, secret := range secrets {
		testenv.Eventually(c.t, patience, func() error {
			if places := c.placesWith(secret); len(places) > 0 {
				return fmt.Errorf("%s is still in %q", secret, places)
			}
			return nil
		})
	}
}

// unpackParts has ClickHouse store new parts so that a search of its files finds what they hold,
// and drop old ones soon.
func (c *tenant) unpackParts() {
	tables := c.sql(`SELECT name FROM system.tables
		WHERE database = currentDatabase() AND engine = 'ReplacingMergeTree'`)
	for _, table := range tables {
		noError(c.t, c.DB.Exec(c.t.Context(), "ALTER TABLE "+table+` MODIFY SETTING default_compression_codec = 'NONE',
			old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1,
			cleanup_delay_period_random_add = 0`))
	}
}

var erasing = []string{"--erase-after", "1s", "--field-overflow", "--field-size-limit", "1000"}

func TestDeletedMeansGone(t *testing.T) {
	onOwn(t, erasing, func(t *testing.T, c *tenant) {
		c.unpackParts()
		noError(t, c.DB.Exec(t.Context(), "ALTER TABLE events_full ADD CONSTRAINT picky CHECK name != 'refused'"))
		doomed := c.tenant(t)
		c.sendSecret(1, "ann", "secret-of-trace", 0)
		c.sendSecret(2, "secret-user", "secret-of-user", 0)
		c.sendSecret(3, "ann", "secret-of-the-old", -72*time.Hour)
		c.sendSecret(4, "ann", "what-stays", 0)
		doomed.sendSecret(4, "ann", "secret-of-project", 0)
		c.sendEvents(event("score-create", 0, obj{
			"id": "gone", "traceId": "batch-4", "name": "n", "value": 1, "comment": "secret-of-score",
		}))
		// One request holds a span that stays, a dead letter, and a row that is too large for Kafka.
		wide := obj{}
		for i := range 1200 {
			wide[fmt.Sprint("key", i)] = strings.Repeat("secret-of-trace ", 50)
		}
		c.sendSpans(
			span{trace: traceID(4), id: spanID(2), name: "neighbour"},
			span{trace: traceID(1), id: spanID(3), attributes: wide},
			span{
				trace:      traceID(5),
				id:         spanID(1),
				name:       "refused",
				attributes: obj{"user.id": "secret-user", "note": "secret-of-letter"},
			},
		)
		c.settle(t)
		wantPhrases(t, c.Run(t, "dlq", "list"), traceID(5))
		wantPlaces(t, c.placesWith("secret-of-trace"),
			"objects", "table events_full", "table observations", "table scores")
		if c.embedded != nil {
			wantPlaces(t, c.placesWith("secret-of-score"), "files")
		}

		c.deletePlanted(1)
		c.do(http.MethodDelete, "/api/public/scores/gone", nil).expect(http.StatusAccepted)
		c.do(http.MethodDelete, "/api/public/users/secret-user/traces", nil).expect(http.StatusAccepted)
		c.Run(t, "projects", "retention", c.project.ID, "2d")
		if _, err := c.Try(t, "projects", "delete", doomed.project.ID); err == nil {
			t.Error("a project is deleted without --yes")
		}
		c.Run(t, "projects", "delete", doomed.project.ID, "--yes")
		c.wantOnly(4)
		c.read("/projects").want("2", "data.*.retentionDays")
		doomed.read("/projects").expect(http.StatusUnauthorized)

		c.awaitNowhere("secret-of-trace", "secret-of-user", "secret-user", "secret-of-the-old", "secret-of-score",
			"secret-of-letter")
		doomed.awaitNowhere("secret-of-project")
		wantPhrases(t, c.Run(t, "dlq", "list"), "no open dead letters")
		wantPhrases(t, c.Run(t, "raw", "--project", c.project.ID, spanID(2)), "neighbour")

		// What was blanked is passed over, and what stays is whole.
		c.Run(t, "replay", "--project", c.project.ID, "--from", "1h", "--to", "now")
		c.settle(t)
		c.wantOnly(4)
		c.wantRows("SELECT id FROM scores FINAL WHERE $mine", "batch-4-score")
		wantPhrases(t, c.Run(t, "dlq", "list"), "no open dead letters")
	})
}

func TestNothingBringsBackWhatIsDeleted(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		c.sendSecret(9, "ann", "stays", 0)
		c.sendSecret(1, "ann", "stored", 0)
		c.settle(t)
		c.deletePlanted(1)
		c.awaitMetric(t, float64(time.Now().Add(23*time.Hour).Unix()), "tracefold_deletion_due_timestamp_seconds",
			`step="erasure"`)
		for n, stages := range map[int][]string{
			2: {"processor"},
			3: {"writer-events_full", "writer-traces", "writer-observations", "writer-scores"},
			4: {"propagation"},
		} {
			control := func(verb string) {
				for _, stage := range stages {
					c.Run(t, "connectors", verb, stage)
				}
			}
			control("pause")
			c.sendSecret(n, "ann", "queued", 0)
			c.deletePlanted(n)
			control("resume")
			c.settle(t)
		}
		c.Run(t, "tenants", "pause", c.project.ID)
		c.sendSecret(5, "bob", "held", 0)
		c.Run(t, "delete", "user", "bob")
		c.Run(t, "tenants", "resume", c.project.ID)
		c.awaitRows(`SELECT count() > 0 FROM tracefold_deletions
			WHERE digest = substring(SHA256('trace\0batch-5'), 1, 16)`, "1")
		c.settle(t)
		c.wantOnly(9)

		c.sendSecret(1, "ann", "late", 0)
		c.Run(t, "replay", "--from", "1h", "--to", "now")
		c.Run(t, "offsets", "reset", "processor", "--to-earliest", "--execute")
		c.settle(t)
		c.wantRows("SELECT DISTINCT trace_id FROM events_full WHERE $mine", traceID(9), "batch-9")
		c.wantOnly(9)

		// A user and a score's id can be used again.
		c.do(http.MethodDelete, "/api/public/scores/batch-9-score", nil).expect(http.StatusAccepted)
		c.sendEvents(
			event("score-create", -time.Hour, obj{
				"id": "batch-9-score", "traceId": "batch-9", "name": "again", "value": 2,
			}),
			event("trace-create", 0, obj{"id": "returned", "userId": "bob"}),
		)
		c.awaitRows("SELECT name, comment FROM scores WHERE $mine", `again|\N`)
		c.awaitRows("SELECT id FROM traces FINAL WHERE user_id = 'bob'", "returned")
	})
}

func TestDeletionKeepsSharedMedia(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		shared := c.uploadImage("shared", "one", "two")
		own := c.uploadImage("own", "one")
		c.do(http.MethodDelete, "/api/public/traces/one", nil).expect(http.StatusOK, "deleted")
		awaitGone := func(id string) {
			testenv.Eventually(t, patience, func() error {
				if status := c.read("/media/" + id).status; status != http.StatusNotFound {
					return fmt.Errorf("the medium's status is %d", status)
				}
				return nil
			})
		}
		awaitGone(own)
		c.read("/media/" + shared).expect(http.StatusOK)
		c.Run(t, "delete", "traces", "two", "--project", c.project.ID)
		awaitGone(shared)

		bodies := []obj{
			{},
			{"traceIds": []string{}},
			{"traceIds": []any{1}},
			{"traceIds": []string{"a"}, "before": "2020"},
		}
		for _, body := range bodies {
			c.do(http.MethodDelete, "/api/public/traces", body).expect(http.StatusBadRequest, "traceIds")
		}
		c.authorized("Bearer "+c.project.PublicKey).do(http.MethodDelete, "/api/public/scores/x", nil).
			expect(http.StatusForbidden)
	})
}

func TestDeletionStaysInItsProject(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		other := c.tenant(t)
		for _, tenant := range []*tenant{c, other} {
			tenant.sendSecret(1, "ann", "the same ids", 0)
		}
		c.settle(t)
		other.deletePlanted(1)
		other.do(http.MethodDelete, "/api/public/users/ann/traces", nil).expect(http.StatusAccepted)
		other.awaitRows("SELECT span_id FROM events_core WHERE $mine")
		c.wantOnly(1)
	})
}

// uploadImage stores a PNG that differs by its name, for the inputs of traces, and returns its id.
func (c *tenant) uploadImage(name string, traceIDs ...string) (id string) {
	c.t.Helper()
	var picture bytes.Buffer
	noError(c.t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 20*len(name), 40))))
	sum := sha256.Sum256(picture.Bytes())
	hash := base64.StdEncoding.EncodeToString(sum[:])
	for _, traceID := range traceIDs {
		var reply struct{ MediaID, UploadURL string }
		c.do(http.MethodPost, "/api/public/media", obj{
			"traceId":       traceID,
			"field":         "input",
			"contentType":   "image/png",
			"contentLength": picture.Len(),
			"sha256Hash":    hash,
		}).expect(http.StatusCreated).decode(&reply)
		id = reply.MediaID
		if reply.UploadURL != "" {
			fetch(c.t, http.MethodPut, reply.UploadURL, picture.Bytes(),
				"Content-Type", "image/png", "x-amz-checksum-sha256", hash).expect(http.StatusOK)
		}
	}
	return id
}
