package testenv

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed" // for the schema
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/crypto/bcrypt"
)

const (
	condaPostgres    = "postgresql=17"
	postgresPassword = "postgres-test-secret"
	// nobody runs the server in place of root, whom Postgres refuses.
	nobody = 65534

	// Salt is that of the keys that LangfuseDatabase.NewProject makes.
	Salt = "test-salt"
)

//go:embed langfuse.sql
var langfuseSchema string

// PostgresServer is a Postgres that asks for passwords. Its time zone is not UTC.
type PostgresServer struct {
	Addr string
}

// Postgres starts a server, and waits until it takes connections.
func Postgres(t TB) *PostgresServer {
	t.Helper()
	programs := postgresPrograms(t)
	port := FreePort(t)
	// The test's own folder is closed to other users.
	dir, err := os.MkdirTemp("", "tracefold-postgres-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	password := WriteFile(t, filepath.Join(dir, "password"), postgresPassword)
	var user *syscall.Credential
	if os.Geteuid() == 0 {
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		must(t, os.Chown(dir, nobody, nobody))
		must(t, os.Chown(password, nobody, nobody))
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(programs, program), append([]string{"-D", "data"}, args...)...)
		cmd.Dir = dir
		cmd.Env = []string{"LC_ALL=C"}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
		return cmd
	}
	Run(t, command("initdb",
		"--username=postgres", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"))
	process := StartProcess(t, "postgres", command("postgres",
		"-h", "127.0.0.1", "-p", strconv.Itoa(port), "--unix_socket_directories=",
		"--fsync=off", "--max_connections=300", "--shared_buffers=32MB",
		"--dynamic_shared_memory_type=mmap", "--timezone=Asia/Tokyo"))
	// Unlike SIGKILL, this frees the shared memory.
	t.Cleanup(func() {
		process.signalGroup(syscall.SIGQUIT)
		_ = process.Wait(stopTimeout)
	})
	s := &PostgresServer{Addr(port)}
	process.WaitReady(func() error { return s.exec("CREATE USER tracefold PASSWORD '" + postgresPassword + "'") })
	return s
}

// postgresPrograms returns the folder of initdb and postgres.
func postgresPrograms(t TB) string {
	t.Helper()
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		must(t, err)
		return filepath.Dir(path)
	}
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		return filepath.Dir(debian[len(debian)-1])
	}
	const alternative = "Postgres 13 or newer (apt install postgresql, brew install postgresql)"
	if os.Geteuid() == 0 {
		const reason = "it does not run as root, and no other user can run one from root's cache"
		t.Fatalf("testenv: install %s; %s", alternative, reason)
	}
	return filepath.Join(conda(t, condaPostgres, alternative), "bin")
}

func postgresURL(user, addr, database string) string {
	return fmt.Sprintf("postgresql://%s:%s@%s/%s?sslmode=disable", user, postgresPassword, addr, database)
}

func (s *PostgresServer) exec(statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, postgresURL("postgres", s.Addr, "postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// LangfuseDatabase is the Postgres database of one Langfuse.
type LangfuseDatabase struct {
	// URL is that of the user tracefold, who may read and write rows and nothing else.
	URL string
	// Pool is the superuser's, and works in UTC.
	Pool *pgxpool.Pool

	addr string
}

// Database creates a database with Langfuse's schema and no project.
func (s *PostgresServer) Database(t TB) *LangfuseDatabase {
	t.Helper()
	name := "langfuse_" + strings.ToLower(rand.Text())
	must(t, s.exec("CREATE DATABASE "+name+" TEMPLATE template0"))
	pool, err := pgxpool.New(context.Background(), postgresURL("postgres", s.Addr, name)+"&timezone=UTC")
	must(t, err)
	t.Cleanup(pool.Close)
	d := &LangfuseDatabase{URL: postgresURL("tracefold", s.Addr, name), Pool: pool, addr: s.Addr}
	d.Exec(t, langfuseSchema)
	d.Exec(t, `INSERT INTO _prisma_migrations (id, migration_name, finished_at)
		VALUES (gen_random_uuid(), 'init', now())`)
	return d
}

// Env puts an installation beside this Langfuse, in the write mode dual.
func (d *LangfuseDatabase) Env() []string {
	return []string{"DATABASE_URL=" + d.URL, "SALT=" + Salt, "LANGFUSE_MIGRATION_V4_WRITE_MODE=dual"}
}

// Via starts a proxy to the server, and returns it with an Env that goes through it.
func (d *LangfuseDatabase) Via(t TB) (*Proxy, []string) {
	t.Helper()
	proxy := NewProxy(t, d.addr, nil)
	through := *d
	through.URL = strings.Replace(d.URL, d.addr, proxy.Addr, 1)
	return proxy, through.Env()
}

// Exec runs a statement as the superuser, or several if there are no arguments.
func (d *LangfuseDatabase) Exec(t TB, statement string, args ...any) {
	t.Helper()
	if _, err := d.Pool.Exec(context.Background(), statement, args...); err != nil {
		t.Fatalf("%.200s: %v", statement, err)
	}
}

// Rows returns a query's rows, with "|" between cells and \N for NULL.
func (d *LangfuseDatabase) Rows(t TB, query string, args ...any) []string {
	t.Helper()
	args = append([]any{pgx.QueryResultFormats{pgx.TextFormatCode}}, args...)
	rows, _ := d.Pool.Query(context.Background(), query, args...) // CollectRows returns its error.
	lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		var cells []string
		for _, value := range row.RawValues() {
			if value == nil {
				value = []byte(`\N`)
			}
			cells = append(cells, string(value))
		}
		return strings.Join(cells, "|"), nil
	})
	if err != nil {
		t.Fatalf("%.200s: %v", query, err)
	}
	return lines
}

// NewProject creates a project with a key pair, in an organisation of the same id. The key's id is its public half.
func (d *LangfuseDatabase) NewProject(t TB) Project {
	t.Helper()
	p := Project{ID: strings.ToLower(rand.Text()), PublicKey: "pk-lf-" + rand.Text(), SecretKey: "sk-lf-" + rand.Text()}
	slow, err := bcrypt.GenerateFromPassword([]byte(p.SecretKey), bcrypt.MinCost)
	must(t, err)
	fast := sha256.Sum256(fmt.Appendf(nil, "%s%x", p.SecretKey, sha256.Sum256([]byte(Salt))))
	d.Exec(t, "INSERT INTO organizations (id, name) VALUES ($1, 'org-' || $1)", p.ID)
	d.Exec(t, "INSERT INTO projects (id, org_id, name) VALUES ($1, $1, 'project-' || $1)", p.ID)
	d.Exec(t, `INSERT INTO api_keys (id, public_key, hashed_secret_key, fast_hashed_secret_key, project_id)
		VALUES ($1, $1, $2, $3, $4)`,
		p.PublicKey, string(slow), fmt.Sprintf("%x", fast), p.ID)
	return p
}
