package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/embedded/broker"
	"github.com/tracefold/tracefold/internal/embedded/datadir"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

const (
	defaultPrefix = "tracefold."
	// connectTimeout is how long a command waits for a server that does not answer.
	connectTimeout = 20 * time.Second
)

type kafkaFlags struct {
	Brokers       []string `env:"TRACEFOLD_KAFKA_BROKERS" placeholder:"HOST:PORT" help:"Brokers to start from."`
	Prefix        string   `env:"TRACEFOLD_KAFKA_PREFIX" default:"tracefold." help:"Start of the name of every topic and group."`
	TLS           bool     `name:"tls" env:"TRACEFOLD_KAFKA_TLS" help:"Connect with TLS."`
	CAFile        string   `name:"ca-file" env:"TRACEFOLD_KAFKA_CA_FILE" placeholder:"PEM" help:"Trust these authorities instead of the system's. Implies TLS."`
	CertFile      string   `env:"TRACEFOLD_KAFKA_CERT_FILE" placeholder:"PEM" help:"Client certificate. Implies TLS."`
	KeyFile       string   `env:"TRACEFOLD_KAFKA_KEY_FILE" placeholder:"PEM" help:"Its private key."`
	SASLMechanism string   `name:"sasl-mechanism" env:"TRACEFOLD_KAFKA_SASL_MECHANISM" help:"PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."`
	User          string   `env:"TRACEFOLD_KAFKA_USER" help:"SASL user."`
	Password      string   `env:"TRACEFOLD_KAFKA_PASSWORD" help:"SASL password."`
}

func (f *kafkaFlags) open(log *slog.Logger) (*kafka.Cluster, error) {
	if len(f.Brokers) == 0 {
		return nil, errors.New("set --kafka-brokers or TRACEFOLD_KAFKA_BROKERS")
	}
	return kafka.Open(kafka.Config{
		Brokers: trimmed(f.Brokers), Prefix: f.Prefix, TLS: f.TLS, CAFile: f.CAFile, CertFile: f.CertFile, KeyFile: f.KeyFile,
		Mechanism: f.SASLMechanism, User: f.User, Password: f.Password,
	}, log)
}

func embeddedKafka(address string, dial kafka.Dial, log *slog.Logger) (*kafka.Cluster, error) {
	return kafka.Open(kafka.Config{Brokers: []string{address}, Prefix: defaultPrefix, DialEmbedded: dial}, log)
}

type clickhouseFlags struct {
	URL            string `name:"url" env:"CLICKHOUSE_URL" help:"http://, https://, clickhouse:// or clickhouses://, with or without user, password and database."`
	User           string `env:"CLICKHOUSE_USER" help:"User, in place of the URL's."`
	Password       string `env:"CLICKHOUSE_PASSWORD" help:"Password, in place of the URL's."`
	DB             string `name:"db" env:"CLICKHOUSE_DB" help:"Database, in place of the URL's."`
	CAFile         string `name:"ca-file" env:"TRACEFOLD_CLICKHOUSE_CA_FILE" placeholder:"PEM" help:"Trust these authorities instead of the system's."`
	ClusterEnabled bool   `env:"CLICKHOUSE_CLUSTER_ENABLED" help:"The tables are replicated."`
	ClusterName    string `env:"CLICKHOUSE_CLUSTER_NAME" default:"default" help:"The cluster that they are replicated on."`
}

func (f *clickhouseFlags) open() (*clickhouse.Client, error) {
	if f.URL == "" {
		return nil, errors.New("set --clickhouse-url or CLICKHOUSE_URL")
	}
	config := clickhouse.Config{URL: f.URL, User: f.User, Password: f.Password, Database: f.DB, CAFile: f.CAFile}
	if f.ClusterEnabled {
		config.Cluster = f.ClusterName
	}
	return clickhouse.Open(config)
}

// bucketFlags take their variables' common start from the field that embeds them.
type bucketFlags struct {
	Bucket          string `env:"BUCKET" help:"Bucket."`
	Prefix          string `env:"PREFIX" help:"Start of every key. No slash is added."`
	Region          string `env:"REGION" help:"Region."`
	Endpoint        string `env:"ENDPOINT" placeholder:"URL" help:"Address of a server other than Amazon's."`
	AccessKeyID     string `name:"access-key-id" env:"ACCESS_KEY_ID" help:"Access key. Unset, the AWS SDK looks for credentials."`
	SecretAccessKey string `env:"SECRET_ACCESS_KEY" help:"Its secret."`
	ForcePathStyle  bool   `env:"FORCE_PATH_STYLE" help:"Put the bucket in the path instead of the host name."`
	SSE             string `name:"sse" env:"SSE" help:"Server-side encryption: AES256 or aws:kms."`
	SSEKMSKeyID     string `name:"sse-kms-key-id" env:"SSE_KMS_KEY_ID" help:"The key for aws:kms."`
}

func (f *bucketFlags) open(ctx context.Context) (*objstore.S3, error) {
	if err := objstore.CheckKey(f.Prefix + "tracefold"); err != nil {
		return nil, fmt.Errorf("the prefix of the bucket %s: %w", f.Bucket, err)
	}
	return objstore.OpenS3(ctx, objstore.S3Config{
		Bucket: f.Bucket, Region: f.Region, Endpoint: f.Endpoint, AccessKeyID: f.AccessKeyID, SecretAccessKey: f.SecretAccessKey,
		ForcePathStyle: f.ForcePathStyle, SSE: f.SSE, SSEKMSKeyID: f.SSEKMSKeyID,
	})
}

// serverFlags say where an installation's own servers are.
type serverFlags struct {
	Kafka      kafkaFlags      `embed:"" prefix:"kafka-" group:"Kafka"`
	ClickHouse clickhouseFlags `embed:"" prefix:"clickhouse-" group:"ClickHouse"`
	Events     bucketFlags     `embed:"" prefix:"s3-" envprefix:"LANGFUSE_S3_EVENT_UPLOAD_" group:"Bucket for raw events"`
	Langfuse   langfuseFlags   `embed:"" group:"Beside Langfuse"`
}

func (f *serverFlags) openRaw(ctx context.Context) (raw.Store, *objstore.S3, error) {
	if f.Events.Bucket == "" {
		return raw.Store{}, nil, errors.New("set --s3-bucket or LANGFUSE_S3_EVENT_UPLOAD_BUCKET")
	}
	bucket, err := f.Events.open(ctx)
	return raw.Store{Objects: bucket, Prefix: f.Events.Prefix}, bucket, err
}

// target is what a command acts on: a running `up`, or else the servers that the flags name.
type target struct {
	DataDir string `env:"TRACEFOLD_DATA_DIR" type:"path" help:"Act on the \"up\" that runs on this folder. The default is ${data_dir}, unless a server is named."`
	serverFlags
}

// local returns the data directory to act on, or "".
func (t *target) local() datadir.Dir {
	if t.DataDir == "" && len(t.Kafka.Brokers) == 0 && t.ClickHouse.URL == "" {
		return datadir.Default()
	}
	return datadir.Dir(t.DataDir)
}

func (t *target) openKafka(log *slog.Logger) (*kafka.Cluster, error) {
	if t.local() == "" {
		return t.Kafka.open(log)
	}
	state, _, err := t.local().Running()
	if err != nil {
		return nil, err
	}
	return embeddedKafka(state.KafkaAddress, broker.Dialer(state.KafkaSecret), log)
}

func (t *target) openClickHouse() (*clickhouse.Client, error) {
	if t.local() == "" {
		return t.ClickHouse.open()
	}
	_, connection, err := t.local().Running()
	if err != nil {
		return nil, err
	}
	return clickhouse.Open(clickhouse.Config{URL: connection.ClickHouseURL})
}

// withCatalog calls f with the catalog as it stands.
func (t *target) withCatalog(ctx context.Context, log *slog.Logger, f func(*catalog.Catalog) error) error {
	cluster, err := t.openKafka(log)
	if err != nil {
		return err
	}
	// A command that only reads can do without the bucket's settings.
	var store raw.Store
	if t.local() != "" || t.Events.Bucket != "" {
		if store, err = t.openStore(ctx); err != nil {
			return err
		}
	}
	current, err := openCatalog(ctx, cluster, store, log)
	if err != nil {
		return err
	}
	defer current.Close()
	release, err := t.attachLangfuse(ctx, current, log)
	if err != nil {
		return err
	}
	defer release()
	return f(current)
}

// openCatalog opens the catalog of an installation that has been migrated.
func openCatalog(ctx context.Context, cluster *kafka.Cluster, store raw.Store, log *slog.Logger) (*catalog.Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := withAdmin(cluster, func(admin *kadm.Client) error { return cluster.CheckTopics(ctx, admin) }); err != nil {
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

func withAdmin(cluster *kafka.Cluster, f func(*kadm.Client) error) error {
	client, err := cluster.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	return f(kadm.NewClient(client))
}
