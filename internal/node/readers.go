package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/tracefold/tracefold/internal/embedded/broker"
	"github.com/tracefold/tracefold/internal/embedded/datadir"
	"github.com/tracefold/tracefold/internal/embedded/gateway"
)

// readerUser is the one user of the port on which Kafka clients read the feed of `up`.
const readerUser = "feed"

// Readers says where Kafka clients read the feed of `up`. Without Listen, none can.
type Readers struct{ Listen, Advertise string }

// readersPort is an open port, and the address that its clients are told, if one is given.
type readersPort struct {
	listener   net.Listener
	advertised gateway.Address
}

// listen opens the port, if one is asked for, and notes in the state what the next start must keep.
func (r Readers) listen(state *datadir.State) (*readersPort, error) {
	if r.Listen == "" {
		if r.Advertise != "" {
			return nil, errors.New("--kafka-advertise needs --kafka-listen")
		}
		return nil, nil
	}
	listener, err := listenAsBefore("kafka-listen", r.Listen, state.ReaderPort)
	if err != nil {
		return nil, err
	}
	state.ReaderPort = listener.Addr().(*net.TCPAddr).Port
	state.ReaderPassword = cmp.Or(state.ReaderPassword, rand.Text())
	port := &readersPort{listener: listener}
	if r.Advertise != "" {
		port.advertised, err = gateway.ParseAddress(r.Advertise, uint16(state.ReaderPort))
		if err != nil {
			return nil, errors.Join(fmt.Errorf("--kafka-advertise: %w", err), listener.Close())
		}
	}
	return port, nil
}

// listenAsBefore is listen, except that port 0 means the last start's port while that is free.
// So clients that are running find the process again.
func listenAsBefore(flag, address string, lastPort int) (net.Listener, error) {
	if host, port, _ := net.SplitHostPort(address); port == "0" {
		if listener, err := listen(flag, net.JoinHostPort(host, strconv.Itoa(lastPort))); err == nil {
			return listener, nil
		}
	}
	return listen(flag, address)
}

func (n *node) serveReaders(port *readersPort, queue *broker.Broker, password string) (*gateway.Gateway, error) {
	config := gateway.Config{
		User:       readerUser,
		Password:   password,
		Topics:     []string{embeddedNames.FeedSpans(), embeddedNames.FeedScores()},
		Advertised: port.advertised,
		Dial:       func(ctx context.Context) (net.Conn, error) { return queue.Dial(ctx, "", "") },
		Log:        n.Log,
	}
	if n.TLS != nil {
		config.TLS = n.TLS.ServerConfig()
	}
	return gateway.Start(port.listener, config)
}

// readersAddress returns the address that a client starts from.
func (n *node) readersAddress(ctx context.Context, port *readersPort) string {
	if port.advertised != (gateway.Address{}) {
		return port.advertised.String()
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	return n.addressOf(ctx, port.listener)
}
