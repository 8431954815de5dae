// Package broker is the embedded Kafka: franz-go's kfake on disk, behind a secret.
//
// Across a crash it keeps plain records and commits, but not transactions or compaction, and it forgets the offsets
// of a partition whose records were all deleted. The pipeline relies on none of these.
package broker

import (
	"context"
	"crypto/subtle"
	"fmt"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Broker is a running embedded Kafka.
type Broker struct{ cluster *kfake.Cluster }

// Start opens the log in dir and listens on a free loopback port. Clients connect through Dialer(secret).
func Start(dir, secret string, log *slog.Logger) (*Broker, error) {
	cluster, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.DataDir(dir),
		kfake.SyncWrites(),
		kfake.WithLogger(logger{log}),
		kfake.ListenFn(func(network, _ string) (net.Listener, error) {
			listener, err := net.Listen(network, "127.0.0.1:0")
			return guardedListener{listener, secret}, err
		}),
	)
	if err != nil {
		return nil, fmt.Errorf("start the embedded Kafka: %w", err)
	}
	return &Broker{cluster}, nil
}

// Address returns the host and port.
func (b *Broker) Address() string { return b.cluster.ListenAddrs()[0] }

// Close saves the broker's state and stops it.
func (b *Broker) Close() { b.cluster.Close() }

// Dialer returns a function that connects to a broker that was started with secret.
func Dialer(secret string) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		if _, err := io.WriteString(conn, secret); err != nil {
			_ = conn.Close()
			return nil, err
		}
		return conn, nil
	}
}

// guardedListener makes each connection start with the secret. SASL would not do: kfake parses requests before it
// authenticates them, and a malformed one ends the process.
type guardedListener struct {
	net.Listener
	secret string
}

func (l guardedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &guardedConn{conn, l.secret}, nil
}

type guardedConn struct {
	net.Conn
	// owed is the secret until the client has sent it.
	owed string
}

func (c *guardedConn) Read(p []byte) (int, error) {
	if c.owed != "" {
		sent := make([]byte, len(c.owed))
		_ = c.SetReadDeadline(time.Now().Add(10 * time.Second))
		if _, err := io.ReadFull(c.Conn, sent); err != nil || subtle.ConstantTimeCompare(sent, []byte(c.owed)) != 1 {
			return 0, io.EOF
		}
		_ = c.SetReadDeadline(time.Time{})
		c.owed = ""
	}
	return c.Conn.Read(p)
}

// logger passes the broker's warnings on, which is where it reports a failing disk.
type logger struct{ log *slog.Logger }

func (l logger) Logf(level kfake.LogLevel, format string, args ...any) {
	if level <= kfake.LogLevelWarn {
		l.log.Warn("embedded Kafka: " + fmt.Sprintf(format, args...))
	}
}
