// Package gateway lets ordinary Kafka clients read some topics of the embedded broker.
//
// The broker trusts its clients: it has one loop for all of them, and a malformed request ends the process. So no byte
// of a reader's reaches it. The gateway signs the reader in, parses each request, and sends on only the kinds that a
// consumer needs, after it has confined them to the open topics and to the readers' own groups.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"github.com/tracefold/tracefold/internal/base/guard"
)

// These limits keep readers from taking the memory, the files or the broker's time that ingestion needs.
const (
	// maxConnections is the most that are served. Further ones wait.
	maxConnections = 100
	maxGroups      = 1000
	// maxSignInBytes bounds a request before the reader has signed in, and maxRequestBytes afterwards.
	maxSignInBytes  = 4 << 10
	maxRequestBytes = 64 << 10
	maxFetchBytes   = 1 << 20
	// maxNameBytes bounds the name of a topic, a group or a client.
	maxNameBytes = 255
	// maxCommitNoteBytes bounds a commit's metadata, as Kafka does by default.
	maxCommitNoteBytes = 4096

	signInTime   = 10 * time.Second
	idleTime     = 10 * time.Minute
	writeTime    = 30 * time.Second
	maxFetchWait = 30 * time.Second
	maxRebalance = 15 * time.Minute
)

// All readers together may spend workPerSecond. A request costs 1, and more for its bytes and those of its answer.
const (
	workPerSecond       = 2000
	requestBytesPerWork = 256
	answerBytesPerWork  = 32 << 10
	// diskWork is the cost of each change that the broker syncs to its disk.
	diskWork = 20
)

// Config says whom the gateway lets in, and to what.
type Config struct {
	User, Password string
	// Topics are the whole names of the topics that may be read.
	Topics []string
	// TLS is nil for a port without TLS.
	TLS *tls.Config
	// Advertised is where readers are told to connect. If it is zero, each is given the address that it has reached.
	Advertised Address
	// Dial connects to the broker.
	Dial func(context.Context) (net.Conn, error)
	Log  *slog.Logger
}

// Gateway serves readers until it is closed.
type Gateway struct {
	config  Config
	account account
	work    *rate.Limiter
	groups  groupCount
	// warnings keeps a reader that fails again and again from filling the log.
	warnings rate.Sometimes

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start serves the listener, and takes over closing it.
func Start(listener net.Listener, config Config) (*Gateway, error) {
	account, err := newAccount(config.User, config.Password)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	g := &Gateway{
		config:   config,
		account:  account,
		work:     rate.NewLimiter(workPerSecond, workPerSecond),
		warnings: rate.Sometimes{First: 5, Interval: 10 * time.Second},
		stop:     stop,
	}
	g.running.Go(func() { g.accept(ctx, netutil.LimitListener(listener, maxConnections)) })
	return g, nil
}

// Close ends all connections, and returns once none uses the broker.
func (g *Gateway) Close() {
	g.stop()
	g.running.Wait()
}

func (g *Gateway) accept(ctx context.Context, listener net.Listener) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			// The process is out of file descriptors, which passes.
			time.Sleep(100 * time.Millisecond)
			continue
		}
		g.running.Go(func() { g.serve(ctx, conn) })
	}
}

func (g *Gateway) serve(ctx context.Context, conn net.Conn) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	s := &session{Gateway: g, reader: conn}
	if g.config.TLS != nil {
		s.reader = tls.Server(conn, g.config.TLS)
	}
	err := guard.Run(func() error { return s.run(ctx) })
	if ctx.Err() == nil && !isHangUp(err) {
		s.warn("closed a Kafka client's connection", err)
	}
}

// spend waits until the readers may do that much work. They are served in turn, so none keeps the others out.
func (g *Gateway) spend(ctx context.Context, work int) error {
	return g.work.WaitN(ctx, min(work, workPerSecond))
}
