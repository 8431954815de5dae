package gateway

import (
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// Address is a host and a port.
type Address struct {
	Host string
	Port uint16
}

// ParseAddress reads HOST or HOST:PORT, where the host is one that a client can connect to.
func ParseAddress(text string, defaultPort uint16) (Address, error) {
	text = strings.TrimSpace(text)
	if ip := net.ParseIP(text); ip != nil && !ip.IsUnspecified() {
		return Address{text, defaultPort}, nil
	}
	invalid := fmt.Errorf("%q is not a HOST or HOST:PORT that a client can connect to", text)
	parsed, err := url.Parse("//" + text)
	if err != nil || parsed.Host != text || parsed.Hostname() == "" || strings.Contains(text, ",") {
		return Address{}, invalid
	}
	if net.ParseIP(text).IsUnspecified() || net.ParseIP(parsed.Hostname()).IsUnspecified() {
		return Address{}, invalid
	}
	// A port by itself would pass for a host's name.
	if _, err := strconv.Atoi(parsed.Hostname()); err == nil {
		return Address{}, invalid
	}
	if parsed.Port() == "" {
		return Address{parsed.Hostname(), defaultPort}, nil
	}
	port, err := strconv.ParseUint(parsed.Port(), 10, 16)
	if err != nil || port == 0 {
		return Address{}, invalid
	}
	return Address{parsed.Hostname(), uint16(port)}, nil
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }
