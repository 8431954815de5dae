//go:build !quick

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/testenv"
)

// neighbour is a tenant of an installation that runs beside a Langfuse.
type neighbour struct {
	*tenant
	postgres *testenv.LangfuseDatabase
	// toPostgres lies between the installation and Postgres.
	toPostgres *testenv.Proxy
}

// langfuseTables returns servers whose ClickHouse is as Langfuse's migrations leave it, with a column of a later one.
func langfuseTables(t *testing.T) testenv.Servers {
	t.Helper()
	servers := withOwnClickHouse(t)
	c := &tenant{t: t, installation: &installation{Installation: &testenv.Installation{DB: servers.ClickHouse.Open(t)}}}
	tables := c.sql(`SELECT name FROM system.tables
		WHERE database = currentDatabase() AND name LIKE 'tracefold%'`)
	for _, table := range tables {
		c.exec("DROP TABLE " + table)
	}
	for _, table := range []string{"traces", "observations", "events_full"} {
		c.exec("ALTER TABLE " + table + " ADD COLUMN later String DEFAULT 'unset'")
	}
	return servers
}

func besideLangfuse(t *testing.T, env []string, flags ...string) neighbour {
	t.Helper()
	t.Parallel()
	postgres := sharedPostgres().Database(t)
	proxy, through := postgres.Via(t)
	inst := deploy(t, langfuseTables(t), slices.Concat(through, env)...)
	inst.serve(t, allRoles, slices.Concat(brisk, flags)...)
	return neighbour{inst.as(t, postgres.NewProject(t)), postgres, proxy}
}

// exec runs a statement in ClickHouse. In it, $project is the tenant's id as a literal.
func (c *tenant) exec(statement string) {
	c.t.Helper()
	noError(c.t, c.DB.Exec(c.t.Context(), strings.ReplaceAll(statement, "$project", clickhouse.Quote(c.project.ID))))
}

// write is exec for Postgres.
func (n neighbour) write(statements string) {
	n.t.Helper()
	n.postgres.Exec(n.t, strings.ReplaceAll(statements, "$project", "'"+n.project.ID+"'"))
}

func (n neighbour) awaitPostgres(query string, want ...string) {
	n.t.Helper()
	testenv.Eventually(n.t, patience, func() error {
		if got := slices.Sorted(slices.Values(n.postgres.Rows(n.t, query))); !slices.Equal(got, want) {
			return fmt.Errorf("%s gives %q, want %q", query, got, want)
		}
		return nil
	})
}

func (n neighbour) addCatalog() {
	n.write(`INSERT INTO models (id, project_id, model_name, match_pattern, unit)
		VALUES ('m', $project, 'house', '(?i)^house$', 'TOKENS');
		INSERT INTO pricing_tiers VALUES ('tier', 'm', 'Standard', true, 0, '[]');
		INSERT INTO prices VALUES ('price', 'm', $project, 'tier', 'input', 0.25);
		INSERT INTO prompts VALUES ('prompt-3', $project, 'greeting', 3);
		INSERT INTO score_configs (id, project_id, name, data_type, min_value, max_value)
		VALUES ('stars', $project, 'stars', 'NUMERIC', 1, 5)`)
}

// sendCalls sends a call of the model house through each protocol.
func (n neighbour) sendCalls(i int) {
	n.t.Helper()
	n.sendSpans(span{trace: traceID(i), id: spanID(i), attributes: obj{
		"langfuse.observation.type":           "generation",
		"langfuse.observation.model.name":     "House",
		"langfuse.observation.usage_details":  `{"input":4}`,
		"langfuse.observation.prompt.name":    "greeting",
		"langfuse.observation.prompt.version": 3,
		"session.id":                          fmt.Sprint("otlp's ", i),
	}})
	n.sendEvents(
		event("trace-create", 0, obj{
			"id": fmt.Sprint("trace-", i), "sessionId": fmt.Sprint("batch's ", i), "environment": "staging",
		}),
		event("generation-create", 0, obj{
			"id":            fmt.Sprint("call-", i),
			"traceId":       fmt.Sprint("trace-", i),
			"startTime":     iso(0),
			"model":         "house",
			"usageDetails":  obj{"input": 4},
			"promptName":    "greeting",
			"promptVersion": 3,
		}),
	)
}

func TestLangfusesPostgresIsTheCatalog(t *testing.T) {
	n := besideLangfuse(t, nil)
	n.addCatalog()
	const calls = `SELECT count(), groupUniqArray((model_id, prompt_id, toFloat64(total_cost)))
		FROM events_full WHERE type = 'GENERATION'`
	n.sendCalls(1)
	n.awaitRows(calls, "2|[('m','prompt-3',1)]")
	n.awaitPostgres("SELECT id, environment FROM trace_sessions", "batch's 1|staging", "otlp's 1|default")
	n.wantRows("SELECT count() FROM observations_batch_staging", "0")
	n.do(http.MethodPost, scoresPath, obj{"traceId": "trace-1", "name": "stars", "value": 6, "configId": "stars"}).
		expect(http.StatusBadRequest)
	n.do(http.MethodPost, scoresPath, obj{"traceId": "trace-1", "name": "stars", "value": 5, "configId": "stars"}).
		expect(http.StatusOK)
	n.wantCommandError("beside Langfuse", "projects", "create", "other")
	n.wantCommandError("beside Langfuse", "keys", "create", "--org", "other")
	// Tracefold does not know Langfuse's keys for organisations, and must not call them wrong.
	n.authorized(basicAuth("pk-lf-org", "sk-lf-org")).do(http.MethodPost, projectsPath, obj{"name": "other"}).
		expect(http.StatusMethodNotAllowed, "Send this request to Langfuse")

	// Known keys go on working, an unknown one is told to come again, and rows get the last known prices until
	// they are written again.
	unknown := n.as(t, n.postgres.NewProject(t)).authorized(basicAuth("pk-lf-new", "sk-lf-new"))
	n.toPostgres.Refuse()
	n.write("UPDATE prices SET price = 0.5")
	n.sendCalls(2)
	n.awaitMetric(t, 1, "tracefold_stage_retrying", `stage="processor"`)
	n.awaitMetric(t, 1, "tracefold_langfuse_catalog_age_seconds")
	unknown.do(http.MethodPost, ingestionPath, obj{"batch": []obj{}}).expect(http.StatusServiceUnavailable)
	n.awaitRows("SELECT count(), sum(total_cost) FROM events_full WHERE type = 'GENERATION'", "4|4")
	n.toPostgres.Resume()
	n.awaitRows("SELECT prompt_id, total_cost FROM events_full WHERE type = 'GENERATION' AND total_cost != 1",
		"prompt-3|2", "prompt-3|2")
	n.awaitRows("SELECT count(), sum(total_cost) FROM events_full WHERE type = 'GENERATION'", "4|6")
	n.awaitPostgres("SELECT id FROM trace_sessions", "batch's 1", "batch's 2", "otlp's 1", "otlp's 2")

	n.write("DELETE FROM api_keys WHERE project_id = $project")
	awaitRefusal(n.tenant)

	env := n.Env
	wantPhrases(t, refusedStart(t, append(slices.Clone(env), "LANGFUSE_MIGRATION_V4_WRITE_MODE="), "serve"),
		"LANGFUSE_MIGRATION_V4_WRITE_MODE")
	wantPhrases(t, refusedStart(t, append(slices.Clone(env), "DATABASE_URL="), "serve"), "set DATABASE_URL and SALT")
	wantPhrases(t, refusedStart(t, slices.Concat(env, sharedPostgres().Database(t).Env()), "serve"), "another Langfuse")
}

func TestUpdatesMergeWithLangfusesRows(t *testing.T) {
	n := besideLangfuse(t, nil)
	n.exec(`INSERT INTO traces (project_id, id, timestamp, name, user_id, bookmarked, input, event_ts)
		SELECT $project, 'old', '` + millis(-48*time.Hour) + `', 'checkout', 'ann', true, 'asked', now() + 60`)
	n.exec(`INSERT INTO observations (project_id, trace_id, id, type, start_time, name, level, input, event_ts)
		SELECT $project, 'old', 'step', 'SPAN', '` + millis(-48*time.Hour) + `',
			'look-up', 'WARNING', 'asked', now() + 60`)
	n.sendEvents(
		event("trace-create", 0, obj{"id": "old", "output": "told"}),
		event("span-update", 0, obj{"id": "step", "traceId": "old", "output": "told"}),
		event("trace-create", 0, obj{"id": "new", "name": "first"}),
		event("score-create", 0, obj{"id": "s", "traceId": "new", "name": "n", "value": 1}),
	)
	n.settle(t)
	n.wantRows("SELECT timestamp, name, bookmarked, input, output, later FROM traces FINAL WHERE id = 'old'",
		millis(-48*time.Hour)+"|checkout|true|asked|told|unset")
	n.wantRows("SELECT name, level, input, output FROM observations FINAL", "look-up|WARNING|asked|told")
	n.wantRows("SELECT user_id, input, output FROM events_core WHERE span_id = 'step'", "ann|asked|told")

	// The UI edits a row by writing it again.
	n.exec(`INSERT INTO traces SELECT * REPLACE (true AS bookmarked, now64(3) AS event_ts)
		FROM traces FINAL WHERE id = 'new'`)
	n.exec("INSERT INTO scores SELECT * REPLACE ('by hand' AS comment, now64(3) AS event_ts) FROM scores FINAL")
	n.sendEvents(event("trace-create", time.Second, obj{"id": "new", "output": "told"}),
		event("score-create", time.Second, obj{"id": "s", "traceId": "new", "name": "n", "value": 2}))
	n.awaitRows("SELECT name, bookmarked, output FROM traces FINAL WHERE id = 'new'", "first|true|told")
	n.awaitRows("SELECT value, comment FROM scores FINAL", "2|by hand")
}

func TestLangfusesDeletionsHold(t *testing.T) {
	n := besideLangfuse(t, nil, "--erase-after", "1s")
	wantOnlyTheThird := func() {
		for _, from := range []string{"id FROM traces", "trace_id FROM events_full", "trace_id FROM events_core"} {
			n.awaitRows("SELECT DISTINCT "+from, traceID(3), "batch-3")
		}
	}
	doomed := n.as(t, n.postgres.NewProject(t))
	missed := n.as(t, n.postgres.NewProject(t))
	missed.sendSecret(3, "ann", "secret-of-the-missed", 0)
	n.sendSecret(1, "ann", "secret-of-trace", 0)
	n.sendSecret(2, "ann", "secret-of-the-old", -96*time.Hour)
	n.sendSecret(3, "ann", "what-stays", 0)
	doomed.sendSecret(3, "ann", "secret-of-project", 0)
	n.settle(t)

	n.requestDeletion(traceID(1))
	n.requestDeletion("batch-1")
	n.write(fmt.Sprintf(`UPDATE projects SET retention_days = 3 WHERE id = $project;
		UPDATE projects SET deleted_at = now() WHERE id = '%s'`, doomed.project.ID))
	n.wantCommandError("beside Langfuse", "projects", "delete", missed.project.ID, "--yes")
	n.postgres.Exec(t, "DELETE FROM projects WHERE id = $1", missed.project.ID)
	n.Run(t, "projects", "delete", missed.project.ID, "--yes")
	missed.awaitNowhere("secret-of-the-missed")
	awaitRefusal(doomed)
	doomed.awaitNowhere("secret-of-project")
	// Langfuse's worker finds its own raw files through these rows, however late it starts.
	n.wantRows("SELECT DISTINCT trace_id FROM observations WHERE trace_id = 'batch-1'", "batch-1")
	n.finishDeletions()
	wantOnlyTheThird()
	n.awaitNowhere("secret-of-trace", "secret-of-the-old")
	n.sendSecret(1, "ann", "late", 0)
	n.Run(t, "replay", "--project", n.project.ID, "--from", "1h", "--to", "now")
	n.settle(t)
	wantOnlyTheThird()
}

func TestLangfusesUIFindsOurMedia(t *testing.T) {
	n := besideLangfuse(t, mediaBucketEnv(sharedS3().Config.Endpoint, "media-"+rand.Text()+"/"),
		"--media-extraction", "--field-overflow", "--field-size-limit", "1000")
	long := strings.Repeat("long ", 400)
	n.sendSpans(span{trace: traceID(1), id: spanID(1), attributes: obj{
		"langfuse.observation.input": "data:image/png;base64," +
			base64.StdEncoding.EncodeToString([]byte(long+"picture")),
		"langfuse.observation.output": long,
	}})
	n.awaitPostgres("SELECT content_type, content_length, upload_http_status FROM media",
		"image/png|2007|200", "text/plain|2000|200")
	// A root's input and output are also those of its trace's row.
	n.settle(t)
	n.awaitPostgres(`SELECT trace_id, field, origin FROM trace_media
		UNION ALL SELECT observation_id, field, origin FROM observation_media`,
		spanID(1)+"|input|INGESTION_MEDIA_EXTRACTION", spanID(1)+"|output|INGESTION_FIELD_OVERFLOW",
		traceID(1)+"|input|INGESTION_MEDIA_EXTRACTION", traceID(1)+"|output|INGESTION_FIELD_OVERFLOW")
	store, _ := n.objects(t)
	key := n.postgres.Rows(t, "SELECT bucket_path FROM media WHERE content_type = 'text/plain'")[0]
	stored, err := store.Get(t.Context(), key, 0, -1)
	if err != nil || string(stored) != long {
		t.Errorf("the row's path holds %.40q: %v", stored, err)
	}
	n.requestDeletion(traceID(1))
	n.finishDeletions()
	n.awaitPostgres("SELECT id FROM media")
}
