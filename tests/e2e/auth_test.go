//go:build !quick

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/testenv"
)

const projectsPath = "/api/public/projects"

func (c *tenant) publicOnly() *tenant { return c.authorized("Bearer " + c.project.PublicKey) }

// newKey acts with another key of a project.
func (inst *installation) newKey(t *testing.T, projectID string) *tenant {
	t.Helper()
	var key testenv.Project
	noError(t, json.Unmarshal([]byte(inst.Run(t, "keys", "create", "--json", "--project", projectID)), &key))
	return inst.as(t, key)
}

func (inst *installation) tenantWithID(t *testing.T, id string) *tenant {
	t.Helper()
	inst.Run(t, "projects", "create", id, "--id", id)
	return inst.newKey(t, id)
}

func TestBothHalvesOfAKeyAreChecked(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		own := c.project
		other := c.Project
		sibling := c.newKey(t, c.project.ID).project
		spans := export{spans: []span{{trace: traceID(1), id: spanID(1)}}}
		for _, header := range []string{
			"",
			"Basic !",
			"Digest " + own.PublicKey,
			"Bearer " + own.SecretKey,
			basicAuth(own.PublicKey, ""),
			basicAuth("", own.SecretKey),
			basicAuth(own.SecretKey, own.PublicKey),
			basicAuth(own.PublicKey, own.SecretKey+"0"),
			basicAuth("pk-lf-unknown", own.SecretKey),
			basicAuth(own.PublicKey, other.SecretKey),
			basicAuth(other.PublicKey, own.SecretKey),
			basicAuth(own.PublicKey, sibling.SecretKey),
		} {
			stranger := c.authorized(header)
			stranger.do(http.MethodGet, projectsPath, nil).expect(http.StatusUnauthorized)
			stranger.postExport(spans).expect(http.StatusUnauthorized)
			stranger.do(http.MethodPost, ingestionPath, obj{"batch": []obj{event("trace-create", 0, obj{"id": "t"})}}).
				expect(http.StatusUnauthorized)
			stranger.do(http.MethodPost, scoresPath, obj{"traceId": "t", "name": "n", "value": 1}).
				expect(http.StatusUnauthorized)
			_, err := stranger.exportGRPC(spans)
			wantCode(t, err, codes.Unauthenticated)
		}
		for _, node := range c.apis {
			var reply struct{ Data []struct{ ID string } }
			c.via(node).do(http.MethodGet, projectsPath, nil).expect(http.StatusOK).decode(&reply)
			if len(reply.Data) != 1 || reply.Data[0].ID != own.ID {
				t.Errorf("the key sees %+v, want only %s", reply.Data, own.ID)
			}
		}
		c.settle(t)
		c.wantRows("SELECT span_id FROM events_full WHERE $mine UNION ALL SELECT id FROM scores WHERE $mine")
	})
}

func TestAPublicKeyOnlySendsScores(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		browser := c.publicOnly()
		spans := export{spans: []span{{trace: traceID(1), id: spanID(1)}}}
		browser.postExport(spans).expect(http.StatusForbidden, "only send scores")
		_, err := browser.exportGRPC(spans)
		wantCode(t, err, codes.PermissionDenied)
		for _, path := range []string{projectsPath, modelsPath, scoreConfigsPath} {
			browser.do(http.MethodGet, path, nil).expect(http.StatusForbidden)
		}
		allowed := event("score-create", 0, obj{"id": "by-batch", "traceId": "t", "name": "thumbs", "value": 1})
		reply := browser.postBatch(allowed,
			event("trace-create", 0, obj{"id": "t"}), event("span-create", 0, obj{"id": "s", "traceId": "t"}),
			event("score-create", 0, obj{"id": "judge", "traceId": "t", "name": "judge", "value": 1, "source": "EVAL"}))
		if len(reply.Successes) != 1 || reply.Successes[0].ID != allowed["id"] || len(reply.Errors) != 3 {
			t.Errorf("got %+v, want only the plain score accepted", reply)
		}
		browser.do(http.MethodPost, scoresPath, obj{"id": "by-route", "traceId": "t", "name": "thumbs", "value": 0}).
			expect(http.StatusOK, "by-route")
		browser.do(http.MethodPost, scoresPath, obj{"traceId": "t", "name": "judge", "value": 1, "source": "EVAL"}).
			expect(http.StatusBadRequest, "source")
		c.sendEvents(event("score-create", 0, obj{
			"id": "real-judge", "traceId": "t", "name": "judge", "value": 0.5, "source": "EVAL",
		}))
		c.settle(t)
		c.wantRows("SELECT id, value, source FROM scores FINAL WHERE $mine",
			"by-batch|1|API", "by-route|0|API", "real-judge|0.5|EVAL")
		c.wantRows("SELECT span_id FROM events_full WHERE $mine")
	})
}

func TestAPublicKeyCannotOverwriteASecretKeysScore(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		const stored = "SELECT id, name, value, comment FROM scores FINAL WHERE $mine"
		forged := func(id string) obj {
			return obj{"id": id, "traceId": "t", "name": "forged", "value": 9, "comment": "forged"}
		}
		genuine := func(id string) obj {
			return event("score-create", 0, obj{"id": id, "traceId": "t", "name": "genuine", "value": 1})
		}
		// The forged events are stamped later, so they would win an ordinary merge.
		browser := c.publicOnly()
		browser.sendEvents(event("score-create", time.Hour, forged("public-first")))
		c.awaitRows(stored, "public-first|forged|9|forged")
		c.sendEvents(genuine("public-first"), genuine("secret-first"))
		browser.postBatch(event("score-create", time.Hour, forged("secret-first")))
		c.settle(t)
		want := []string{`public-first|genuine|1|\N`, `secret-first|genuine|1|\N`}
		c.wantRows(stored, want...)

		// The API tells the sender if ClickHouse answers in half a second,
		// which on a busy machine may take several tries.
		testenv.Eventually(t, patience, func() error {
			reply := browser.postBatch(event("score-create", time.Hour, forged("public-first")))
			single := browser.do(http.MethodPost, scoresPath, forged("secret-first"))
			if len(reply.Errors) != 1 || !strings.Contains(reply.Errors[0].Error, "secret key wrote") ||
				single.status != http.StatusForbidden {
				return fmt.Errorf("the sender was not told: %+v, and %d", reply, single.status)
			}
			return nil
		})
		c.settle(t)
		c.wantRows(stored, want...)
	})
}

func TestARevokedKeyStopsOnEveryNode(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		spare := c.newKey(t, c.project.ID)
		for _, node := range c.apis {
			c.via(node).do(http.MethodGet, projectsPath, nil).expect(http.StatusOK)
		}
		c.Run(t, "keys", "revoke", c.project.PublicKey)
		for _, node := range c.apis {
			awaitRefusal(c.via(node))
			c.via(node).publicOnly().do(http.MethodPost, scoresPath, obj{"traceId": "t", "name": "n", "value": 1}).
				expect(http.StatusUnauthorized)
			spare.via(node).do(http.MethodGet, projectsPath, nil).expect(http.StatusOK)
		}
		_, err := c.exportGRPC(export{})
		wantCode(t, err, codes.Unauthenticated)
	})
}

func awaitRefusal(c *tenant) {
	c.t.Helper()
	testenv.Eventually(c.t, 5*time.Second, func() error {
		if got := c.do(http.MethodGet, projectsPath, nil); got.status != http.StatusUnauthorized {
			return fmt.Errorf("%s answers a revoked key with %d", c.baseURL, got.status)
		}
		return nil
	})
}

func TestEqualIDsNeverMix(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		// "b-c" in the one project and "c" in the other have the same Kafka key.
		tenants := map[string]*tenant{"short": c, "long": c.tenantWithID(t, c.project.ID+"-b")}
		for name, each := range tenants {
			for _, id := range []string{"c", "b-c"} {
				each.sendEvents(
					event("trace-create", 0, obj{
						"id": id, "name": name + " trace " + id, "userId": name, "tags": []string{name},
					}),
					event("span-create", 0, obj{"id": id, "traceId": id, "name": name + " span " + id}),
					event("score-create", 0, obj{"id": id, "traceId": id, "name": name + " score " + id, "value": 1}),
				)
			}
			each.sendSpans(
				span{trace: traceID(1), id: spanID(1), name: name, attributes: obj{"user.id": name}},
				span{trace: traceID(1), id: spanID(2), name: name},
			)
		}
		c.settle(t)
		for name, each := range tenants {
			named := func(rows ...string) []string {
				return strings.Split(strings.ReplaceAll(strings.Join(rows, "\n"), "@", name), "\n")
			}
			each.wantRows("SELECT id, name, tags FROM traces FINAL WHERE $mine",
				named("c|@ trace c|['@']", "b-c|@ trace b-c|['@']")...)
			each.wantRows("SELECT id, name FROM observations FINAL WHERE $mine",
				named("c|@ span c", "b-c|@ span b-c")...)
			each.wantRows("SELECT id, name FROM scores FINAL WHERE $mine", named("c|@ score c", "b-c|@ score b-c")...)
			each.wantRows("SELECT span_id, name, user_id FROM events_full WHERE $mine",
				named("t-c|@ trace c|@", "t-b-c|@ trace b-c|@", "c|@ span c|@", "b-c|@ span b-c|@",
					spanID(1)+"|@|@", spanID(2)+"|@|@")...)
		}
	})
}

func TestSecretsAreNotKept(t *testing.T) {
	onOwn(t, []string{"--log-level", "debug"}, func(t *testing.T, first *tenant) {
		c := first.tenant(t)
		const mistyped = "sk-lf-mistyped-8c1f"
		c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "kept"})
		c.authorized(basicAuth(c.project.PublicKey, mistyped)).postExport(export{}).expect(http.StatusUnauthorized)
		c.authorized("Bearer " + c.project.SecretKey).postExport(export{}).expect(http.StatusUnauthorized)
		c.awaitRows("SELECT ingestion_api_key FROM events_full WHERE $mine", c.project.PublicKey)

		// What `up` prints for its user is no part of the log.
		log := regexp.MustCompile(`(?m)^Console: .*`).ReplaceAllString(c.nodes[0].Log(), "")
		places := map[string]string{"the log": log, "the list of keys": c.Run(t, "keys", "list", "--json")}
		for _, record := range append(c.records(t, kafka.Names.Catalog), c.records(t, kafka.Names.Pointers)...) {
			places["Kafka"] += string(record.Value)
		}
		wantPhrases(t, places["Kafka"], c.project.PublicKey)
		secrets := []string{c.project.SecretKey, c.authorization[len("Basic "):], mistyped, c.AdminToken}
		if c.deployment != nil {
			secrets = append(secrets, c.deployment.S3.Config.SecretAccessKey, c.deployment.ClickHouse.Config.URL)
		}
		for place, text := range places {
			for _, secret := range secrets {
				if strings.Contains(text, secret) {
					t.Errorf("%s holds the secret %s", place, secret)
				}
			}
		}
	})
}
