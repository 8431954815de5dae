//go:build !quick

package engine

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// limitFiles makes the engine's writes fail once a file has the given size, as they do on a full disk.
func limitFiles(t *testing.T, s *Server, size uint64) {
	t.Helper()
	must(t, unix.Prlimit(s.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
}

func TestFailedWritesLoseNoRows(t *testing.T) {
	cfg := testConfig(t)
	s := mustStart(t, cfg)
	const (
		insert = "INSERT INTO t SELECT number, hex(randomString(100)) FROM numbers(2000)"
		whole  = "SELECT count(), sum(length(text)) FROM t"
	)
	ask(t, s.URL(), `CREATE TABLE t (id UInt64, text String) ENGINE = MergeTree ORDER BY id
		SETTINGS enable_block_number_column = 1, enable_block_offset_column = 1`, "")
	ask(t, s.URL(), insert, "")
	ask(t, s.URL(), insert, "")

	limitFiles(t, s, 50_000)
	for _, statement := range []string{
		insert,
		"OPTIMIZE TABLE t FINAL",
		"UPDATE t SET text = hex(randomString(90)) WHERE true",
		"ALTER TABLE t UPDATE text = lower(text) WHERE true SETTINGS mutations_sync = 1",
	} {
		ask(t, s.URL(), statement, "No space left on device")
		ask(t, s.URL(), whole, "4000\t800000\n")
	}

	left, err := filepath.Glob(filepath.Join(cfg.Dir, "data", "store", "*", "*", "tmp_insert_*", "*"))
	if len(left) > 0 || err != nil {
		t.Errorf("the failed insert has left %v, %v", left, err)
	}

	must(t, s.Kill())
	s = mustStart(t, cfg)
	ask(t, s.URL(), insert, "")
	ask(t, s.URL(), "OPTIMIZE TABLE t FINAL", "")
	ask(t, s.URL(), whole, "6000\t1200000\n")
	ask(t, s.URL(), "SELECT 'detached', count() FROM system.detached_parts", "detached\t0\n")
}

func TestFailedWriteOfMetadataWaits(t *testing.T) {
	cfg := testConfig(t)
	s := mustStart(t, cfg)
	limitFiles(t, s, 10)
	time.AfterFunc(5*writeRetryDelay, func() { limitFiles(t, s, unix.RLIM_INFINITY) })
	ask(t, s.URL(), createTable, "")
	must(t, s.Kill())
	ask(t, mustStart(t, cfg).URL(), "SELECT * FROM t", "kept")
}

func TestWatchingRestartsTheEngineAfterAFailedWrite(t *testing.T) {
	cfg, restarted := testConfig(t), make(chan int, 1)
	cfg.OnRestart = func(pid int) { restarted <- pid }
	s := mustStart(t, cfg)
	go s.watchWrites(t.Context())
	ask(t, s.URL(), createTable, "")
	limitFiles(t, s, 1000)
	// The answer may be an error, or be cut short by the watcher.
	insert := strings.NewReader("INSERT INTO " + Database + ".t SELECT randomString(100000)")
	response, err := http.Post(strings.TrimSuffix(s.URL(), Database), "text/plain", insert)
	if err == nil {
		must(t, response.Body.Close())
	}
	<-restarted
	ask(t, s.URL(), "SELECT count(), any(text) FROM t", "1\tkept")
}
