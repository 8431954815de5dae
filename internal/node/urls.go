package node

import (
	"context"
	"crypto/x509"
	"net"
	"slices"
	"strconv"
	"time"
)

// lookupTimeout is how long the start waits to learn where a certificate's names lead.
const lookupTimeout = 2 * time.Second

// URLs say how this machine reaches a process. The URL of a port that is not listened on is "".
type URLs struct{ Public, GRPC, Admin string }

func (n *node) urls(ctx context.Context) URLs {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	urlOf := func(listener net.Listener) string {
		switch {
		case listener == nil:
			return ""
		case n.TLS == nil:
			return "http://" + n.addressOf(ctx, listener)
		default:
			return "https://" + n.addressOf(ctx, listener)
		}
	}
	return URLs{urlOf(n.listeners.public), urlOf(n.listeners.grpc), urlOf(n.listeners.admin)}
}

// addressOf returns the host and port by which this machine reaches a listener.
func (n *node) addressOf(ctx context.Context, listener net.Listener) string {
	address := listener.Addr().(*net.TCPAddr)
	port := strconv.Itoa(address.Port)
	if n.TLS == nil {
		return net.JoinHostPort(localHost(address.IP), port)
	}
	// A name that cannot be looked up leads nowhere.
	lookUp := func(name string) []net.IP {
		addresses, _ := net.DefaultResolver.LookupIP(ctx, "ip", name)
		return addresses
	}
	return net.JoinHostPort(certifiedHost(n.TLS.Leaf(), address.IP, lookUp), port)
}

// localHost returns the address by which this machine reaches a listener.
func localHost(listening net.IP) string {
	if listening.IsUnspecified() {
		return "127.0.0.1"
	}
	return listening.String()
}

// certifiedHost returns a host that the certificate is valid for and that leads to the listener, because clients
// refuse any other. If there is none, it returns the listener's address.
func certifiedHost(certificate *x509.Certificate, listening net.IP, lookUp func(string) []net.IP) string {
	local := localHost(listening)
	if certificate.VerifyHostname(local) == nil {
		return local
	}
	reaches := func(address net.IP) bool { return listening.IsUnspecified() || address.Equal(listening) }
	for _, name := range certificate.DNSNames {
		if slices.ContainsFunc(lookUp(name), reaches) {
			return name
		}
	}
	if i := slices.IndexFunc(certificate.IPAddresses, reaches); i >= 0 {
		return certificate.IPAddresses[i].String()
	}
	return local
}
