//go:build !quick

package e2e

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"testing"

	logsservice "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const logsPath = "/api/public/otel/v1/logs"

// logRecord is an event of the nth span, which is the only one of the nth trace.
func logRecord(n int, name string, body obj) *logs.LogRecord {
	return &logs.LogRecord{
		TraceId: fromHex(traceID(n)), SpanId: fromHex(spanID(n)), EventName: name, Body: anyValue(body),
	}
}

func logExport(records ...*logs.LogRecord) *logsservice.ExportLogsServiceRequest {
	scopes := []*logs.ScopeLogs{{LogRecords: records}}
	return &logsservice.ExportLogsServiceRequest{ResourceLogs: []*logs.ResourceLogs{{ScopeLogs: scopes}}}
}

func (c *tenant) postLogs(path string, asJSON bool, records ...*logs.LogRecord) answer {
	c.t.Helper()
	marshal := proto.Marshal
	contentType := protobufType
	if asJSON {
		marshal = protojson.Marshal
		contentType = "application/json"
	}
	body, err := marshal(logExport(records...))
	noError(c.t, err)
	return c.postMasked(path, body, "Content-Type", contentType)
}

// The dual mode writes each span both directly and as an observation,
// so one installation shows both ways of filling it.
func TestLogEventsFillTheirSpans(t *testing.T) {
	own := []string{"--write-mode", "dual", "--media-extraction"}
	flags := slices.Concat(own, erasing, rulesFlags(t), startMaskingService(t).flags)
	onOwnUp(t, flags, func(t *testing.T, c *tenant) {
		c.unpackParts()
		sendSpan := func(n int) {
			chat := span{trace: traceID(n), id: spanID(n), attributes: obj{"gen_ai.request.model": "gpt-4o"}}
			c.postExport(export{spans: []span{chat}}, "X-Tenant", plantedWord).expect(http.StatusOK)
		}
		question := func(n int) *logs.LogRecord {
			body := obj{"content": "write to " + plantedSecret, "password": plantedWord}
			return logRecord(n, "gen_ai.user.message", body)
		}
		choice := func(n int, text string) *logs.LogRecord {
			return logRecord(n, "gen_ai.choice", obj{"content": text})
		}

		c.postLogs(tracesPath, true, question(1)).expect(http.StatusBadRequest, logsPath)
		c.postLogs("/api/public/otel/v1/metrics", false, question(1)).expect(http.StatusBadRequest, logsPath)
		c.do(http.MethodPost, logsPath, obj{"resourceSpans": []obj{}}).expect(http.StatusBadRequest, tracesPath)

		// The logs of 1 come before their span, those of 2 after it, and the span of 3 never comes.
		other := logRecord(1, "login", obj{"user": plantedWord})
		c.postLogs(logsPath, false, question(1), other, choice(1, "secret-of-one"), choice(3, "secret-of-three")).
			expect(http.StatusOK)
		sendSpan(2)
		c.settle(t)
		c.wantRows("SELECT span_id FROM events_full WHERE $mine UNION ALL SELECT id FROM observations WHERE $mine",
			spanID(2), spanID(2))
		sendSpan(1)
		picture := "data:image/png;base64," + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("pixels", 400)))
		c.postLogs(logsPath, true, choice(2, picture)).expect(http.StatusOK, "{}")
		c.settle(t)
		ctx, conn := c.dialGRPC()
		ctx = metadata.AppendToOutgoingContext(ctx, "x-tenant", plantedWord)
		for range 2 {
			_, err := logsservice.NewLogsServiceClient(conn).Export(ctx, logExport(question(2)))
			noError(t, err)
		}

		const input = `[{"role":"user","content":"write to [REDACTED]","password":"[REDACTED]"}]`
		wantFilled := func() {
			for _, table := range []string{"events_full", "observations FINAL"} {
				c.awaitRows("SELECT input, left(output, 25), usage_details['input'] > 0 FROM "+table+" WHERE $mine",
					input+`|{"content":"secret-of-one|1`, input+`|{"content":"@@@langfuseMe|1`)
			}
		}
		wantFilled()
		c.awaitMetric(t, 1, "tracefold_api_events_total", `protocol="otlp_logs"`, `outcome="discarded"`)
		c.wantRaw(spanID(1), "gen_ai.user.message", "logRecords", "resourceSpans")
		c.wantRaw(traceID(3), "secret-of-three")

		for _, table := range []string{"events_full", "events_core", "observations", "tracefold_summaries"} {
			noError(t, c.DB.Exec(t.Context(), "TRUNCATE TABLE "+table))
		}
		c.Run(t, c.replayArgs("1h", "now")...)
		wantFilled()

		wantPlaces(t, c.placesWith("secret-of-three"), "objects", "table tracefold_summaries")
		c.do(http.MethodDelete, "/api/public/traces", obj{"traceIds": []string{traceID(1), traceID(3)}}).
			expect(http.StatusOK)
		c.postLogs(logsPath, false, choice(1, "secret-of-latecomer")).expect(http.StatusOK)
		c.awaitNowhere(plantedWord, "secret-of-one", "secret-of-three", "secret-of-latecomer")
		c.awaitRows("SELECT DISTINCT id FROM tracefold_summaries WHERE $mine", traceID(2), spanID(2))
	})
}
