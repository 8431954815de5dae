package ddl

import (
	"embed"
	"fmt"
	"io/fs"
	"strings"
	"text/template"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// files holds the migrations. A file's place in name order, from 1, is its version, and a released file never changes.
//
// Each is a template over dialect whose statements end with a semicolon at the end of a line. A migration may be
// cut short or run by two processes at once, so every statement must be safe to repeat.
//
//go:embed migrations/*.sql
var files embed.FS

// dialect is what differs between a single server and a cluster.
type dialect struct {
	// OnCluster follows the name in a DDL statement.
	OnCluster string
	// Replicated precedes the name of a MergeTree engine.
	Replicated string
}

func dialectOf(c *clickhouse.Client) dialect {
	if c.Cluster() == "" {
		return dialect{}
	}
	return dialect{OnCluster: c.OnCluster(), Replicated: "Replicated"}
}

type migration struct {
	version    uint32
	name       string
	statements []string
}

func loadMigrations(d dialect) ([]migration, error) {
	entries, err := fs.ReadDir(files, "migrations")
	if err != nil {
		return nil, err
	}
	migrations := make([]migration, len(entries))
	for i, entry := range entries {
		var sql strings.Builder
		t, err := template.ParseFS(files, "migrations/"+entry.Name())
		if err == nil {
			err = t.Execute(&sql, d)
		}
		if err != nil {
			return nil, fmt.Errorf("load migration: %w", err)
		}
		m := migration{version: uint32(i + 1), name: strings.TrimSuffix(entry.Name(), ".sql")}
		for statement := range strings.SplitSeq(strings.ReplaceAll(sql.String(), "\r\n", "\n"), ";\n") {
			statement = strings.TrimSpace(statement)
			if statement != "" {
				m.statements = append(m.statements, statement)
			}
		}
		migrations[i] = m
	}
	return migrations, nil
}
