package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/tracefold/tracefold/internal/base/role"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/embedded/broker"
	"github.com/tracefold/tracefold/internal/embedded/datadir"
	"github.com/tracefold/tracefold/internal/embedded/engine"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/ops/console"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

const (
	// defaultAdminAddress has Kafka Connect's port.
	defaultAdminAddress = "127.0.0.1:8083"
	// embeddedPartitions is low because the embedded broker syncs each partition's file by itself.
	embeddedPartitions = 2
)

type upCommand struct {
	DataDir     string        `env:"TRACEFOLD_DATA_DIR" type:"path" default:"${data_dir}" help:"Folder for all data."`
	Listen      string        `env:"TRACEFOLD_LISTEN" default:"127.0.0.1:3000" help:"Address for SDKs and exporters."`
	AdminListen string        `env:"TRACEFOLD_ADMIN_LISTEN" placeholder:"ADDRESS" help:"Address for metrics and operators. By default 127.0.0.1:8083, or a free port if that is taken."`
	DiskReserve size          `env:"TRACEFOLD_DISK_RESERVE" placeholder:"SIZE" help:"Free space below which new events get a 503. By default 5% of the disk, from 32 MiB to 1 GiB."`
	Langfuse    langfuseFlags `embed:"" group:"Beside Langfuse"`
	pipelineFlags
}

func (c *upCommand) Run(ctx context.Context, log *slog.Logger) (err error) {
	if err := c.check(); err != nil {
		return err
	}
	dir := datadir.Dir(c.DataDir)
	state, release, err := dir.Claim()
	if err != nil {
		return err
	}
	defer release()
	n := &node{pipelineFlags: &c.pipelineFlags, roles: role.All(), adminToken: state.AdminToken, encryptionKey: state.SigningKey, log: log}
	n.dataDir = dataDirToName(c.DataDir)
	if n.reserve, err = dir.Reserve(uint64(c.DiskReserve)); err != nil {
		return err
	}
	if n.postgres, err = c.Langfuse.open(true); err != nil {
		return err
	}
	if n.listeners, err = c.listen(); err != nil {
		return err
	}
	connection := &connectionFile{dir: dir}

	library, err := engine.Locate(ctx, os.Stderr)
	if err != nil {
		return err
	}
	database, err := engine.Start(ctx, engine.Config{
		Library: library, Dir: dir.ClickHouse(), Password: state.ClickHousePassword, HTTPPort: state.ClickHousePort, Log: log, Yields: true,
		OnRestart: func(pid int) {
			if err := connection.update(func(c *datadir.Connection) { c.ClickHousePID = pid }); err != nil {
				log.Error("cannot record ClickHouse's new process", "error", err)
			}
		},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, database.Stop()) }()
	if n.clickhouse, err = clickhouse.Open(clickhouse.Config{URL: database.URL()}); err != nil {
		return err
	}
	defer func() { _ = n.clickhouse.Close() }()

	queue, err := broker.Start(dir.Kafka(), state.KafkaSecret, log)
	if err != nil {
		return err
	}
	defer queue.Close()
	state.ClickHousePort, state.KafkaAddress = database.Port(), queue.Address()
	if n.kafka, err = embeddedKafka(queue.Address(), queue.Dial, log); err != nil {
		return err
	}
	n.raw.Quick = true
	if n.raw.Objects, err = objstore.OpenDir(dir.Objects()); err != nil {
		return err
	}
	if n.media, err = c.Media.open(ctx, n.raw, state.SigningKey, postgres.Media{Pool: n.postgres}, log); err != nil {
		return err
	}
	if err := migrate(ctx, n.kafka, n.clickhouse, n.raw, embeddedPartitions, log); err != nil {
		return err
	}
	if n.catalog, err = catalog.Open(ctx, n.kafka, n.raw, log); err != nil {
		return err
	}
	defer n.catalog.Close()
	// There is no other process to agree with, so the settings of this start are what counts.
	if n.postgres == nil {
		if err := errors.Join(n.catalog.SetLangfuse(ctx, catalog.Langfuse{}), ensureKey(ctx, n.catalog, &state)); err != nil {
			return err
		}
	}
	if err := n.joinLangfuse(ctx, c.Langfuse); err != nil {
		return err
	}
	if err := dir.SaveState(state); err != nil {
		return err
	}
	if n.postgres != nil {
		state.PublicKey, state.SecretKey = "", ""
	}
	return n.run(ctx, func() error {
		err := connection.update(func(c *datadir.Connection) {
			*c = datadir.Connection{
				URL: urlOf(n.public), PublicKey: state.PublicKey, SecretKey: state.SecretKey, AdminURL: urlOf(n.admin), AdminToken: state.AdminToken,
				ClickHouseURL: database.URL(), PID: os.Getpid(), ClickHousePID: database.PID(),
			}
		})
		if err == nil {
			greet(dir, state, n.listeners)
		}
		return err
	})
}

func (c *upCommand) listen() (open listeners, err error) {
	if open.public, err = listen("listen", c.Listen); err != nil {
		return open, err
	}
	if open.public == nil {
		return open, errors.New("--listen needs an address")
	}
	if open.grpc, err = listen("grpc-listen", c.GRPCListen); err != nil {
		return open, err
	}
	if open.admin, err = listen("admin-listen", cmp.Or(c.AdminListen, defaultAdminAddress)); err != nil && c.AdminListen == "" {
		open.admin, err = listen("admin-listen", "127.0.0.1:0")
	}
	return open, err
}

// connectionFile is written when `up` is ready, and again whenever ClickHouse gets a new process.
type connectionFile struct {
	dir datadir.Dir

	mu      sync.Mutex
	content datadir.Connection
}

func (f *connectionFile) update(change func(*datadir.Connection)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if change(&f.content); f.content.URL == "" {
		return nil
	}
	return f.dir.SaveConnection(f.content)
}

// ensureKey creates the first project, and a new key for it if the one that `up` prints has been revoked.
func ensureKey(ctx context.Context, current *catalog.Catalog, state *datadir.State) error {
	if key, found := current.Keys.Get(state.PublicKey); found && key.RevokedAt == nil {
		return nil
	}
	project, err := current.FindProject(cmp.Or(state.ProjectID, "default"))
	if err != nil {
		if project, err = current.CreateProject(ctx, catalog.NewID(), "default", "default"); err != nil {
			return err
		}
	}
	key, secret, err := current.CreateKey(ctx, project.ID)
	state.ProjectID, state.PublicKey, state.SecretKey = project.ID, key.PublicKey, secret
	return err
}

// urlOf gives a URL by which this machine reaches a listener.
func urlOf(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}

func greet(dir datadir.Dir, state datadir.State, open listeners) {
	where := ""
	if dir != datadir.Default() {
		where = " --data-dir " + shellWord(string(dir))
	}
	program := shellWord(os.Args[0])
	fmt.Printf(`
Tracefold is ready. Give these to any Langfuse SDK:

  export LANGFUSE_BASE_URL=%s
  export LANGFUSE_PUBLIC_KEY=%s
  export LANGFUSE_SECRET_KEY=%s

(Older SDKs read the address from LANGFUSE_HOST in Python and LANGFUSE_BASEURL in JavaScript.)

Next, in another terminal:

  %[4]s demo%[5]s
  %[4]s sql%[5]s "SELECT name, type, total_cost FROM events_core ORDER BY start_time DESC LIMIT 10"

Console:      %[8]s
Metrics:      %[6]s/metrics
Credentials:  %[7]s
`, urlOf(open.public), cmp.Or(state.PublicKey, "<from Langfuse>"), cmp.Or(state.SecretKey, "<from Langfuse>"), program, where, urlOf(open.admin), dir.ConnectionFile(),
		console.Link(urlOf(open.admin), state.AdminToken))
	if open.grpc != nil {
		fmt.Printf("OTLP gRPC:    %s\n", urlOf(open.grpc))
	}
}

// shellWord quotes text where a shell would not take it as one word.
func shellWord(text string) string {
	if strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

type engineCommand struct{}

func (engineCommand) Run(ctx context.Context) error {
	library, err := engine.Locate(ctx, os.Stderr)
	if err == nil {
		fmt.Println(library)
	}
	return err
}
