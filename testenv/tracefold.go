package testenv

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/embedded/datadir"
)

// Project is a tenant with a key pair.
type Project struct {
	ID        string `json:"projectId"`
	PublicKey string `json:"publicKey"`
	SecretKey string `json:"secretKey"`
}

// Installation is what a running Tracefold looks like from outside, whether it is `up` or several `serve`.
type Installation struct {
	URL, AdminURL, AdminToken string
	// Project is the first one.
	Project Project
	// DB reaches the tables.
	DB *clickhouse.Client
	// Env points the command at the installation.
	Env []string
}

// Command returns the tracefold command with env, and none of the settings of the user who runs the tests.
func Command(t TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(programOf(t, env), args...)
	inherited := slices.DeleteFunc(os.Environ(), isSetting)
	cmd.Env = slices.Concat(inherited, []string{"AWS_EC2_METADATA_DISABLED=true"}, env)
	return cmd
}

// settingFamilies are the first words of the variables that Tracefold reads.
var settingFamilies = []string{
	"TRACEFOLD", "LANGFUSE", "CLICKHOUSE", "AWS", "OTEL", "DATABASE", "SALT", "REDIS", "ENCRYPTION", "GOOGLE",
}

// isSetting leaves out the path of the engine, which the tests need where it cannot be fetched.
func isSetting(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	family, _, _ := strings.Cut(name, "_")
	return name != "TRACEFOLD_ENGINE" && slices.Contains(settingFamilies, family)
}

// Try runs a command against the installation and returns its standard output. An error holds its standard
// error.
func (i *Installation) Try(t TB, args ...string) (string, error) {
	t.Helper()
	var out, stderr bytes.Buffer
	cmd := Command(t, i.Env, args...)
	cmd.Stdout, cmd.Stderr = &out, &stderr
	if err := cmd.Run(); err != nil {
		return out.String(), fmt.Errorf("tracefold %s: %w: %s", strings.Join(args, " "), err, stderr.String())
	}
	return out.String(), nil
}

// Run is Try for a command that must succeed.
func (i *Installation) Run(t TB, args ...string) string {
	t.Helper()
	out, err := i.Try(t, args...)
	must(t, err)
	return out
}

// NewProject creates a project, which keeps a test's rows apart from all others.
func (i *Installation) NewProject(t TB) (project Project) {
	t.Helper()
	must(t, json.Unmarshal([]byte(i.Run(t, "projects", "create", "--json", "test-"+rand.Text())), &project))
	return project
}

// Node is one tracefold process. It keeps its addresses when it is started again.
type Node struct {
	*Process
	// URL answers only in the role api.
	URL, AdminURL string
	// Program, if set, is what the next Launch runs in place of Binary.
	Program string

	t      TB
	env    []string
	args   []string
	client *http.Client
	// launched holds the path of the program that the last Launch ran.
	launched atomic.Value
}

func startNode(t TB, env []string, args ...string) *Node {
	t.Helper()
	public, admin := FreeAddr(t), FreeAddr(t)
	scheme, client := reachPorts(env)
	n := &Node{URL: scheme + public, AdminURL: scheme + admin, t: t, env: env, client: client,
		args: append(args, "--listen", public, "--admin-listen", admin)}
	n.Start()
	return n
}

// Launch starts the process again after Kill or Stop, without waiting for it.
func (n *Node) Launch() {
	n.t.Helper()
	cmd := Command(n.t, n.env, n.args...)
	cmd.Path = cmp.Or(n.Program, cmd.Path)
	n.launched.Store(cmd.Path)
	n.Process = StartProcess(n.t, "tracefold-"+n.args[0], cmd)
}

// Start is Launch, and waits until the process is ready.
func (n *Node) Start() {
	n.t.Helper()
	n.Launch()
	n.WaitReady(func() error {
		if log := n.Log(); !strings.Contains(log, "Tracefold is ready") && !strings.Contains(log, "msg=ready") {
			return fmt.Errorf("not ready: %s", log)
		}
		response, err := n.client.Get(n.AdminURL + "/ready")
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}

// Embedded is a running `tracefold up`.
type Embedded struct {
	Installation
	Node *Node
	Dir  datadir.Dir
}

// Up starts `tracefold up` with flags on a new directory.
func Up(t TB, flags ...string) *Embedded {
	t.Helper()
	return UpWith(t, nil, flags...)
}

// UpWith is Up with further variables.
func UpWith(t TB, env []string, flags ...string) *Embedded {
	t.Helper()
	dir := datadir.Dir(filepath.Join(t.TempDir(), "data"))
	env = append(slices.Clone(env), "TRACEFOLD_DATA_DIR="+string(dir))
	// The engine is fetched first, which may take longer than a start is allowed.
	Run(t, Command(t, nil, "engine"))
	// ClickHouse outlives a killed `up` by a moment, and must be gone before its folder is removed.
	t.Cleanup(func() {
		if held, err := os.Open(filepath.Join(string(dir), "clickhouse", "engine.lock")); err == nil {
			defer held.Close()
			Eventually(t, stopTimeout, func() error {
				return syscall.Flock(int(held.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
			})
		}
	})
	node := startNode(t, env, append([]string{"up"}, flags...)...)
	state, connection, err := dir.Running()
	must(t, err)
	return &Embedded{Installation{
		URL: connection.URL, AdminURL: connection.AdminURL, AdminToken: connection.AdminToken, Env: env,
		Project: Project{state.ProjectID, connection.PublicKey, connection.SecretKey},
		DB:      OpenClickHouse(t, clickhouse.Config{URL: connection.ClickHouseURL}),
	}, node, dir}
}

// Servers are the real servers behind `tracefold serve`.
type Servers struct {
	Kafka      *KafkaCluster
	ClickHouse *ClickHouseServer
	S3         *S3Server
}

// Deployment is a migrated installation on real servers. Its URLs are those of the first node in the role api.
type Deployment struct {
	Installation
	Servers
	// Prefix starts the names of its topics and groups. Its objects lie under Prefix + "/".
	Prefix string
}

// Deploy migrates a new installation with four partitions, and creates its first project unless it is beside a
// Langfuse. It starts no node. Several installations may share Kafka and S3, and also ClickHouse, where projects keep
// their rows apart. Variables in env win.
func Deploy(t TB, servers Servers, env ...string) *Deployment {
	t.Helper()
	d := Unmigrated(t, servers, strings.ToLower(rand.Text()[:8])+".", env...)
	d.Run(t, "migrate")
	if !slices.ContainsFunc(env, func(variable string) bool { return strings.HasPrefix(variable, "DATABASE_URL=") }) {
		d.Project = d.NewProject(t)
	}
	return d
}

// Unmigrated is Deploy under a given prefix, up to the migration.
func Unmigrated(t TB, servers Servers, prefix string, env ...string) *Deployment {
	t.Helper()
	bucket := servers.S3.Config
	token := rand.Text()
	defaults := []string{
		"TRACEFOLD_KAFKA_BROKERS=" + strings.Join(servers.Kafka.Brokers, ","),
		"TRACEFOLD_KAFKA_PREFIX=" + prefix,
		"TRACEFOLD_PARTITIONS=4",
		"TRACEFOLD_ADMIN_TOKEN=" + token,
		"CLICKHOUSE_URL=" + servers.ClickHouse.Config.URL,
		"LANGFUSE_S3_EVENT_UPLOAD_BUCKET=" + bucket.Bucket,
		"LANGFUSE_S3_EVENT_UPLOAD_PREFIX=" + prefix + "/",
		"LANGFUSE_S3_EVENT_UPLOAD_REGION=" + bucket.Region,
		"LANGFUSE_S3_EVENT_UPLOAD_ENDPOINT=" + bucket.Endpoint,
		"LANGFUSE_S3_EVENT_UPLOAD_ACCESS_KEY_ID=" + bucket.AccessKeyID,
		"LANGFUSE_S3_EVENT_UPLOAD_SECRET_ACCESS_KEY=" + bucket.SecretAccessKey,
		"LANGFUSE_S3_EVENT_UPLOAD_FORCE_PATH_STYLE=true",
	}
	installation := Installation{AdminToken: token, Env: append(defaults, env...)}
	installation.DB = OpenClickHouse(t, servers.ClickHouse.Config)
	return &Deployment{Installation: installation, Servers: servers, Prefix: prefix}
}

// Serve starts a node with the given roles, such as "api,writer", and flags.
func (d *Deployment) Serve(t TB, roles string, flags ...string) *Node {
	t.Helper()
	node := startNode(t, d.Env, append([]string{"serve", "--roles", roles}, flags...)...)
	if d.URL == "" && strings.Contains(roles, "api") {
		d.URL, d.AdminURL = node.URL, node.AdminURL
	}
	return node
}
