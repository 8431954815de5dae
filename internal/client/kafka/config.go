// Package kafka connects to the brokers, and names and creates the topics and groups.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tracefold/tracefold/internal/base/keypair"
)

// Config says how to reach a cluster.
type Config struct {
	Brokers []string
	// Prefix starts the name of every topic and group.
	Prefix string
	// Replicas is how many a new topic gets. 0 means DefaultReplicas, or fewer if there are fewer brokers.
	Replicas int16
	// TLS is implied by CAFile, by CertFile and by the mechanism AWS_MSK_IAM.
	TLS                       bool
	CAFile, CertFile, KeyFile string
	Mechanism, User, Password string
	OAuth                     OAuth
	// DialEmbedded, if set, connects to the embedded broker.
	DialEmbedded Dial
}

// DefaultFetchBytes is the default of Cluster.FetchBytes.
const DefaultFetchBytes = 8 << 20

// Dial opens a connection.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// Cluster makes clients for one Kafka cluster.
type Cluster struct {
	Names
	// FetchBytes bounds what a stage fetches from one broker at once. It may be changed before any stage runs.
	FetchBytes int

	options  []kgo.Opt
	embedded bool
	replicas int16
	clients  *clients
	log      *slog.Logger
	feed     atomic.Pointer[func() FeedState]
}

var validPrefix = regexp.MustCompile(`^[A-Za-z0-9._-]{1,200}$`)

// CheckLayout checks the settings that shape the topics.
func (c Config) CheckLayout() error {
	if !validPrefix.MatchString(c.Prefix) {
		return fmt.Errorf("the Kafka prefix %q must be letters, digits, '.', '_' and '-'", c.Prefix)
	}
	if c.Replicas < 0 {
		return errors.New("--kafka-replicas must be above zero")
	}
	return nil
}

// Open checks the settings. It does not connect.
func Open(config Config, log *slog.Logger) (*Cluster, error) {
	if len(config.Brokers) == 0 {
		return nil, errors.New("no Kafka broker is set")
	}
	// The client would take such an address for a host's name, and wait for it for ever.
	if slices.ContainsFunc(config.Brokers, func(broker string) bool { return strings.Contains(broker, "://") }) {
		return nil, errors.New("name each Kafka broker as HOST:PORT, without a scheme; " +
			"--kafka-tls and --kafka-sasl-mechanism take the place of SASL_SSL://")
	}
	if err := config.CheckLayout(); err != nil {
		return nil, err
	}
	open := &clients{open: map[*kgo.Client]bool{}}
	options := []kgo.Opt{
		kgo.WithHooks(open),
		kgo.SeedBrokers(config.Brokers...),
		kgo.ClientID("tracefold"),
		kgo.MaxVersions(requestVersions()),
		kgo.WithLogger(logger{log}),
		kgo.DisableClientMetrics(),
		kgo.DialTimeout(5 * time.Second),
		// New partitions are noticed only with new metadata, and the pipeline stands still until they are.
		kgo.MetadataMaxAge(10 * time.Second),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.RecordPartitioner(partitioner()),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerLinger(2 * time.Millisecond),
		kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.UnknownTopicRetries(-1),
	}
	if config.DialEmbedded != nil {
		options = append(options, kgo.Dialer(config.DialEmbedded))
	}
	if config.TLS || config.CAFile+config.CertFile+config.KeyFile != "" || config.mechanism() == mskIAM {
		secure, err := keypair.ClientConfig(config.CAFile, config.CertFile, config.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("set up TLS for Kafka: %w", err)
		}
		options = append(options, kgo.DialTLSConfig(secure))
	}
	mechanism, err := config.signIn(log)
	if err != nil {
		return nil, err
	}
	if mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	return &Cluster{
		Names: Names(config.Prefix), FetchBytes: DefaultFetchBytes,
		options: options, embedded: config.DialEmbedded != nil, replicas: config.Replicas, clients: open, log: log,
	}, nil
}

// Embedded reports whether the cluster is the broker of `up`.
func (c *Cluster) Embedded() bool { return c.embedded }

// Client returns a new client, which the caller closes.
func (c *Cluster) Client(options ...kgo.Opt) (*kgo.Client, error) {
	// With no network in between, compression would only cost time.
	// A new client writes to this option's list of codecs, so no two clients may share one.
	compression := kgo.ProducerBatchCompression(kgo.NoCompression())
	if !c.embedded {
		compressor, err := newCompressor()
		if err != nil {
			return nil, err
		}
		compression = kgo.WithCompressor(compressor)
	}
	return kgo.NewClient(slices.Concat(c.options, []kgo.Opt{compression}, options)...)
}

// logger passes the client's warnings on.
type logger struct{ log *slog.Logger }

func (logger) Level() kgo.LogLevel { return kgo.LogLevelWarn }

func (l logger) Log(_ kgo.LogLevel, message string, pairs ...any) {
	for _, value := range pairs {
		if err, ok := value.(error); ok && (errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed)) {
			return
		}
	}
	l.log.Warn("kafka: "+message, pairs...)
}

// requestVersions has offsets fetched by their topics' names. From version 10 on, a broker answers with the topics'
// ids, and the fetch fails whenever the client cannot name one of them yet.
func requestVersions() *kversion.Versions {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.OffsetFetch.Int16(), 9)
	return versions
}
