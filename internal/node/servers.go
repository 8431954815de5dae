package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

const (
	// connectTimeout is how long a command waits for a Kafka that does not answer.
	connectTimeout = 20 * time.Second
	// checkTimeout is how long the start waits to hear whether a server's settings are right.
	checkTimeout = 5 * time.Second
)

// Servers say where an installation's own servers are.
type Servers struct {
	Kafka      kafka.Config
	ClickHouse clickhouse.Config
	Events     Bucket
	Langfuse   Langfuse
}

func (s Servers) openKafka(log *slog.Logger) (*kafka.Cluster, error) {
	if len(s.Kafka.Brokers) == 0 {
		return nil, errors.New("set --kafka-brokers or TRACEFOLD_KAFKA_BROKERS")
	}
	return kafka.Open(s.Kafka, log)
}

func (s Servers) openClickHouse() (*clickhouse.Client, error) {
	if s.ClickHouse.URL == "" {
		return nil, errors.New("set --clickhouse-url or CLICKHOUSE_URL")
	}
	return clickhouse.Open(s.ClickHouse)
}

func (s Servers) openEvents(ctx context.Context) (*objstore.Bucket, error) {
	if s.Events.Bucket == "" {
		return nil, errors.New("set --s3-bucket or LANGFUSE_S3_EVENT_UPLOAD_BUCKET")
	}
	return s.Events.open(ctx)
}

// embeddedNames are those of the topics of `up`.
const embeddedNames kafka.Names = "tracefold."

func openEmbeddedKafka(address string, dial kafka.Dial, log *slog.Logger) (*kafka.Cluster, error) {
	return kafka.Open(kafka.Config{Brokers: []string{address}, Prefix: string(embeddedNames), DialEmbedded: dial}, log)
}

// Bucket is a bucket, and the prefix of our keys in it.
type Bucket struct {
	objstore.Config
	Prefix string
}

func (b Bucket) open(ctx context.Context) (*objstore.Bucket, error) {
	if err := objstore.CheckKey(b.Prefix + "tracefold"); err != nil {
		return nil, fmt.Errorf("the prefix of the bucket %s: %w", b.Bucket, err)
	}
	return objstore.Open(ctx, b.Config)
}

// Media are the settings of the media store.
type Media struct {
	// Config needs neither a store, a prefix nor a registry.
	Config media.Config
	// Bucket has no name if the media lie with the raw events.
	Bucket Bucket
}

// open fails on a wrong setting, but not on a server that is unavailable. Beside Langfuse, registry has its Postgres
// and the name of the events' bucket.
func (m Media) open(
	ctx context.Context, events raw.Store, registry postgres.Media, log *slog.Logger,
) (*media.Store, error) {
	config := m.Config
	config.Objects = events.Objects
	config.Prefix = events.Folder("media")
	if m.Bucket.Bucket != "" {
		bucket, err := m.Bucket.open(ctx)
		if err == nil {
			check := func(ctx context.Context) error { return bucket.CheckPrefix(ctx, m.Bucket.Prefix) }
			err = checkServer(ctx, "the media bucket", log, check)
		}
		if err != nil {
			return nil, fmt.Errorf("the media bucket: %w", err)
		}
		config.Objects = bucket
		config.Prefix = m.Bucket.Prefix
	}
	if registry.Pool != nil {
		registry.Bucket = cmp.Or(m.Bucket.Bucket, registry.Bucket)
		config.Registry = registry
	}
	return media.New(config), nil
}

// checkServer fails on a wrong setting, but only warns of a server that is unavailable. The API needs no ClickHouse,
// and the other roles wait for their servers.
func checkServer(ctx context.Context, name string, log *slog.Logger, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	err := check(ctx)
	if err != nil && isOutage(err) {
		log.Warn("cannot reach "+name+", starting without it", "error", err)
		return nil
	}
	return err
}

// httpError is an error of an object store that comes with an answer.
type httpError interface {
	error
	HTTPStatusCode() int
}

// isOutage reports whether err says that a server is unavailable, and not that it refuses us.
func isOutage(err error) bool {
	_, isNetwork := errors.AsType[*net.OpError](err)
	answer, answered := errors.AsType[httpError](err)
	// net/http does not export the error for a connection that is closed before the request is sent.
	hasHungUp := strings.Contains(err.Error(), "server closed idle connection")
	return isNetwork || hasHungUp ||
		errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, io.EOF) ||
		kerr.IsRetriable(err) ||
		objstore.Throttled(err) ||
		(answered && answer.HTTPStatusCode() >= 500) ||
		(clickhouse.Code(err) != 0 && clickhouse.Classify(err) == clickhouse.Transient)
}

// openCatalog opens the catalog of an installation that has been migrated.
func openCatalog(
	ctx context.Context, cluster *kafka.Cluster, store raw.Store, log *slog.Logger,
) (*catalog.Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	client, err := cluster.Client()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := cluster.CheckTopics(ctx, kadm.NewClient(client)); err != nil {
		return nil, err
	}
	current, err := catalog.Open(ctx, cluster, store, log)
	if err == nil && current.PartitionCount() == 0 {
		current.Close()
		return nil, errors.New("the catalog is empty, in Kafka and in the bucket: check the bucket's settings, " +
			"or run `tracefold migrate` for a new installation")
	}
	return current, err
}
