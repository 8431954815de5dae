// Package postgres works with the Postgres of a Langfuse that Tracefold runs beside. It reads the catalog, writes the
// rows that Langfuse's UI needs, and follows its deletions. It never alters the schema.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// queryTimeout ends a statement that a server leaves unanswered.
	queryTimeout = 15 * time.Second
	// scanTimeout replaces it for a statement that may have to read a whole large table.
	scanTimeout = 5 * time.Minute
	// maxKeyBytes keeps two texts of a client's within what an index entry can hold.
	maxKeyBytes = 1200
)

// errBadURL stands in for the parser's errors, which may quote the password.
var errBadURL = errors.New("DATABASE_URL must look like postgresql://user:password@host:5432/database, with special " +
	"characters in the password percent-encoded, and any certificate that it names must be readable")

// prismaParameters maps the parameters of Prisma's URLs to pgx's, or to nothing. Postgres would refuse them as
// settings.
var prismaParameters = map[string]string{
	"connection_limit": "pool_max_conns",
	"schema":           "", "pool_timeout": "", "socket_timeout": "", "pgbouncer": "", "statement_cache_size": "",
	"sslaccept": "", "sslidentity": "", "max_connection_lifetime": "", "max_idle_connection_lifetime": "",
}

// Connect returns a pool for a URL as Langfuse takes it. It does not connect, so the server need not be up.
func Connect(address string) (*pgxpool.Pool, error) {
	config, err := poolConfig(address)
	if err != nil {
		return nil, err
	}
	return pgxpool.NewWithConfig(context.Background(), config)
}

func poolConfig(address string) (*pgxpool.Config, error) {
	parsed, err := url.Parse(strings.Trim(strings.TrimSpace(address), `"'`))
	if err != nil || (parsed.Scheme != "postgres" && parsed.Scheme != "postgresql") {
		return nil, errBadURL
	}
	given, parameters := parsed.Query(), parsed.Query()
	for theirs, ours := range prismaParameters {
		parameters.Del(theirs)
		if ours != "" && given.Has(theirs) {
			parameters.Set(ours, given.Get(theirs))
		}
	}
	// To Prisma, sslcert is the server's certificate.
	if given.Has("sslcert") && !given.Has("sslkey") {
		parameters.Set("sslrootcert", given.Get("sslcert"))
		parameters.Del("sslcert")
	}
	if given.Get("sslaccept") == "strict" && given.Get("sslmode") != "disable" {
		parameters.Set("sslmode", "verify-full")
	}
	parsed.RawQuery = strings.ReplaceAll(parameters.Encode(), "+", "%20")
	config, err := pgxpool.ParseConfig(parsed.String())
	if err != nil {
		return nil, errBadURL
	}
	conn := config.ConnConfig
	// Named prepared statements would not survive PgBouncer.
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 5*time.Second)
	// Langfuse's times have no zone and mean UTC.
	conn.RuntimeParams["timezone"] = "UTC"
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "tracefold")
	if schema := cmp.Or(given.Get("schema"), "public"); schema != "public" {
		conn.RuntimeParams["search_path"] = pgx.Identifier{schema}.Sanitize()
	}
	return config, nil
}

// Storable reports whether Postgres can hold a client's text in a key. Any other would fail its whole statement.
func Storable(text string) bool {
	return len(text) <= maxKeyBytes && isText(text)
}

// collect returns a query's rows, whose columns are the fields of T in order.
func collect[T any](ctx context.Context, pool *pgxpool.Pool, query string, args ...any) ([]T, error) {
	return collectWithin[T](ctx, queryTimeout, pool, query, args...)
}

// collectWithin is collect with a time limit.
func collectWithin[T any](ctx context.Context, limit time.Duration, pool *pgxpool.Pool,
	query string, args ...any) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	rows, _ := pool.Query(ctx, query, args...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

func exec(ctx context.Context, pool *pgxpool.Pool, statement string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	_, err := pool.Exec(ctx, statement, args...)
	return err
}
