package testenv

import (
	"crypto/tls"
	"io"
	"net"
	"sync"
)

// Proxy forwards TCP connections to one address, and can break or stall them.
type Proxy struct {
	// Addr is where the proxy listens.
	Addr string

	target  string
	config  *tls.Config
	workers sync.WaitGroup

	mu       sync.Mutex
	refusing bool
	// stalled is nil unless the proxy is stalled, and is closed when that ends.
	stalled chan struct{}
	// open holds both ends, because a copy to a frozen target ends only when that end is closed.
	open map[net.Conn]struct{}
}

// NewProxy starts a proxy to target.
// If certs is not nil, clients speak TLS to the proxy, and the proxy speaks plain TCP to target.
func NewProxy(t TB, target string, certs *Certs) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", Addr(0))
	must(t, err)
	p := &Proxy{Addr: listener.Addr().String(), target: target, open: map[net.Conn]struct{}{}}
	if certs != nil {
		p.config = certs.ServerConfig()
	}
	p.workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.workers.Go(func() { p.forward(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.Refuse()
		p.endStall()
		p.workers.Wait()
	})
	return p
}

// Cut closes the open connections. New ones work.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.open {
		_ = conn.Close()
	}
}

// Refuse closes the open connections, and every new one until Resume.
func (p *Proxy) Refuse() {
	p.setRefusing(true)
	p.Cut()
}

// Stall holds back what clients send until Resume, and leaves their connections open.
func (p *Proxy) Stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stalled == nil {
		p.stalled = make(chan struct{})
	}
}

// Resume undoes Refuse and Stall.
func (p *Proxy) Resume() {
	p.setRefusing(false)
	p.endStall()
}

func (p *Proxy) endStall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stalled != nil {
		close(p.stalled)
		p.stalled = nil
	}
}

// stallingWriter writes to a server whenever its proxy is not stalled.
type stallingWriter struct {
	proxy  *Proxy
	server io.Writer
}

func (w stallingWriter) Write(data []byte) (int, error) {
	w.proxy.mu.Lock()
	stalled := w.proxy.stalled
	w.proxy.mu.Unlock()
	if stalled != nil {
		<-stalled
	}
	return w.server.Write(data)
}

func (p *Proxy) setRefusing(refusing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = refusing
}

func (p *Proxy) admit(conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open[conn] = struct{}{}
	return !p.refusing
}

func (p *Proxy) drop(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.open, conn)
	_ = conn.Close()
}

// forward copies both ways until either side ends.
func (p *Proxy) forward(client net.Conn) {
	defer p.drop(client)
	if !p.admit(client) {
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	if p.config != nil {
		client = tls.Server(client, p.config)
	}
	defer p.drop(server)
	if !p.admit(server) {
		return
	}
	p.workers.Go(func() {
		_, _ = io.Copy(stallingWriter{p, server}, client)
		_ = server.Close()
	})
	_, _ = io.Copy(client, server)
}
