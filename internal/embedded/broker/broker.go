// Package broker is the embedded Kafka: franz-go's kfake on disk, behind a secret.
//
// Across a crash it keeps plain records and commits, but not transactions or compaction, and it forgets the offsets
// of a partition whose records were all deleted. The pipeline relies on none of these.
package broker

import (
	"fmt"
	"log/slog"
	"net"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Broker is a running embedded Kafka.
type Broker struct {
	cluster  *kfake.Cluster
	listener *listener
}

// Start opens the log in dir and listens on a free loopback port, to which other processes connect through
// Dialer(secret).
func Start(dir, secret string, log *slog.Logger) (*Broker, error) {
	snapshotPartitions(dir, log)
	l, err := listen(secret)
	if err != nil {
		return nil, fmt.Errorf("start the embedded Kafka: %w", err)
	}
	cluster, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.DataDir(dir),
		kfake.SyncWrites(),
		kfake.WithLogger(logger{log}),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) { return l, nil }),
	)
	if err != nil {
		_ = l.Close()
		return nil, fmt.Errorf("start the embedded Kafka: %w", err)
	}
	return &Broker{cluster, l}, nil
}

// Address returns the host and port.
func (b *Broker) Address() string { return b.cluster.ListenAddrs()[0] }

// Close saves the broker's state and stops it.
func (b *Broker) Close() { b.cluster.Close() }

// logger passes the broker's warnings on, which is where it reports a failing disk.
type logger struct{ log *slog.Logger }

func (l logger) Logf(level kfake.LogLevel, format string, args ...any) {
	if level <= kfake.LogLevelWarn {
		l.log.Warn("embedded Kafka: " + fmt.Sprintf(format, args...))
	}
}
