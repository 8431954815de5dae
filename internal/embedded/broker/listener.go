package broker

import (
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"net"
	"time"
)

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

// Dial connects a client of the broker's own process, without the kernel in between.
func (b *Broker) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case b.listener.conns <- server:
		return client, nil
	case <-b.listener.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// listener gives the broker the connections of both kinds.
type listener struct {
	net.Listener
	conns  chan net.Conn
	closed chan struct{}
}

func listen(secret string) (*listener, error) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &listener{port, make(chan net.Conn), make(chan struct{})}
	go func() {
		defer close(l.closed)
		for {
			conn, err := port.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				// The process is out of file descriptors, which passes.
				time.Sleep(100 * time.Millisecond)
				continue
			}
			l.conns <- &guardedConn{conn, secret}
		}
	}()
	return l, nil
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// guardedConn must start with the secret. SASL would not do: kfake parses requests before it authenticates them,
// and a malformed one ends the process.
type guardedConn struct {
	net.Conn
	// expected is the secret, until the client has sent it.
	expected string
}

func (c *guardedConn) Read(p []byte) (int, error) {
	if c.expected != "" {
		sent := make([]byte, len(c.expected))
		_ = c.SetReadDeadline(time.Now().Add(10 * time.Second))
		_, err := io.ReadFull(c.Conn, sent)
		if err != nil || subtle.ConstantTimeCompare(sent, []byte(c.expected)) != 1 {
			return 0, io.EOF
		}
		_ = c.SetReadDeadline(time.Time{})
		c.expected = ""
	}
	return c.Conn.Read(p)
}
