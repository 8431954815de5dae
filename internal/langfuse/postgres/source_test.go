//go:build !quick

package postgres_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/embedded/broker"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/testenv"
)

const (
	patience = time.Minute
	blocked  = "cloud_free_tier_usage_threshold_state = 'BLOCKED'"
)

var (
	scope  testenv.Scope
	server = sync.OnceValue(func() *testenv.PostgresServer { return testenv.Postgres(&scope) })
	quiet  = slog.New(slog.DiscardHandler)
)

func TestMain(m *testing.M) { os.Exit(scope.Run(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openCatalog(t *testing.T) *catalog.Catalog {
	t.Helper()
	queue, err := broker.Start(t.TempDir(), "secret", quiet)
	must(t, err)
	t.Cleanup(queue.Close)
	config := kafka.Config{Brokers: []string{queue.Address()}, Prefix: "t.", DialEmbedded: broker.Dialer("secret")}
	cluster, err := kafka.Open(config, quiet)
	must(t, err)
	client, err := cluster.Client()
	must(t, err)
	defer client.Close()
	must(t, cluster.CreateTopics(t.Context(), kadm.NewClient(client), 1))
	objects, err := objstore.OpenDir(t.TempDir())
	must(t, err)
	current, err := catalog.Open(t.Context(), cluster, raw.Store{Objects: objects}, quiet)
	must(t, err)
	t.Cleanup(current.Close)
	return current
}

// fixture is a catalog whose source is a new database, behind a proxy.
type fixture struct {
	*postgres.Source
	t     *testing.T
	db    *testenv.LangfuseDatabase
	proxy *testenv.Proxy
}

func connect(t *testing.T, url string) *pgxpool.Pool {
	t.Helper()
	pool, err := postgres.Connect(url)
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func attach(t *testing.T, salt string) fixture {
	t.Parallel()
	db := server().Database(t)
	proxy, env := db.Via(t)
	pool := connect(t, strings.TrimPrefix(env[0], "DATABASE_URL="))
	config := postgres.Config{Pool: pool, Salt: salt, KeyGrace: time.Hour, Catalog: openCatalog(t), Log: quiet}
	return fixture{postgres.Attach(config), t, db, proxy}
}

func pair(p testenv.Project) catalog.Credentials {
	return catalog.Credentials{Public: p.PublicKey, Secret: p.SecretKey}
}

var errOutage = errors.New("neither accepted nor refused")

func (f fixture) result(given catalog.Credentials) error {
	// The source is asked by itself, because the catalog allows it only seconds.
	_, err := f.Authenticate(f.t.Context(), given)
	if err != nil && !errors.Is(err, catalog.ErrBadKey) && !errors.Is(err, catalog.ErrBlocked) {
		return errOutage
	}
	return err
}

func (f fixture) want(name string, given catalog.Credentials, want error) {
	f.t.Helper()
	if got := f.result(given); !errors.Is(got, want) {
		f.t.Errorf("%s: got %v, want %v", name, got, want)
	}
}

func (f fixture) wantRows(query string, want ...string) {
	f.t.Helper()
	got := f.db.Rows(f.t, query)
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		f.t.Errorf("%s:\ngot  %q\nwant %q", query, got, want)
	}
}

func TestWhichKeysMayIngest(t *testing.T) {
	f := attach(t, testenv.Salt)
	for change, want := range map[string]error{
		"UPDATE api_keys SET last_used_at = now(), expires_at = now() + '1 hour' WHERE project_id = $1": nil,

		"UPDATE api_keys SET expires_at = 'yesterday' WHERE project_id = $1":   catalog.ErrBadKey,
		"UPDATE api_keys SET scope = 'ORGANIZATION' WHERE project_id = $1":     catalog.ErrBadKey,
		"UPDATE api_keys SET is_in_app_agent_key = true WHERE project_id = $1": catalog.ErrBadKey,
		"DELETE FROM api_keys WHERE project_id = $1":                           catalog.ErrBadKey,
		"UPDATE projects SET deleted_at = now() WHERE id = $1":                 catalog.ErrBadKey,
		"UPDATE organizations SET " + blocked + " WHERE id = $1":               catalog.ErrBlocked,
	} {
		p := f.db.NewProject(t)
		f.want("a key that was just made", pair(p), nil)
		f.db.Exec(t, change, p.ID)
		must(t, f.Sync(t.Context()))
		f.want(change, pair(p), want)
		f.want(change+", public", catalog.Credentials{Public: p.PublicKey, PublicOnly: true}, want)
	}
	p := f.db.NewProject(t)
	f.want("a wrong secret", catalog.Credentials{Public: p.PublicKey, Secret: "sk-lf-other"}, catalog.ErrBadKey)
	f.want("no secret", catalog.Credentials{Public: p.PublicKey}, catalog.ErrBadKey)
	f.want("the secret as a public key", catalog.Credentials{Public: p.SecretKey, PublicOnly: true}, catalog.ErrBadKey)
	f.db.Exec(t, "UPDATE projects SET retention_days = 30 WHERE id = $1", p.ID)
	must(t, f.Sync(t.Context()))
	key, project, err := f.Catalog.Authenticate(t.Context(), catalog.Credentials{
		Public: "mistyped", Secret: p.SecretKey,
	})
	days, _ := f.Catalog.Deletions.Retention.Get(p.ID)
	hasNames := project.Name == "project-"+p.ID && project.Organization.Name == "org-"+p.ID
	if err != nil || key.PublicKey != p.PublicKey || !hasNames || days != 30 {
		t.Errorf("got %+v, %+v, %v", key, project, err)
	}
	if _, err := f.Catalog.CreateProject(t.Context(), "id", "a", "b"); !errors.Is(err, catalog.ErrLangfuseOwns) {
		t.Errorf("creating a project gave %v", err)
	}
}

func TestARevokedKeyStopsThoughNobodyAsks(t *testing.T) {
	f := attach(t, testenv.Salt)
	p := f.db.NewProject(t)
	f.want("before", pair(p), nil)
	f.db.Exec(t, "DELETE FROM api_keys")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go f.Run(ctx)
	testenv.Eventually(t, time.Minute, func() error {
		if f.result(pair(p)) == nil {
			return errors.New("the key still works")
		}
		return nil
	})
}

func TestAKeyWithoutAFastHashGetsIt(t *testing.T) {
	f := attach(t, testenv.Salt)
	p := f.db.NewProject(t)
	const hashes = "SELECT fast_hashed_secret_key FROM api_keys"
	before := f.db.Rows(t, hashes)
	f.db.Exec(t, "UPDATE api_keys SET fast_hashed_secret_key = NULL")
	f.want("wrong", catalog.Credentials{Public: p.PublicKey, Secret: "wrong"}, catalog.ErrBadKey)
	f.wantRows(hashes, `\N`)
	f.want("right", pair(p), nil)
	f.wantRows(hashes, before...)
}

func TestAWrongSaltHarmsNothing(t *testing.T) {
	f := attach(t, "another salt")
	p := f.db.NewProject(t)
	const hashes = "SELECT fast_hashed_secret_key FROM api_keys"
	before := f.db.Rows(t, hashes)
	f.want("first", pair(p), nil)
	f.want("again", pair(p), nil)
	f.want("wrong", catalog.Credentials{Public: p.PublicKey, Secret: "wrong"}, catalog.ErrBadKey)
	f.wantRows(hashes, before...)
}

func TestKeysDuringAnOutage(t *testing.T) {
	f := attach(t, testenv.Salt)
	unused := f.db.NewProject(t)
	must(t, f.Sync(t.Context()))
	f.proxy.Refuse()
	later := f.db.NewProject(t)
	f.want("made during the outage", pair(later), errOutage)
	f.want("known, and never used", pair(unused), nil)
	f.KeyGrace = time.Nanosecond
	f.want("after the grace", pair(unused), errOutage)
	f.KeyGrace = time.Hour
	f.proxy.Resume()
	testenv.Eventually(t, patience, func() error { return f.result(pair(later)) })
}

func TestTheSchemaIsExamined(t *testing.T) {
	f := attach(t, testenv.Salt)
	examine := func() string {
		differences, grants, err := postgres.Examine(t.Context(), f.Pool)
		must(t, err)
		return strings.Join(append(differences, grants...), "\n")
	}
	if got := examine(); got != "" {
		t.Error(got)
	}
	f.db.Exec(t, "DROP TABLE prompts; ALTER TABLE projects DROP retention_days; "+
		"REVOKE INSERT ON trace_sessions FROM tracefold")
	const want = "table projects has no column retention_days\ntable prompts is missing\n" +
		"GRANT INSERT ON trace_sessions TO tracefold;"
	if got := examine(); got != want {
		t.Error(got)
	}
}

func TestPrismasURLsConnect(t *testing.T) {
	t.Parallel()
	db := server().Database(t)
	db.Exec(t, `ALTER SCHEMA public RENAME TO "Lang fuse"`)
	url := db.URL + "&schema=Lang+fuse&connection_limit=3&pool_timeout=20&pgbouncer=true" +
		"&sslaccept=accept_invalid_certs&connect_timeout=60"
	pool := connect(t, `"`+url+`"`+"\n")
	if _, err := postgres.Identify(t.Context(), pool); err != nil || pool.Config().MaxConns != 3 {
		t.Errorf("%v, with %d connections", err, pool.Config().MaxConns)
	}
	for _, bad := range []string{
		"mysql://u:hunter2@db/x", "postgresql://u:hunter2/#@db/x", "postgres://u:hunter2@db/x?sslmode=maybe",
	} {
		if _, err := postgres.Connect(bad); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", bad, err)
		}
	}
}
