package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/tracefold/tracefold/internal/base/role"
)

// requestDrain is how long the requests that are under way may take once the process is told to stop.
const requestDrain = 10 * time.Second

// listeners are opened before the roles start, so that a port that is taken stops the start at once.
// A listener that is not wanted is nil.
type listeners struct{ public, grpc, admin net.Listener }

// URLs say how this machine reaches a process. The URL of a port that is not listened on is "".
type URLs struct{ Public, GRPC, Admin string }

func (l listeners) urls() URLs { return URLs{urlOf(l.public), urlOf(l.grpc), urlOf(l.admin)} }

func urlOf(listener net.Listener) string {
	if listener == nil {
		return ""
	}
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}

// listen returns nil for an empty address.
func listen(flag, address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --%s", err, flag)
	}
	return listener, nil
}

// listenForClients opens the ports that the process's roles serve.
func (n *node) listenForClients() (err error) {
	if n.has(role.API) || n.has(role.Query) {
		n.listeners.public, err = listen("listen", n.Listen)
	}
	if err == nil && n.has(role.API) {
		n.listeners.grpc, err = listen("grpc-listen", n.GRPCListen)
	}
	return err
}

// serve does nothing without a listener.
func (n *node) serve(listener net.Listener, handler http.Handler) {
	if listener == nil {
		return
	}
	server := &http.Server{
		Handler:           handler,
		ErrorLog:          slog.NewLogLogger(n.Log.Handler(), slog.LevelDebug),
		MaxHeaderBytes:    64 << 10,
		ReadHeaderTimeout: min(10*time.Second, n.Limits.ReadTimeout),
		ReadTimeout:       n.Limits.ReadTimeout,
		WriteTimeout:      n.Limits.ReadTimeout + 2*time.Minute,
		IdleTimeout:       5 * time.Minute,
	}
	if listener == n.listeners.grpc {
		server.Protocols = new(http.Protocols)
		server.Protocols.SetUnencryptedHTTP2(true)
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.failed <- err
		}
	}()
	n.onStop(func() {
		ctx, cancel := context.WithTimeout(context.Background(), requestDrain)
		defer cancel()
		_ = server.Shutdown(ctx)
		_ = server.Close()
	})
}
