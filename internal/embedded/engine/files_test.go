//go:build !quick

package engine

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestUserReachesNoFiles(t *testing.T) {
	const secret = "planted-secret"
	outside := t.TempDir()
	planted := filepath.Join(outside, "state.json")
	must(t, os.WriteFile(planted, []byte(secret+"${data}"), 0o600))
	cfg := testConfig(t)
	cfg.Dir = t.TempDir()
	s := mustStart(t, cfg)

	// The engine's own directory is tried too, because there the kernel does not back up the engine's checks.
	inside := filepath.Join(cfg.Dir, "inside.json")
	must(t, os.WriteFile(inside, []byte(secret+"${data}"), 0o600))
	for _, path := range []string{planted, inside} {
		for _, statement := range []string{
			"SELECT file('PATH')",
			"SELECT file('PATH', 'fallback')",
			"SELECT file(materialize('/proc/self/root' || 'PATH'))",
			"CREATE TABLE copy ENGINE = Memory AS SELECT file('PATH') AS text",
			"SELECT * FROM file('PATH', 'LineAsString')",
			"SELECT * FROM filesystem('FOLDER')",
			"CREATE TABLE onfile (line String) ENGINE = File(LineAsString, 'PATH')",
			"CREATE DATABASE folder ENGINE = Filesystem('FOLDER')",
			"CREATE TABLE ondisk (n UInt8) ENGINE = MergeTree ORDER BY n SETTINGS disk = " +
				"disk(type = local, path = 'FOLDER/')",
			"CREATE TABLE ondisk (n UInt8) ENGINE = MergeTree ORDER BY n SETTINGS disk = disk(" +
				"type = object_storage, object_storage_type = local, metadata_type = plain, path = 'FOLDER/')",
			"CREATE DATABASE ondisk SETTINGS disk = disk(" +
				"type = object_storage, object_storage_type = local, " +
				"metadata_type = plain_rewritable, path = 'FOLDER/')",
			"ATTACH TABLE attached FROM 'FOLDER' (n UInt8) ENGINE = MergeTree ORDER BY n",
			"SELECT 1 SETTINGS format_template_resultset = 'PATH', " +
				"format_template_row_format = '${0:CSV}' FORMAT Template",
			"SELECT 1 FORMAT Template SETTINGS format_template_resultset = 'PATH', " +
				"format_template_row_format = '${0:CSV}'",
			"SELECT 1 SETTINGS format_schema = 'PATH:Message' FORMAT Protobuf",
			"SELECT 1 AS n SETTINGS output_format_schema = 'PATH.new' FORMAT Protobuf",
			"SELECT * FROM format(CSV, 'n UInt8', 'x') SETTINGS input_format_record_errors_file_path = 'PATH.new'",
			"SELECT 1 INTO OUTFILE 'PATH.new'",
			"SELECT catboostEvaluate('PATH', 1)",
		} {
			statement = strings.NewReplacer("PATH", path, "FOLDER", filepath.Dir(path)).Replace(statement)
			response := post(t, s.URL(), statement)
			answer, err := io.ReadAll(response.Body)
			must(t, err)
			must(t, response.Body.Close())
			if response.StatusCode == http.StatusOK || strings.Contains(string(answer), secret) {
				t.Errorf("%s: got %d %q", statement, response.StatusCode, answer)
			}
			if _, err := os.Stat(path + ".new"); err == nil {
				t.Errorf("%s made a file", statement)
				must(t, os.RemoveAll(path+".new"))
			}
		}
	}
}
