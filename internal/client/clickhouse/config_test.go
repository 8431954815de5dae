package clickhouse

import (
	"fmt"
	"strings"
	"testing"
)

func TestConfigIsRead(t *testing.T) {
	for _, c := range []struct {
		cfg  Config
		want string
	}{
		{Config{URL: "http://localhost:8123"}, "http localhost:8123 default::default tls=false lz4=false"},
		{Config{URL: " HTTPS://u:p%40ss@db.example/main/\n"}, "http db.example:443 u:p@ss:main tls=true lz4=true"},
		{Config{URL: "clickhouse://[::1]"}, "native [::1]:9000 default::default tls=false lz4=false"},
		{
			Config{URL: "clickhouse://db.example?secure=true"},
			"native db.example:9440 default::default tls=true lz4=true",
		},
		{
			Config{URL: "clickhouses://127.0.0.1:1?secure=false"},
			"native 127.0.0.1:1 default::default tls=true lz4=false",
		},
		{
			Config{URL: "http://a:b@localhost:1/c", User: "x", Password: "y", Database: "z"},
			"http localhost:1 x:y:z tls=false lz4=false",
		},
	} {
		o, err := c.cfg.options()
		if err != nil {
			t.Fatalf("%s: %v", c.cfg.URL, err)
		}
		got := fmt.Sprintf("%s %s %s:%s:%s tls=%t lz4=%t", o.Protocol, o.Addr[0], o.Auth.Username, o.Auth.Password,
			o.Auth.Database, o.TLS != nil, o.Compression != nil)
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.cfg.URL, got, c.want)
		}
	}
}

func TestBadConfigIsRefusedWithoutItsPassword(t *testing.T) {
	for _, cfg := range []Config{
		{}, {URL: "localhost:8123"}, {URL: "hunter2://localhost"}, {URL: "http://u:hunter2%zz@localhost"},
		{URL: "http://u:hunter2/x@localhost"},
		{URL: "http://u:12/hunter2@localhost"},
		{URL: "http://u:12#hunter2@localhost"},
		{URL: "http://localhost?password=hunter2"}, {URL: "http://localhost?secure=hunter2"},
		{URL: "http://u:hunter2@localhost", CAFile: "ca.pem"},
		{URL: "https://u:hunter2@localhost", CAFile: "config.go"},
	} {
		if _, err := Open(cfg); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v", cfg, err)
		}
	}
}
