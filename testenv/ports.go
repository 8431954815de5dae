package testenv

import (
	"math/rand/v2"
	"net"
	"strconv"
)

// The ports lie below those that Linux and macOS give to outgoing connections,
// so that none is taken while its server is down.
const (
	firstPort = 12000
	lastPort  = 32000
)

// FreePort returns a loopback TCP port that no other test process gets until t ends.
func FreePort(t TB) int {
	t.Helper()
	for range 1000 {
		port := firstPort + rand.IntN(lastPort-firstPort)
		// Holding the UDP port of the same number is the reservation.
		claim, err := net.ListenPacket("udp", Addr(port))
		if err != nil {
			continue
		}
		probe, err := net.Listen("tcp", Addr(port))
		if err != nil {
			must(t, claim.Close())
			continue
		}
		must(t, probe.Close())
		t.Cleanup(func() { _ = claim.Close() })
		return port
	}
	t.Fatalf("testenv: no free port between %d and %d", firstPort, lastPort)
	return 0
}

// FreeAddr returns Addr of a FreePort.
func FreeAddr(t TB) string {
	t.Helper()
	return Addr(FreePort(t))
}

// Addr returns the loopback address of a port.
func Addr(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
