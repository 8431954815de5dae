package node

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"

	"github.com/tracefold/tracefold/internal/base/role"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/embedded/broker"
	"github.com/tracefold/tracefold/internal/embedded/datadir"
	"github.com/tracefold/tracefold/internal/embedded/engine"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

const (
	// defaultAdminAddress has Kafka Connect's port.
	defaultAdminAddress = "127.0.0.1:8083"
	// embeddedPartitions is low because the embedded broker syncs each partition's file by itself.
	embeddedPartitions = 2
)

// UpConfig is what Up works with. Without an admin address, Up takes the default one or else a free port.
type UpConfig struct {
	Config
	Dir datadir.Dir
	// DiskReserve is the free space below which new events are refused, or 0 for the default.
	DiskReserve uint64
	Langfuse    Langfuse
	Readers     Readers
}

// Up runs every role on embedded servers until ctx ends. It calls ready once all have started.
// Beside Langfuse, the connection has no key pair.
func Up(ctx context.Context, config UpConfig, ready func(datadir.Connection, URLs)) (err error) {
	dir := config.Dir
	state, release, err := dir.Claim()
	if err != nil {
		return err
	}
	defer release()
	n := &node{
		Config:        config.Config,
		roles:         role.All(),
		adminToken:    state.AdminToken,
		encryptionKey: state.SigningKey,
		dataDir:       dataDirToName(dir),
	}
	n.reserve, err = dir.Reserve(config.DiskReserve)
	if err != nil {
		return err
	}
	n.postgres, err = config.Langfuse.open(true)
	if err != nil {
		return err
	}
	if err := n.listenForUp(); err != nil {
		return err
	}
	readers, err := config.Readers.listen(&state)
	if err != nil {
		return err
	}

	file := &connectionFile{dir: dir}
	library, err := engine.Locate(ctx, os.Stderr)
	if err != nil {
		return err
	}
	database, err := engine.Start(ctx, engine.Config{
		Library:  library,
		Dir:      dir.ClickHouse(),
		Password: state.ClickHousePassword,
		HTTPPort: state.ClickHousePort,
		Log:      n.Log,
		Yields:   true,
		OnRestart: func(pid int) {
			if err := file.update(func(c *datadir.Connection) { c.ClickHousePID = pid }); err != nil {
				n.Log.Error("cannot record ClickHouse's new process", "error", err)
			}
		},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, database.Stop()) }()
	state.ClickHousePort = database.Port()
	n.clickhouse, err = clickhouse.Open(clickhouse.Config{URL: database.URL()})
	if err != nil {
		return err
	}
	defer func() { _ = n.clickhouse.Close() }()

	queue, err := broker.Start(dir.Kafka(), state.KafkaSecret, n.Log)
	if err != nil {
		return err
	}
	defer queue.Close()
	state.KafkaAddress = queue.Address()
	n.kafka, err = openEmbeddedKafka(queue.Address(), queue.Dial, n.Log)
	if err != nil {
		return err
	}

	if err := n.openFolders(ctx, dir, state.SigningKey); err != nil {
		return err
	}
	if err := migrate(ctx, n.kafka, n.clickhouse, n.raw, embeddedPartitions, n.Log); err != nil {
		return err
	}
	n.catalog, err = catalog.Open(ctx, n.kafka, n.raw, n.Log)
	if err != nil {
		return err
	}
	defer n.catalog.Close()
	if n.postgres == nil {
		// There is no other process to agree with, so a start without Langfuse ends the time beside it.
		err := errors.Join(n.catalog.SetLangfuse(ctx, catalog.Langfuse{}), ensureKey(ctx, n.catalog, &state))
		if err != nil {
			return err
		}
	}
	if err := n.joinLangfuse(ctx, config.Langfuse); err != nil {
		return err
	}
	if err := dir.SaveState(state); err != nil {
		return err
	}

	urls := n.urls(ctx)
	connection := datadir.Connection{
		URL: urls.Public, AdminURL: urls.Admin, AdminToken: state.AdminToken,
		ClickHouseURL: database.URL(), PID: os.Getpid(),
	}
	if n.TLS != nil {
		connection.TLSCertFile = n.TLS.CertFile()
	}
	if n.postgres == nil {
		connection.PublicKey, connection.SecretKey = state.PublicKey, state.SecretKey
	}
	if readers != nil {
		open, err := n.serveReaders(readers, queue, state.ReaderPassword)
		if err != nil {
			return err
		}
		defer open.Close()
		connection.KafkaAddress = n.readersAddress(ctx, readers)
		connection.KafkaUser, connection.KafkaPassword = readerUser, state.ReaderPassword
	}
	return n.run(ctx, func() error {
		if readers != nil && !n.catalog.Feed().IsOn() {
			n.Log.Warn("the feed is off, so the clients of --kafka-listen get no new records: add --feed json")
		}
		err := file.update(func(c *datadir.Connection) {
			*c = connection
			c.ClickHousePID = database.PID()
		})
		if err == nil {
			ready(connection, urls)
		}
		return err
	})
}

func (n *node) listenForUp() (err error) {
	if n.Listen == "" {
		return errors.New("--listen needs an address")
	}
	if err := n.listenForClients(); err != nil {
		return err
	}
	n.listeners.admin, err = listen("admin-listen", cmp.Or(n.AdminListen, defaultAdminAddress))
	if err != nil && n.AdminListen == "" {
		n.listeners.admin, err = listen("admin-listen", "127.0.0.1:0")
	}
	return err
}

// openFolders keeps the raw events, and by default the media, in the data directory.
func (n *node) openFolders(ctx context.Context, dir datadir.Dir, signingKey string) (err error) {
	n.raw.Quick = true
	n.raw.Objects, err = objstore.OpenDir(dir.Objects())
	if err != nil {
		return err
	}
	n.Media.Config.SigningKey = signingKey
	n.media, err = n.Media.open(ctx, n.raw, postgres.Media{Pool: n.postgres}, n.Log)
	return err
}

// connectionFile is written when Up is ready, and again whenever ClickHouse gets a new process.
type connectionFile struct {
	dir datadir.Dir

	mu      sync.Mutex
	content datadir.Connection
}

func (f *connectionFile) update(change func(*datadir.Connection)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.content)
	if f.content.URL == "" {
		return nil
	}
	return f.dir.SaveConnection(f.content)
}

// ensureKey creates the first project, and a new key for it if the key that `up` prints has been revoked.
func ensureKey(ctx context.Context, current *catalog.Catalog, state *datadir.State) error {
	if key, found := current.Keys.Get(state.PublicKey); found && key.RevokedAt == nil && current.IsLive(key.ProjectID) {
		return nil
	}
	project, err := current.FindProject(cmp.Or(state.ProjectID, "default"))
	// A crash may have interrupted the project's deletion, which goes on only once `up` has started.
	if err != nil || !current.IsLive(project.ID) {
		project, err = current.CreateProject(ctx, catalog.NewID(), "default", "default")
	}
	// The name still belongs to that project, or another has taken it.
	if errors.Is(err, catalog.ErrTaken) {
		id := catalog.NewID()
		project, err = current.CreateProject(ctx, id, "default-"+id, "default")
	}
	if err != nil {
		return err
	}
	key, secret, err := current.CreateKey(ctx, project.ID, catalog.KeyRequest{})
	state.ProjectID = project.ID
	state.PublicKey, state.SecretKey = key.PublicKey, secret
	return err
}

// dataDirToName returns the data directory that a printed command has to name, or "" if it would be found anyway.
func dataDirToName(dir datadir.Dir) string {
	if string(dir) == cmp.Or(os.Getenv("TRACEFOLD_DATA_DIR"), string(datadir.Default())) {
		return ""
	}
	return string(dir)
}
