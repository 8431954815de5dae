//go:build !quick

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/testenv"
)

const organizationPath = "/api/public/organizations"

// organization acts with a new key of the organisation that has the name.
func (inst *installation) organization(t *testing.T, name string) *tenant {
	t.Helper()
	var key testenv.Project
	noError(t, json.Unmarshal([]byte(inst.Run(t, "keys", "create", "--org", name, "--note", "portal", "--json")), &key))
	return inst.as(t, key)
}

func (inst *installation) newOrganization(t *testing.T) *tenant {
	t.Helper()
	return inst.organization(t, catalog.NewID())
}

// path is where an organisation manages the tenant's project.
func (c *tenant) path() string { return projectsPath + "/" + c.project.ID }

// newCustomer creates a project with a key, and acts with that.
func (c *tenant) newCustomer(project obj) *tenant {
	c.t.Helper()
	return c.keyFor(c.create(projectsPath, project), nil)
}

func (c *tenant) keyFor(projectID string, request any) *tenant {
	c.t.Helper()
	var key testenv.Project
	c.do(http.MethodPost, projectsPath+"/"+projectID+"/apiKeys", request).expect(http.StatusOK).decode(&key)
	key.ID = projectID
	return c.as(c.t, key)
}

// awaitAudit waits until some process has logged an action of the tenant's key with all the phrases.
func (c *tenant) awaitAudit(phrases ...string) {
	c.t.Helper()
	phrases = append(phrases, `msg="operator action"`, "operator="+c.project.PublicKey)
	testenv.Eventually(c.t, patience, func() error {
		for _, node := range c.apis {
			for line := range strings.Lines(node.Log()) {
				if !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(line, phrase) }) {
					return nil
				}
			}
		}
		return fmt.Errorf("no line of the log has %q", phrases)
	})
}

type listedKey struct {
	ID, PublicKey, DisplaySecretKey, Note string
	LastUsedAt                            *time.Time
}

func (c *tenant) listKeys(owner string) []listedKey {
	c.t.Helper()
	var reply struct{ APIKeys []listedKey }
	c.do(http.MethodGet, owner+"/apiKeys", nil).expect(http.StatusOK).decode(&reply)
	return reply.APIKeys
}

// onOrganization is onBoth with the key of a new organisation.
func onOrganization(t *testing.T, test func(t *testing.T, admin *tenant)) {
	t.Parallel()
	for name, shared := range map[string]func() *installation{"up": sharedUp, "serve": sharedServe} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, shared().newOrganization(t))
		})
	}
}

func TestACustomersLifeByAPI(t *testing.T) {
	onOrganization(t, func(t *testing.T, admin *tenant) {
		id := admin.create(projectsPath, obj{"name": " Zoë's café ", "metadata": obj{"seats": 1 << 60}})
		c := admin.elsewhere().keyFor(id, obj{"note": "checkout"})
		spare := admin.keyFor(id, nil)
		c.sendEvents(
			event("trace-create", 0, obj{"id": "new", "timestamp": time.Now()}),
			event("trace-create", 0, obj{"id": "old", "timestamp": time.Now().AddDate(0, 0, -10)}),
		)
		c.awaitRows("SELECT id FROM traces WHERE $mine", "new", "old")

		testenv.Eventually(t, patience, func() error {
			keys := admin.elsewhere().listKeys(c.path())
			if len(keys) != 2 || keys[0].LastUsedAt == nil || keys[1].LastUsedAt != nil || keys[0].Note != "checkout" ||
				keys[0].DisplaySecretKey != "sk-lf-..."+c.project.SecretKey[len(c.project.SecretKey)-4:] {
				return fmt.Errorf("the keys are %+v, want one that was used and one that was not", keys)
			}
			return nil
		})

		admin.do(http.MethodPut, c.path(), obj{"name": "Bistro", "retention": 5}).expect(http.StatusOK)
		admin.elsewhere().do(http.MethodPut, c.path(), obj{"name": "Brasserie"}).
			expect(http.StatusOK, `"name":"Brasserie"`, `"retentionDays":5`, `"seats":1152921504606846976`)
		c.awaitRows("SELECT id FROM traces WHERE $mine", "new")
		lifted := admin.do(http.MethodPut, c.path(), obj{"retention": 0}).expect(http.StatusOK)
		if strings.Contains(string(lifted.body), "retentionDays") {
			t.Errorf("the retention has stayed: %s", lifted.body)
		}

		admin.do(http.MethodPut, c.path()+"/limits", obj{"throttle": 500, "quota": 0.001}).expect(http.StatusOK)
		admin.elsewhere().do(http.MethodPut, c.path()+"/limits", obj{"throttle": nil}).
			expect(http.StatusOK, `"throttle":null`, `"quota":0.001`)
		admin.do(http.MethodGet, c.path()+"/limits", nil).expect(http.StatusOK, `"throttle":null`, `"quota":0.001`)
		spans := export{spans: []span{{trace: traceID(1), id: spanID(1)}}}
		c.postExport(spans)
		c.postExport(spans).expect(http.StatusTooManyRequests)

		admin.do(http.MethodDelete, c.path()+"/apiKeys/"+c.project.PublicKey, nil).expect(http.StatusOK)
		c.do(http.MethodGet, projectsPath, nil).expect(http.StatusUnauthorized)
		awaitRefusal(c.elsewhere())
		if keys := admin.elsewhere().listKeys(c.path()); len(keys) != 1 || keys[0].ID != spare.project.PublicKey {
			t.Errorf("after a revocation the keys are %+v", keys)
		}

		admin.do(http.MethodDelete, c.path(), nil).expect(http.StatusAccepted, `"success":true`, "deletionId")
		awaitRefusal(spare.elsewhere())
		admin.elsewhere().do(http.MethodPut, c.path(), obj{"name": "back"}).expect(http.StatusNotFound)
		admin.elsewhere().do(http.MethodGet, organizationPath+"/projects", nil).expect(http.StatusOK, `"projects":[]`)
		c.awaitRows("SELECT id FROM traces WHERE $mine")

		for _, action := range []string{
			"create a project", "update a project", "delete a project", "create a key", "list keys", "revoke a key",
			"set limits", "read limits",
		} {
			admin.awaitAudit(`action="`+action+`"`, "project="+id, "outcome=done")
		}
		for _, node := range admin.apis {
			log := node.Log()
			if strings.Contains(log, c.project.SecretKey) || strings.Contains(log, admin.project.SecretKey) {
				t.Error("the log holds a secret key")
			}
		}
	})
}

func TestAKeyReachesOnlyItsOwnOrganization(t *testing.T) {
	t.Parallel()
	inst := sharedServe()
	name := catalog.NewID()
	admin := inst.organization(t, name)
	rival := inst.newOrganization(t)
	c := admin.newCustomer(obj{"name": "shop"})
	rivals := rival.newCustomer(obj{"name": "shop"})
	ofProject := []string{
		"PUT " + c.path(), "DELETE " + c.path(), "GET " + c.path() + "/apiKeys", "POST " + c.path() + "/apiKeys",
		"DELETE " + c.path() + "/apiKeys/" + c.project.PublicKey, "GET " + c.path() + "/limits",
		"PUT " + c.path() + "/limits",
	}
	all := slices.Concat(ofProject, []string{
		"POST " + projectsPath, "GET " + organizationPath + "/projects", "GET " + organizationPath + "/apiKeys",
	})
	wantStatus := func(caller *tenant, status int, routes ...string) {
		t.Helper()
		for _, route := range routes {
			method, path, _ := strings.Cut(route, " ")
			if got := caller.elsewhere().do(method, path, obj{}); got.status != status {
				t.Errorf("%s: got %d %s, want %d", route, got.status, got.body, status)
			}
		}
	}
	wantStatus(c, http.StatusForbidden, all...)
	wantStatus(c.publicOnly(), http.StatusForbidden, all...)
	wantStatus(admin.publicOnly(), http.StatusForbidden, all...)
	wantStatus(admin.authorized(""), http.StatusUnauthorized, all...)
	mixed := basicAuth(admin.project.PublicKey, c.project.SecretKey)
	wantStatus(admin.authorized(mixed), http.StatusUnauthorized, all...)
	wantStatus(rival, http.StatusNotFound, ofProject...)
	wantStatus(rival, http.StatusNotFound,
		"DELETE "+rivals.path()+"/apiKeys/"+c.project.PublicKey,
		"DELETE "+rivals.path()+"/apiKeys/"+admin.project.PublicKey,
		"DELETE "+projectsPath+"/shop")
	rival.awaitAudit(`action="delete a project"`, "project="+c.project.ID, "outcome=refused")
	rival.do(http.MethodPost, rivals.path()+"/apiKeys",
		obj{"publicKey": c.project.PublicKey, "secretKey": rivals.project.SecretKey}).expect(http.StatusConflict)
	var listed struct{ Projects []struct{ ID string } }
	rival.do(http.MethodGet, organizationPath+"/projects", nil).expect(http.StatusOK).decode(&listed)
	keys := rival.listKeys(organizationPath)
	if len(listed.Projects) != 1 || listed.Projects[0].ID != rivals.project.ID ||
		len(keys) != 1 || keys[0].PublicKey != rival.project.PublicKey || keys[0].Note != "portal" {
		t.Errorf("an organisation sees the projects %+v and the keys %+v", listed.Projects, keys)
	}

	// An organisation's key sends, reads and deletes no data.
	ofData := []string{
		"POST " + tracesPath, "POST " + ingestionPath, "POST " + scoresPath, "GET " + projectsPath, "GET " + modelsPath,
		"POST " + scoreConfigsPath, "POST /api/public/media", "DELETE /api/public/traces/t",
	}
	for path := range query.Routes {
		ofData = append(ofData, "GET /api/public"+path)
	}
	wantStatus(admin, http.StatusForbidden, ofData...)
	wantStatus(admin.publicOnly(), http.StatusForbidden, ofData...)
	_, err := admin.exportGRPC(export{})
	wantCode(t, err, codes.PermissionDenied)

	// An operator takes the project away, and then the key.
	c.do(http.MethodGet, projectsPath, nil).expect(http.StatusOK, name)
	inst.Run(t, "projects", "move", c.project.ID, "--org", name+" too")
	wantStatus(admin, http.StatusNotFound, ofProject...)
	c.elsewhere().do(http.MethodGet, projectsPath, nil).expect(http.StatusOK, name+" too")
	wantPhrases(t, inst.Run(t, "keys", "list", "--org", name), admin.project.PublicKey, "portal")
	inst.Run(t, "keys", "revoke", admin.project.PublicKey)
	wantStatus(admin, http.StatusUnauthorized, all...)
}

func TestProvisioningNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	admin := sharedUp().newOrganization(t)
	c := admin.newCustomer(obj{"name": "shop"})
	other := admin.create(projectsPath, obj{"name": "other"})
	const secret = "sk-lf-0123456789abcdef"
	public := "pk-lf-" + catalog.NewID()
	for route, bodies := range map[string]map[string]string{
		"POST " + projectsPath: {
			`{}`:                                   "a name must have",
			`{"name": 7}`:                          "must be a string",
			`{"name": "a\nb"}`:                     "control character",
			`["name"]`:                             "JSON object",
			`{"name": "n", "retention": 2}`:        "from 3 to 36500",
			`{"name": "n", "retention": -1}`:       "from 3 to 36500",
			`{"name": "n", "retention": "30"}`:     "whole number",
			`{"name": "n", "retentionDays": 30}`:   "only the fields",
			`{"name": "n", "metadata": "{\"a\"}"}`: "must be an object",
		},
		"PUT " + c.path(): {
			`{"name": " ", "retention": 3}`:                             "a name must have",
			`{"metadata": {"a": "` + strings.Repeat("x", 1<<14) + `"}}`: "at most 16384 bytes",
		},
		"POST " + c.path() + "/apiKeys": {
			`{"role": "VIEWER"}`:                                          "no roles",
			`{"note": "a", "name": "b"}`:                                  "only one",
			`{"expiresAt": "2020-01-01T00:00:00Z"}`:                       "in the future",
			`{"expiresAt": "tomorrow"}`:                                   "expiresAt",
			`{"secretKey": "` + secret + `"}`:                             "or neither",
			`{"publicKey": "pk-lf-a:b", "secretKey": "` + secret + `"}`:   "a public key must",
			`{"publicKey": "` + public + `", "secretKey": "sk-lf-short"}`: "a secret key must",
		},
		"PUT " + c.path() + "/limits": {
			`{"quota": 0}`:        "above zero",
			`{"throttle": "500"}`: "above zero",
			`{"throttle": 1e999}`: "a throttle must",
			`{"paused": false}`:   "only the fields",
		},
	} {
		method, path, _ := strings.Cut(route, " ")
		for body, phrase := range bodies {
			admin.do(method, path, []byte(body)).expect(http.StatusBadRequest, phrase)
		}
	}
	admin.do(http.MethodPost, projectsPath, obj{"name": "SHOP "}).expect(http.StatusConflict, c.project.ID)
	admin.do(http.MethodPut, c.path(), obj{"name": "Other", "retention": 3}).expect(http.StatusConflict, other)
	own := c.do(http.MethodGet, projectsPath, nil).expect(http.StatusOK, `"name":"shop"`, `"metadata":{}`)
	if strings.Contains(string(own.body), "retentionDays") {
		t.Errorf("a refused request has set a retention: %s", own.body)
	}

	chosen := obj{"publicKey": public, "secretKey": secret}
	admin.keyFor(other, chosen)
	admin.authorized(basicAuth(public, secret)).do(http.MethodGet, projectsPath, nil).expect(http.StatusOK, other)
	admin.do(http.MethodDelete, projectsPath+"/"+other, nil).expect(http.StatusAccepted)
	admin.do(http.MethodPost, c.path()+"/apiKeys", chosen).expect(http.StatusConflict)
}

func TestTwoProcessesProvisionAtOnce(t *testing.T) {
	t.Parallel()
	admin := sharedServe().newOrganization(t)
	for round := range 5 {
		statuses := make([]int, len(admin.apis))
		var racing sync.WaitGroup
		for i, node := range admin.apis {
			racing.Go(func() {
				got, _ := tryFetch(t, http.MethodPost, node.URL+projectsPath, obj{"name": fmt.Sprint("twin ", round)},
					"Authorization", admin.authorization)
				statuses[i] = got.status
			})
		}
		racing.Wait()
		if slices.Sort(statuses); !slices.Equal(statuses, []int{http.StatusOK, http.StatusConflict}) {
			t.Errorf("two requests for one name got %v", statuses)
		}
		c := admin.newCustomer(obj{"name": fmt.Sprint("customer ", round)})
		c.elsewhere().do(http.MethodGet, projectsPath, nil).expect(http.StatusOK, c.project.ID)
	}
}
