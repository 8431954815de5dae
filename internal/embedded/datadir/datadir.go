// Package datadir is the folder in which `tracefold up` keeps everything.
package datadir

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// format is the version of the directory's format.
const format = 1

const (
	lockFile       = "lock"
	stateFile      = "state.json"
	connectionFile = "connection.json"
)

// State is what `up` remembers from one start to the next.
type State struct {
	Format             int    `json:"format"`
	AdminToken         string `json:"admin_token"`
	ClickHousePassword string `json:"clickhouse_password"`
	ClickHousePort     int    `json:"clickhouse_port"`
	KafkaSecret        string `json:"kafka_secret"`
	KafkaAddress       string `json:"kafka_address"`
	SigningKey         string `json:"signing_key"`
	// These are set once the broker has been opened to readers of the feed.
	ReaderPassword string `json:"reader_password,omitempty"`
	ReaderPort     int    `json:"reader_port,omitempty"`
	// The first project's key pair is the one secret key that is kept, so that every start can print it.
	ProjectID string `json:"project_id"`
	PublicKey string `json:"public_key"`
	SecretKey string `json:"secret_key"`
}

// Connection tells other programs how to reach a running `up`.
type Connection struct {
	URL           string `json:"url"`
	PublicKey     string `json:"public_key"`
	SecretKey     string `json:"secret_key"`
	AdminURL      string `json:"admin_url"`
	AdminToken    string `json:"admin_token"`
	ClickHouseURL string `json:"clickhouse_url"`
	PID           int    `json:"pid"`
	ClickHousePID int    `json:"clickhouse_pid"`
	// TLSCertFile is the absolute path of the certificate that the ports present, or "" without TLS.
	TLSCertFile string `json:"tls_cert_file,omitempty"`
	// These let a Kafka client read the feed. They are empty unless the broker is open to such clients.
	KafkaAddress  string `json:"kafka_address,omitempty"`
	KafkaUser     string `json:"kafka_user,omitempty"`
	KafkaPassword string `json:"kafka_password,omitempty"`
}

// Dir is the path of a data directory.
type Dir string

// Default is the directory that commands use when none is named.
func Default() Dir {
	if home := os.Getenv("XDG_DATA_HOME"); home != "" {
		return Dir(filepath.Join(home, "tracefold"))
	}
	home, _ := os.UserHomeDir()
	return Dir(filepath.Join(home, ".local", "share", "tracefold"))
}

// Kafka is the embedded broker's folder.
func (d Dir) Kafka() string { return d.path("kafka") }

// ClickHouse is the embedded engine's folder.
func (d Dir) ClickHouse() string { return d.path("clickhouse") }

// Objects is the embedded object store's folder.
func (d Dir) Objects() string { return d.path("objects") }

// ConnectionFile is where a running `up` says how to reach it.
func (d Dir) ConnectionFile() string { return d.path(connectionFile) }

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// Claim creates the directory if need be, locks it, and returns its state. The kernel drops the lock of a process
// that dies, so a crash leaves nothing to clean up by hand.
func (d Dir) Claim() (state State, release func(), err error) {
	for _, folder := range []string{d.Kafka(), d.ClickHouse(), d.Objects()} {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return state, nil, err
		}
	}
	lock, err := os.OpenFile(d.path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return state, nil, err
	}
	// The holder may be a command that only looks, or a killed process on its way out.
	for tries := 0; syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil; tries++ {
		if tries == 20 {
			_ = lock.Close()
			return state, nil, fmt.Errorf("%s is in use: another `tracefold up` is already running on it", d)
		}
		time.Sleep(50 * time.Millisecond)
	}
	release = func() {
		_ = os.Remove(d.ConnectionFile())
		_ = lock.Close()
	}
	_ = os.Remove(d.ConnectionFile())
	state, err = d.state()
	if errors.Is(err, fs.ErrNotExist) {
		state = State{
			Format:             format,
			AdminToken:         rand.Text(),
			ClickHousePassword: rand.Text(),
			KafkaSecret:        rand.Text(),
			SigningKey:         rand.Text(),
		}
		err = d.SaveState(state)
	}
	if err != nil {
		release()
	}
	return state, release, err
}

func (d Dir) state() (state State, err error) {
	err = d.read(stateFile, &state)
	if err == nil && state.Format > format {
		err = fmt.Errorf("%s was written by a newer release of Tracefold", d)
	}
	return state, err
}

// Running returns the state and the connection of the `up` that runs on the directory.
func (d Dir) Running() (state State, connection Connection, err error) {
	notRunning := fmt.Errorf("no `tracefold up` is running on %s: start one, or name its folder with --data-dir", d)
	lock, err := os.Open(d.path(lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return state, connection, notRunning
	} else if err != nil {
		return state, connection, err
	}
	defer func() { _ = lock.Close() }()
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		return state, connection, notRunning
	}
	if err := d.read(connectionFile, &connection); errors.Is(err, fs.ErrNotExist) {
		return state, connection, fmt.Errorf("the `tracefold up` on %s is not ready yet", d)
	} else if err != nil {
		return state, connection, err
	}
	state, err = d.state()
	return state, connection, err
}

// SaveState replaces the state.
func (d Dir) SaveState(state State) error { return d.write(stateFile, state) }

// SaveConnection replaces the connection file.
func (d Dir) SaveConnection(connection Connection) error { return d.write(connectionFile, connection) }

func (d Dir) read(name string, into any) error {
	data, err := os.ReadFile(d.path(name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("read %s: %w", d.path(name), err)
	}
	return nil
}

// write replaces a file atomically and durably. Only its owner can read it.
func (d Dir) write(name string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	partial := d.path(name + ".partial")
	file, err := os.OpenFile(partial, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(data, '\n'))
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial, d.path(name)); err != nil {
		return err
	}
	folder, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
